"""The grammar and tensors of pool."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives import options as common
from dnnbench.primitives.conv.shape import POOL_KEYS, Axis, ConvShape, parse_shape
from dnnbench.primitives.conv.shrink import smaller_shapes
from dnnbench.primitives.memory_bound.problem import (
    MemoryBoundProblem,
    driver_of,
)
from dnnbench.primitives.pool.random import line, model_sized

_ALGORITHMS = {
    "max": "pooling_max",
    "avg_np": "pooling_avg_exclude_padding",
    "avg_p": "pooling_avg_include_padding",
}


def _has_empty_window(axis: Axis) -> bool:
    covered = 0
    for tap in reversed(range(axis.kernel)):
        outputs = axis.tap_slices(tap)[0]
        covered = max(covered, outputs.stop) if outputs.start <= covered else covered
    return covered < axis.output


class PoolProblem(MemoryBoundProblem[ConvShape]):
    """The gradient of a maximum goes where the backend's own forward pass found it, which runs
    beforehand. That is why src is an input then too."""

    driver: ClassVar[str] = "pool"
    first_uncut_dim: ClassVar[int | None] = 2
    options: ClassVar[tuple[Option, ...]] = (
        common.FORWARD_OR_DATA,
        common.TWO_TYPES,
        common.tag("tag", "abx", "all tensors"),
        common.algorithm("max", _ALGORITHMS),
        common.MINIBATCH,
        *ATTRIBUTE_OPTIONS,
    )

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return re.sub("^g1|oc[0-9]+", "", self.shape.descriptor(canonical)) + (name and f"n{name}")

    @staticmethod
    def with_minibatch(shape: ConvShape, size: int) -> ConvShape:
        return replace(shape, mb=size)

    def smaller_shapes(self) -> Iterator[ConvShape]:
        shapes = (each for each in smaller_shapes(self.shape) if each.oc == self.shape.oc)
        return (replace(each, oc=each.ic) for each in shapes)

    @property
    def records_maxima(self) -> bool:
        return bool(self["alg"] == "max" and self.direction != "FWD_I")

    @property
    def activations(self) -> tuple[str, ...]:
        return super().activations if self.is_forward else ("diff_dst",)

    @property
    def uncounted_ops(self) -> int:
        """A tap takes the place of a multiply-add."""
        return super().uncounted_ops + 2 * self.shape.taps * math.prod(self.shape.dst_dims)

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec("src", self.shape.src_dims, self["dt"][0], tag=self["tag"])
        if self.records_maxima and not self.is_forward:
            yield src
        yield from self.flow(src, TensorSpec("dst", self.shape.dst_dims, self["dt"][1], tag=ANY))

    @property
    def bytes(self) -> int:
        """Each maximum is recorded in a byte."""
        unread = 0 if self.is_forward or "src" not in self.tensors else self.tensors["src"].bytes
        return super().bytes - unread + math.prod(self.shape.dst_dims) * self.records_maxima

    def validate(self) -> None:
        if any(axis.padding < 0 for axis in self.shape.axes):
            raise InputError(
                "the output is too small for the input; leave it out to have it derived"
            )
        if self["alg"] == "avg_np" and any(map(_has_empty_window, self.shape.axes)):
            raise Unsupported(
                "Invalid case: a window lies wholly in the padding, and has no average"
            )
        super().validate()


DRIVER = driver_of(
    PoolProblem,
    "Check and time pooling.",
    "--dir=FWD_I --alg=max,avg_np --tag=abx,axb mb1ic64ih112kh3sh2ph1",
    partial(parse_shape, pools=True),
    (line, model_sized),
    POOL_KEYS,
)
