"""Random problems, as a batch file would give them."""

from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import CHANNELS, Sampler

_LARGEST_SIZE_BY_RANK = (0, 500, 45, 10)


def line(sampler: Sampler) -> str:
    direction, source, result = common.direction_and_types(sampler, "BWD_D")
    rank, sizes = sampler.pick(1, 2, 2, 2, 3), ""
    for axis in "dhw"[-rank:]:
        first, second = (sampler.size(_LARGEST_SIZE_BY_RANK[rank]) for _ in range(2))
        sizes += f"i{axis}{first}o{axis}{sampler.pick(2 * first, second, second)}"
    return (
        f"--dir={direction} --sdt={source} --ddt={result} "
        f"--tag={sampler.choice(common.SMALL_TAGS)} "
        f"--alg={sampler.pick('nearest', 'linear')} {common.attributes(sampler, direction)} "
        f"mb{sampler.randint(1, 3)}ic{sampler.choice(CHANNELS)}{sizes}"
    )


def model_sized(sampler: Sampler) -> str:
    mb, channels, side = sampler.feature_map()
    return (
        f"--dir={sampler.pick('FWD_I', 'FWD_I', 'BWD_D')} "
        f"--tag={sampler.choice(common.MODEL_TAGS)} "
        f"--alg={sampler.pick('nearest', 'linear')} "
        f"mb{mb}ic{channels}ih{-(-side // sampler.pick(2, 2, 4))}oh{side}"
    )
