"""Random problems, as a batch file would give them."""

from dnnbench.core.descriptor import show_dims
from dnnbench.core.postops import ELTWISE_DST
from dnnbench.primitives.memory_bound import random as common
from dnnbench.primitives.sampler import ELTWISE, Sampler

_OF_MODELS = (
    "relu",
    "gelu_erf",
    "gelu_tanh",
    "tanh",
    "logistic",
    "swish:1",
    "hardswish:0.166667:0.5",
)


def _function(term: str) -> str:
    name, alpha, beta, *_ = *term.split(":"), 0, 0
    return f"--alg={name} --alpha={alpha} --beta={beta}"


def line(sampler: Sampler) -> str:
    direction, dtype, _ = common.direction_and_types(sampler, "BWD_D")
    dtype = sampler.pick("f8_e5m2", "f8_e4m3") if sampler.random() < 0.05 else dtype
    terms = [*ELTWISE, *(f"{name}:0.5:2" for name in ELTWISE_DST)]
    term = sampler.choice([each for each in terms if (each, direction) != ("round", "BWD_D")])
    return (
        f"--dir={direction} --dt={dtype} --tag={sampler.choice(common.SMALL_TAGS)} "
        f"{_function(term)} "
        f"{common.attributes(sampler, direction, may_share=True)} "
        f"{show_dims(common.small_dims(sampler))}"
    )


def model_sized(sampler: Sampler) -> str:
    dims = sampler.pick(common.image_dims, common.token_dims)(sampler)
    direction, function = sampler.pick("FWD_I", "BWD_D"), _function(sampler.choice(_OF_MODELS))
    return f"--dir={direction} {function} {show_dims(dims)}"
