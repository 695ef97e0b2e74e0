"""The grammar and tensors of eltwise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_dims
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported, unknown
from dnnbench.core.options import Option
from dnnbench.core.postops import COSTLY, COSTLY_OPS, ELTWISE, ELTWISE_DST, PostOp, parse_kind
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32, parse_word
from dnnbench.primitives import options as common
from dnnbench.primitives.eltwise.random import line, model_sized
from dnnbench.primitives.memory_bound.problem import (
    DimsProblem,
    driver_of,
)


def _parse_algorithm(text: str) -> str:
    try:
        return parse_word("algorithm", parse_kind(text), (*ELTWISE, *ELTWISE_DST))
    except InputError:
        raise unknown("algorithm", text, (*ELTWISE, *ELTWISE_DST)) from None


def _number(name: str) -> Option:
    text = f"The function's {name}, as in its post-op."
    return Option(name, "0", parse_f32, text, format_f32, is_always_shown=True)


class EltwiseProblem(DimsProblem):
    driver: ClassVar[str] = "eltwise"
    narrow_tensors: ClassVar[tuple[str, ...]] = ("src", "dst")
    takes_f64: ClassVar[bool] = True
    options: ClassVar[tuple[Option, ...]] = (
        common.FORWARD_OR_DATA,
        common.data_type("dt", "all tensors"),
        common.tag("tag", "abx", "all tensors"),
        replace(common.algorithm("relu", ELTWISE), parse=_parse_algorithm, is_always_shown=True),
        _number("alpha"),
        _number("beta"),
        common.MINIBATCH,
        *ATTRIBUTE_OPTIONS,
        common.IN_PLACE,
    )

    @property
    def function(self) -> PostOp:
        return PostOp(self["alg"], self["alpha"], self["beta"])

    @property
    def argument(self) -> str:
        """The tensor that the derivative is taken from."""
        return "dst" if self["alg"].endswith("_dst") else "src"

    @property
    def uncounted_ops(self) -> int:
        own = self.tensors[self.ends[1]].elements * (self.function.kind in COSTLY)
        return super().uncounted_ops + COSTLY_OPS * own

    def own_tensors(self) -> Iterator[TensorSpec]:
        data = TensorSpec(self.argument, self.shape, self["dt"], tag=self["tag"])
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
        if TYPES[self["dt"]].bits == 4:
            raise Unsupported(f"data type {self['dt']} is not implemented for eltwise")
        super().validate()


DRIVER = driver_of(
    EltwiseProblem,
    "Check and time activation functions.",
    "--alg=relu,gelu_erf --dir=FWD_I 128x3072",
    partial(split_dims, expected="the dimensions, as in 128x3072"),
    (line, model_sized),
)
