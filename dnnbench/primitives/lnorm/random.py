"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_dims
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
    direction, source, result = common.direction_and_types(sampler, "BWD_D", "BWD_DW", "BWD_DW")
    dims, tag = common.small_dims(sampler, 2), sampler.pick("any", "any", sampler.choice(TAGS))
    flags = "".join(
        flag
        for flag, share in zip("GCHM", (0.2, 0.6, 0.6, 0.3), strict=True)
        if sampler.random() < share
    )
    may_share = (source, tag) == (result, "any")
    return (
        f"--dir={direction} --dt={source}:{result} "
        f"--tag={sampler.pick('abx', sampler.choice(common.SMALL_TAGS))}:{tag} "
        f"--stat_tag={sampler.pick('any', 'undef', 'abx', 'axb')} "
        f"--ss_dt={sampler.choice(common.FLOAT_TYPES)} "
        f"--flags={flags} "
        f"{common.attributes(sampler, direction, 'src', 'dst', may_share=may_share)} "
        f"{show_dims(dims)}"
    )


def model_sized(sampler: Sampler) -> str:
    direction, flags = sampler.pick(
        ("FWD_I", "CH"), ("FWD_I", "CM"), ("FWD_D", "CH"), ("BWD_DW", "CH")
    )
    return f"--dir={direction} --flags={flags} {show_dims(common.token_dims(sampler))}"
