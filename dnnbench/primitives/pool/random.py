"""Random problems, as a batch file would give them."""

from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import CHANNELS, Sampler

_LARGEST_OUTPUT_BY_RANK = (0, 300, 40, 8)


def _axis(sampler: Sampler, letter: str, rank: int, may_be_empty: bool) -> str:
    kernel, stride = (
        sampler.pick(1, 2, 2, 3, 3, 5, sampler.size(40 // rank)),
        sampler.pick(1, 1, 2, 2, 3, 5),
    )
    dilation, output = sampler.pick(0, 0, 0, 1, 2), sampler.size(_LARGEST_OUTPUT_BY_RANK[rank])
    span = (kernel - 1) * (dilation + 1) + 1
    left, right = (
        sampler.pick(0, sampler.randint(0, span + 1 if may_be_empty else kernel - 1))
        for _ in range(2)
    )
    reach = (output - 1) * stride + span
    size = max(reach - left - right + sampler.randrange(stride), 1 if may_be_empty else span)
    sizes = {"i": size, "o": output, "k": kernel, "s": stride, "p": left, "d": dilation}
    return "".join(f"{key}{letter}{n}" for key, n in sizes.items())


def line(sampler: Sampler) -> str:
    direction, source, result = common.direction_and_types(sampler, "BWD_D")
    algorithm, rank = sampler.pick("max", "max", "avg_np", "avg_p"), sampler.pick(1, 2, 2, 2, 3)
    sizes = "".join(_axis(sampler, letter, rank, algorithm != "avg_np") for letter in "dhw"[-rank:])
    if sampler.random() < 0.1:
        sizes = "ih{0}kh{0}".format(sampler.size(30))
    return (
        f"--dir={direction} --dt={source}:{result} --tag={sampler.choice(common.SMALL_TAGS)} "
        f"--alg={algorithm} "
        f"{common.attributes(sampler, direction)} "
        f"mb{sampler.randint(1, 3)}ic{sampler.choice(CHANNELS)}{sizes}"
    )


def model_sized(sampler: Sampler) -> str:
    mb, channels, side = sampler.feature_map()
    side = max(side, 2)
    window = sampler.pick("kh3sh2ph1", "kh2sh2", "kh3ph1", "kh5ph2", f"kh{side}")
    return (
        f"--dir={sampler.pick('FWD_I', 'FWD_I', 'FWD_D', 'BWD_D')} "
        f"--tag={sampler.choice(common.MODEL_TAGS)} "
        f"--alg={sampler.pick('max', 'avg_np')} mb{mb}ic{channels}ih{side}{window}"
    )
