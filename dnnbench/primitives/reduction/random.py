"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_pair
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
    dims = result = common.small_dims(sampler)
    while result == dims:
        dims = common.small_dims(sampler)
        result = common.thinned(sampler, dims)
    source, algorithm = (
        sampler.choice(common.ALL_TYPES),
        sampler.pick("sum", "mul", "min", "max", "mean"),
    )
    if source in common.FLOAT_TYPES and sampler.random() < 0.4:
        algorithm = f"norm_lp_{sampler.pick('', 'power_p_')}{sampler.pick('max', 'sum')}"
        algorithm += f" --p={sampler.pick(1, 2, 3, 2.5)} --eps={sampler.pick(0, 0.5)}"
    return (
        f"--sdt={source} --ddt={sampler.pick(source, 'f32', sampler.choice(common.ALL_TYPES))} "
        f"--stag={sampler.choice(common.SMALL_TAGS)} "
        f"--dtag={sampler.pick('any', sampler.choice(TAGS))} "
        f"--alg={algorithm} {common.attributes(sampler, 'FWD_I')} {show_pair((dims, result), '')}"
    )


def model_sized(sampler: Sampler) -> str:
    if sampler.random() < 0.5:
        dims, tag = common.token_dims(sampler), "abx"
        result = sampler.pick((*dims[:2], 1), (1, 1, dims[2]))
    else:
        dims, tag = common.image_dims(sampler), sampler.choice(common.MODEL_TAGS)
        result = sampler.pick((*dims[:2], 1, 1), (dims[0], 1, *dims[2:]), (1, dims[1], 1, 1))
    result = result if result != dims else (1,) * len(dims)
    return (
        f"--alg={sampler.pick('sum', 'mean', 'max')} --stag={tag} {show_pair((dims, result), '')}"
    )
