"""Random problems, as a batch file would give them."""

from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
    direction, source, result = common.direction_and_types(sampler, "BWD_D", "BWD_DW", "BWD_DW")
    mb, channels, *spatial = common.small_dims(sampler, 2)
    groups = sampler.choice([n for n in range(1, channels + 1) if channels % n == 0])
    sizes = "".join(
        f"i{axis}{n}" for axis, n in zip("dhw"[3 - len(spatial) :], spatial, strict=True)
    )
    flags = "".join(
        flag for flag, share in zip("GCH", (0.2, 0.6, 0.6), strict=True) if sampler.random() < share
    )
    tag = sampler.pick("any", "any", sampler.choice(TAGS))
    may_share = (source, tag) == (result, "any")
    return (
        f"--dir={direction} --dt={source}:{result} --tag={sampler.choice(common.SMALL_TAGS)}:{tag} "
        f"--flags={flags} "
        f"{common.attributes(sampler, direction, 'src', 'dst', may_share=may_share)} "
        f"g{groups}mb{min(mb, 20)}ic{channels}{sizes}{sampler.pick('', 'eps1e-5')}"
    )


def model_sized(sampler: Sampler) -> str:
    mb, channels, side = sampler.feature_map()
    groups = sampler.choice([n for n in (1, 8, 32, 32, channels) if channels % n == 0])
    direction, tag = sampler.pick("FWD_I", "FWD_D", "BWD_DW"), sampler.choice(common.MODEL_TAGS)
    return f"--dir={direction} --tag={tag} --flags=CH g{groups}mb{mb}ic{channels}ih{side}"
