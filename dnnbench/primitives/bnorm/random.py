"""Random batch normalizations, as a batch file would give them."""

from dnnbench.primitives.bnorm.problem import FLAGS
from dnnbench.primitives.sampler import CHANNELS, FIXED_TAGS, Sampler

_LARGEST_SIZE_BY_RANK = (0, 900, 40, 9)


def line(sampler: Sampler) -> str:
    direction = sampler.pick("FWD_D", "FWD_I", "BWD_D", "BWD_DW")
    flags = "".join(flag for flag in FLAGS if sampler.random() < 0.4)
    dtype, relu = sampler.pick("f32", "f32", "bf16", "f16"), ""
    if direction == "FWD_I":
        dtype = sampler.pick(dtype, "s8") if "G" in flags else dtype
        relu = sampler.pick("", "relu:0.5")
    rank = sampler.randint(0, 3)
    largest = _LARGEST_SIZE_BY_RANK[rank]
    spatial = "".join(f"i{axis}{sampler.size(largest)}" for axis in "dhw"[3 - rank :])
    return (
        f"--dir={direction} --dt={dtype} --tag={sampler.choice(FIXED_TAGS)} --flags={flags} "
        f"--attr-post-ops={relu} --inplace={sampler.pick(0, 1)} "
        f"mb{sampler.randint(1, 5)}ic{sampler.choice(CHANNELS)}{spatial}"
        + sampler.pick("", "eps1e-5")
    )


def model_sized(sampler: Sampler) -> str:
    direction, flags = sampler.pick(("FWD_D", "CH"), ("FWD_I", "GCH"), ("BWD_DW", "CH"))
    tag, relu = sampler.pick("abx", "axb", "aBx16b"), sampler.pick("", "", "R")
    shape = "mb{}ic{}ih{}".format(*sampler.feature_map())
    return f"--dir={direction} --tag={tag} --flags={flags}{relu} {shape}"
