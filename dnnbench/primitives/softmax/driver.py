"""The grammar and tensors of softmax."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_dims
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.postops import COSTLY_OPS
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_integer
from dnnbench.primitives import options as common
from dnnbench.primitives.memory_bound.problem import (
    DimsProblem,
    driver_of,
)
from dnnbench.primitives.softmax.random import line, model_sized

_ALGORITHMS = {
    "SOFTMAX": "softmax_accurate",
    "LOGSOFTMAX": "softmax_log",
    "SOFTMAX_INF_AS_ZERO": "softmax_accurate_inf_as_zero",
}


class SoftmaxProblem(DimsProblem):
    driver: ClassVar[str] = "softmax"
    scaled: ClassVar[tuple[str, ...]] = ("src", "dst")
    narrow_tensors: ClassVar[tuple[str, ...]] = ("src", "dst")
    takes_f64: ClassVar[bool] = True
    options: ClassVar[tuple[Option, ...]] = (
        common.FORWARD_OR_DATA,
        common.data_type("sdt", "src"),
        common.data_type("ddt", "dst"),
        common.tag("stag", "abx", "src"),
        common.tag("dtag", ANY, "dst"),
        common.algorithm("SOFTMAX", _ALGORITHMS),
        Option(
            "axis", "1", partial(parse_integer, lowest=-99), "The dimension that is summed, from 0."
        ),
        common.MINIBATCH,
        *ATTRIBUTE_OPTIONS,
        common.IN_PLACE,
    )

    @property
    def is_log(self) -> bool:
        return bool(self["alg"] == "LOGSOFTMAX")

    @property
    def line_dims(self) -> tuple[int, ...]:
        """Mixed lines could be masked whole."""
        return self.shape

    @property
    def uncounted_ops(self) -> int:
        is_product = not self.is_forward and not self.is_log
        return super().uncounted_ops + COSTLY_OPS * math.prod(self.shape) * (not is_product)

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec("src", self.shape, self["sdt"], tag=self["stag"])
        source, result = self.flow(
            src, TensorSpec("dst", self.shape, self["ddt"], tag=self["dtag"])
        )
        if not self.is_forward:
            yield replace(source, name="dst")
        yield from (source, result)

    def validate(self) -> None:
        if not 0 <= self["axis"] < len(self.shape):
            raise InputError(
                f"--axis={self['axis']} is not a dimension; use 0 to {len(self.shape) - 1}"
            )
        if 4 in (TYPES[self["sdt"]].bits, TYPES[self["ddt"]].bits):
            raise Unsupported("types of 4 bits are not implemented for softmax")
        super().validate()


DRIVER = driver_of(
    SoftmaxProblem,
    "Check and time softmax.",
    "--axis=3 --alg=SOFTMAX,LOGSOFTMAX 1x12x128x128",
    partial(split_dims, expected="the dimensions, as in 1x12x128x128"),
    (line, model_sized),
)
