"""The grammar and tensors of reduction."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_pair
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32
from dnnbench.primitives import options as common
from dnnbench.primitives.memory_bound.problem import (
    PairProblem,
    driver_of,
)
from dnnbench.primitives.reduction.random import line, model_sized

_NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
_ALGORITHMS = ("sum", "mul", "min", "max", "mean", *_NORMS)


class ReductionProblem(PairProblem):
    driver: ClassVar[str] = "reduction"
    options: ClassVar[tuple[Option, ...]] = (
        common.data_type("sdt", "src"),
        common.data_type("ddt", "dst"),
        common.tag("stag", "abx", "src"),
        common.tag("dtag", ANY, "dst"),
        common.algorithm("sum", _ALGORITHMS, "reduction_"),
        Option("p", "1", parse_f32, "The power of a norm.", format_f32),
        Option(
            "eps", "0", parse_f32, "What a norm adds to its sum, or takes as its least.", format_f32
        ),
        *ATTRIBUTE_OPTIONS,
    )

    @property
    def is_norm(self) -> bool:
        return self["alg"] in _NORMS

    @property
    def reduced(self) -> tuple[int, ...]:
        return tuple(dim for dim, (a, b) in enumerate(zip(*self.shape, strict=False)) if a != b)

    def own_tensors(self) -> Iterator[TensorSpec]:
        yield TensorSpec("src", self.shape[0], self["sdt"], tag=self["stag"])
        yield TensorSpec("dst", self.shape[1], self["ddt"], "output", self["dtag"])

    def validate(self) -> None:
        source, result = self.shape
        if len(source) != len(result) or {result[dim] for dim in self.reduced} != {1}:
            raise InputError("dst must have the dimensions of src, with 1 in place of at least one")
        if self.is_norm and (self["sdt"] in INTEGER_RANGES or not 1 <= self["p"] < float("inf")):
            raise Unsupported("Invalid case: a norm needs floats, and a finite p of at least 1")
        super().validate()


DRIVER = driver_of(
    ReductionProblem,
    "Check and time reductions.",
    "--alg=mean --stag=abx,axb 1x240x28x28:1x240x1x1",
    partial(split_pair, expected="the dimensions of src and dst, as in 384x768:384x1"),
    (line, model_sized),
)
