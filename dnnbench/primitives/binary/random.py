"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_pair
from dnnbench.core.postops import BINARY
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
    dims, first = common.small_dims(sampler), sampler.choice(common.ALL_TYPES)
    second, result = (
        sampler.pick(first, first, sampler.choice(common.ALL_TYPES)) for _ in range(2)
    )
    pair = (
        sampler.pick(dims, dims, common.thinned(sampler, dims)),
        sampler.pick(dims, common.thinned(sampler, dims)),
    )
    tag = sampler.pick("any", "any", sampler.choice(TAGS))
    may_share = (first, pair[0], tag) == (result, dims, "any")
    return (
        f"--sdt={first}:{second} --ddt={result} --dtag={tag} "
        f"--stag={sampler.choice(common.SMALL_TAGS)}:{sampler.choice(TAGS)} "
        f"--alg={sampler.pick('add', 'mul', 'select', *BINARY)} "
        f"{common.attributes(sampler, 'FWD_I', 'src', 'src1', may_share=may_share)} "
        f"{show_pair(pair, '')}"
    )


def model_sized(sampler: Sampler) -> str:
    dims, tag = common.image_dims(sampler), sampler.choice(common.MODEL_TAGS)
    other = sampler.pick(dims, dims, (1, dims[1], 1, 1), (*dims[:2], 1, 1), (1, 1, 1, dims[3]))
    return f"--alg={sampler.pick('add', 'mul')} --stag={tag}:any {show_pair((dims, other), '')}"
