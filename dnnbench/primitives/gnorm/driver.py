"""The grammar and tensors of gnorm."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.tags import parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives import options as common
from dnnbench.primitives.bnorm.shape import DEFAULT_EPSILON, KEYS, NormShape, parse_shape
from dnnbench.primitives.gnorm.random import line, model_sized
from dnnbench.primitives.memory_bound.normalization import NormProblem
from dnnbench.primitives.memory_bound.problem import (
    driver_of,
)
from dnnbench.primitives.shrinking import smaller_dims


class GnormProblem(NormProblem[NormShape]):
    driver: ClassVar[str] = "gnorm"
    first_uncut_dim: ClassVar[int | None] = 1
    options: ClassVar[tuple[Option, ...]] = (
        common.OF_A_NORMALIZATION,
        common.TWO_TYPES,
        Option(
            "tag",
            "abx:any",
            partial(common.parse_pair, parse_tag, None),
            "One layout, or SRC:DST.",
            ":".join,
        ),
        common.flags("GCH", "G given statistics, C scale, H shift."),
        common.MINIBATCH,
        *ATTRIBUTE_OPTIONS,
        common.IN_PLACE,
    )

    @property
    def epsilon(self) -> float:
        return self.shape.epsilon

    @property
    def channel_dim(self) -> int:
        return 1

    @property
    def groups(self) -> int:
        return self.shape.groups

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return self.shape.descriptor(canonical) + (name and f"n{name}")

    @staticmethod
    def with_minibatch(shape: NormShape, size: int) -> NormShape:
        return replace(shape, dims=(size, *shape.dims[1:]))

    def smaller_shapes(self) -> Iterator[NormShape]:
        shape, (mb, channels, *spatial) = self.shape, self.shape.dims
        yield from (
            replace(shape, dims=shape.dims[:dim] + shape.dims[dim + 1 :])
            for dim in range(2, len(shape.dims))
        )
        for images, groups, members, *sizes in smaller_dims(
            (mb, self.groups, channels // self.groups, *spatial)
        ):
            yield replace(shape, dims=(images, groups * members, *sizes), groups=groups)
        yield replace(shape, epsilon=DEFAULT_EPSILON)

    def own_tensors(self) -> Iterator[TensorSpec]:
        dims = self.shape.dims
        return self.normalizing(dims, TensorSpec("", (dims[0], self.groups), "f32"), "f32")

    def validate(self) -> None:
        if self.shape.dims[1] % self.groups:
            raise InputError(f"g{self.groups} does not divide ic{self.shape.dims[1]}")
        super().validate()


DRIVER = driver_of(
    GnormProblem,
    "Check and time group normalizations.",
    "--dir=FWD_I --flags=CH --tag=abx,axb g32mb1ic320ih64",
    partial(parse_shape, has_groups=True),
    (line, model_sized),
    ("g", *KEYS),
)
