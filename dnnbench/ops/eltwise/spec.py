"""The grammar and tensors of eltwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported, unknown
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.postops import COSTLY, COSTLY_OPS, ELTWISE, ELTWISE_DST, PostOp, parse_kind
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_word
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import SMALL_TAGS, Sampler


def _parse_algorithm(text: str) -> str:
    try:
        return parse_word("algorithm", parse_kind(text), (*ELTWISE, *ELTWISE_DST))
    except InputError:
        raise unknown("algorithm", text, (*ELTWISE, *ELTWISE_DST)) from None


def _number(name: str) -> Option:
    text = f"The function's {name}, as in its post-op."
    return replace(common.number(name, "0", text), is_always_shown=True)


_ALGORITHM = replace(common.algorithm("relu", ELTWISE), parse=_parse_algorithm)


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


@dataclass(frozen=True)
class EltwiseProblem(DimsProblem):
    summary = "Check and time activation functions."
    details = """
    relu_dst, elu_dst, tanh_dst, sqrt_dst, logistic_dst, exp_dst and clip_v2_dst take their
    gradient from dst, and the others from src. Going forward, --attr-fpmath=f16 lets a kernel
    round the argument and the result to f16, as ggml's table for GELU does.
    """
    example = "--alg=relu,gelu_erf --dir=FWD_I 128x3072"
    template_tokens = ("dir", "dt", "tag", "alg")
    narrow_tensors = ("src", "dst")
    takes_f64 = True

    shape: Dims
    direction: str = option(common.FORWARD_OR_DATA)
    dtype: str = option(common.data_type("dt", "all tensors"))
    tag: str = option(common.tag("tag", "abx", "all tensors"))
    algorithm: str = option(replace(_ALGORITHM, is_always_shown=True))
    alpha: float = option(_number("alpha"))
    beta: float = option(_number("beta"))
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points")
    in_place: bool = option(common.IN_PLACE)

    @property
    def function(self) -> PostOp:
        return PostOp(self.algorithm, self.alpha, self.beta)

    @property
    def argument(self) -> str:
        """The tensor that the derivative is taken from."""
        return "dst" if self.algorithm.endswith("_dst") else "src"

    @property
    def uncounted_ops(self) -> int:
        own = self.tensors[self.ends[1]].elements * (self.function.kind in COSTLY)
        return super().uncounted_ops + COSTLY_OPS * own

    def own_tensors(self) -> Iterator[TensorSpec]:
        data = TensorSpec.data(self.argument, self.shape, self.dtype, self.tag)
        if not self.is_forward:
            yield data
        yield from self.flow(data, data)

    def validate(self) -> None:
        op = self.function
        if op.kind == "clip" and op.alpha > op.beta:
            raise Unsupported("Invalid case: the lower bound is above the upper one")
        if op.name in ("relu_dst", "elu_dst") and op.alpha < 0:
            raise Unsupported("Invalid case: with a negative alpha, dst does not tell src's sign")
        if op.name == "round" and not self.is_forward:
            raise Unsupported("Invalid case: round has no gradient")
        if TYPES[self.dtype].bits == 4:
            raise Unsupported(f"data type {self.dtype} is not implemented for eltwise")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, dtype, _ = sampler.direction_and_types("BWD_D")
        dtype = sampler.pick("f8_e5m2", "f8_e4m3") if sampler.random() < 0.05 else dtype
        terms = [*ELTWISE, *(f"{name}:0.5:2" for name in ELTWISE_DST)]
        term = sampler.choice([each for each in terms if (each, direction) != ("round", "BWD_D")])
        return (
            f"--dir={direction} --dt={dtype} --tag={sampler.choice(SMALL_TAGS)} "
            f"{_function(term)} "
            f"{sampler.attributes(direction, may_share=True)} "
            f"{show_dims(sampler.small_dims())}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        dims = sampler.pick(sampler.image_dims, sampler.token_dims)()
        direction, function = sampler.pick("FWD_I", "BWD_D"), _function(sampler.choice(_OF_MODELS))
        return f"--dir={direction} {function} {show_dims(dims)}"
