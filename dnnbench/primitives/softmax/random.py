"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_dims
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
    direction, source, result = common.direction_and_types(sampler, "BWD_D")
    result = sampler.pick("f8_e5m2", "f8_e4m3") if sampler.random() < 0.03 else result
    dims, tag = common.small_dims(sampler), sampler.pick("any", "any", sampler.choice(TAGS))
    may_share = (source, tag) == (result, "any")
    return (
        f"--dir={direction} --sdt={source} --ddt={result} "
        f"--stag={sampler.choice(common.SMALL_TAGS)} "
        f"--dtag={tag} --alg={sampler.pick('SOFTMAX', 'LOGSOFTMAX', 'SOFTMAX_INF_AS_ZERO')} "
        f"--axis={sampler.pick(len(dims) - 1, sampler.randrange(len(dims)))} "
        f"{common.attributes(sampler, direction, 'src', 'dst', may_share=may_share)} "
        f"{show_dims(dims)}"
    )


def model_sized(sampler: Sampler) -> str:
    keys = 15 + sampler.size(1024)
    attention = (
        f"--axis=3 1x{sampler.pick(8, 12, 16, 32)}x{min(keys, 7 + sampler.size(256))}x{keys}"
    )
    classes = f"--axis=1 {sampler.size(32)}x{sampler.pick(1000, 30522, 50257, 128256)}"
    side = sampler.pick(64, 128, 256)
    pixels = f"--axis=1 --stag={sampler.pick('abx', 'axb')} 1x{1 + sampler.size(100)}x{side}x{side}"
    return (
        f"--dir={sampler.pick('FWD_I', 'FWD_I', 'BWD_D')} "
        f"{sampler.pick(attention, attention, classes, pixels)}"
    )
