"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import INTEGER_RANGES, NARROW
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import Sampler

_MASKS = ("common:0.25", "common:3", "per_dim_0", "per_dim_1", "per_dim_01")


def line(sampler: Sampler) -> str:
    types = [
        sampler.choice(NARROW if sampler.random() < 0.12 else common.ALL_TYPES) for _ in range(2)
    ]
    ends = dict(zip(("src", "dst"), sampler.pick(types, types, types[:1] * 2), strict=True))
    scales = [f"{name}:{sampler.choice(_MASKS)}" for name in ends if sampler.random() < 0.25]
    zero_points = [
        f"{name}:{sampler.pick('common:3', 'common:-1', 'per_dim_1')}"
        for name, dtype in ends.items()
        if dtype in INTEGER_RANGES and sampler.random() < 0.3
    ]
    chain = "" if zero_points else sampler.pick("", "", "", "sum:0.5")
    return (
        f"--sdt={ends['src']} --ddt={ends['dst']} --stag={sampler.choice(common.SMALL_TAGS)} "
        f"--dtag={sampler.choice(common.SMALL_TAGS)} --attr-scales={'+'.join(scales)} "
        f"--attr-zero-points={'+'.join(zero_points)} --attr-post-ops={chain} "
        f"{show_dims(common.small_dims(sampler))}"
    )


def model_sized(sampler: Sampler) -> str:
    source, result = (sampler.choice(common.MODEL_TAGS) for _ in range(2))
    dtype = sampler.pick("bf16", "u8", *["f32"] * (4 if source != result else 0))
    words = f"--stag={source} --dtag={result} --ddt={dtype}"
    words += " --attr-scales=dst:common:0.5" * (dtype == "u8")
    return f"{words} {show_dims(common.image_dims(sampler))}"
