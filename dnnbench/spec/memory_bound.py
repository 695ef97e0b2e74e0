"""What the layers without products share: one tensor flows in, and one flows out."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

from dnnbench.core.descriptor import show_dims, split_pair, split_tensors
from dnnbench.core.dtypes import FLOATS, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import COSTLY, COSTLY_OPS, operand_specs
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import part_of
from dnnbench.spec.problem import Problem
from dnnbench.spec.shrinking import fewer_dims, smaller_dims

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.expected import Expected

Pair = tuple[Dims, Dims]
_HIGHEST_RANK = 12


class MemoryBoundProblem(Problem):
    # The tensors that may have a scale.
    scaled: ClassVar[tuple[str, ...]] = ()
    takes_post_ops: ClassVar[bool] = True
    backward_types: ClassVar[tuple[str, ...]] = ("f64", *FLOATS, *MINIFLOATS)

    @abstractmethod
    def own_tensors(self) -> Iterator[TensorSpec]:
        """Inputs first. Those of the attributes are added."""

    @property
    def ends(self) -> tuple[str, str]:
        """The tensor that flows in, and the one that flows out."""
        return ("src", "dst") if self.is_forward else ("diff_dst", "diff_src")

    def flow(self, src: TensorSpec, dst: TensorSpec) -> Iterator[TensorSpec]:
        """These two, or going backward their gradients. An open layout of dst is that of src."""
        dst = replace(dst, tag=src.tag) if dst.is_any and not src.strides else dst
        source, result = (src, dst) if self.is_forward else (dst, src)
        yield replace(source, name=self.ends[0])
        yield replace(result, name=self.ends[1], role="output")

    def operand_mask(self, mask: str) -> str:
        """What a post-op's mask stands for."""
        return mask

    def _attribute_tensors(self, own: Mapping[str, TensorSpec]) -> Iterator[TensorSpec]:
        dims = own[self.ends[1]].dims
        for name, each in self.attributes.quantizers():
            yield TensorSpec(name, (1,) if each.is_single else each.dims(dims), each.dtype)
        chain = tuple(
            replace(op, mask=self.operand_mask(op.mask)) for op in self.attributes.post_ops
        )
        yield from operand_specs(chain, dims)

    def declare_tensors(self) -> Iterable[TensorSpec]:
        specs, (source, result) = {spec.name: spec for spec in self.own_tensors()}, self.ends
        if any(op.name == "sum" for op in self.attributes.post_ops):
            specs[result] = replace(specs[result], role="state")
        elif self.in_place:
            specs[result] = replace(specs[result], shares=source)
        return *specs.values(), *self._attribute_tensors(specs)

    def fill(self, fill: str, seed: int) -> "Tensors":
        from dnnbench.reference.memory_bound import filled

        return filled(self, fill, seed, part_of(self.driver, "reference").fill)

    def reference(self, inputs: "Tensors") -> "dict[str, Expected]":
        from dnnbench.reference.memory_bound import all_zeros

        return all_zeros(self) if self.is_empty else super().reference(inputs)

    @property
    def ops(self) -> int:
        """One for each element of the largest tensor, since memory is the bound."""
        return max(spec.elements for spec in self.tensors.values())

    @property
    def uncounted_ops(self) -> int:
        functions = sum(op.kind in COSTLY for op in self.attributes.post_ops)
        return COSTLY_OPS * functions * self.tensors[self.ends[1]].elements

    def _validate_in_place(self) -> None:
        source, result = (self.tensors[name] for name in self.ends)
        if result.role == "state":
            raise Unsupported("Invalid case: in place, a sum has no old dst to read")
        if (source.dtype, source.dims) != (result.dtype, result.dims):
            raise Unsupported("Invalid case: in place, both tensors need one type and one shape")
        if not source.layout().coincides_with(result.layout(source.layout())):
            raise Unsupported("Invalid case: in place, both tensors need one layout")

    def validate_quantizers(self) -> None:
        attributes = self.attributes
        if attributes.zero_points:
            raise Unsupported(f"{self.driver} takes no zero points")
        for each in attributes.scales:
            if each.argument not in self.scaled or not each.is_single:
                allowed = f"one scale each for {' and '.join(self.scaled)}"
                raise Unsupported(f"{self.driver} takes {allowed if self.scaled else 'no scales'}")

    def validate(self) -> None:
        specs, attributes = self.tensors, self.attributes
        source, result = (specs[name] for name in self.ends)
        if source.is_any:
            raise InputError(f"{self.driver} needs a layout: abx, axb or a blocked one, not {ANY}")
        if len(source.dims) > _HIGHEST_RANK:
            raise InputError(f"a tensor has at most {_HIGHEST_RANK} dimensions")
        if attributes.post_ops and not self.takes_post_ops:
            raise Unsupported(f"{self.driver} takes no post-ops")
        if not self.is_forward and (attributes.post_ops or attributes.scales):
            raise Unsupported("post-ops and scales are for the forward directions")
        self.validate_quantizers()
        self.validate_post_ops(result.dtype)
        if self.in_place:
            self._validate_in_place()
        self.validate_tensors()
        if any(each.argument == "dst" and not each.value for each in attributes.scales):
            raise InputError("results are divided by the scale of dst, so it cannot be 0")
        for spec in specs.values():
            if not self.is_forward and spec.dtype not in self.backward_types:
                raise Unsupported(f"{self.direction} is implemented for floats")
            if spec.dtype in ("bin", "s16"):
                raise Unsupported(f"data type {spec.dtype} is not implemented for {self.driver}")


class DimsProblem(MemoryBoundProblem):
    shape: Dims

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Dims, str]:
        (dims,), name = split_tensors(text, f"the dimensions, as in {cls.example.split()[-1]}", 1)
        return dims, name

    def show_shape(self, canonical: bool) -> str:
        return show_dims(self.shape)

    @staticmethod
    def with_minibatch(shape: Dims, size: int) -> Dims:
        return (size, *shape[1:])

    def smaller_shapes(self) -> Iterator[Dims]:
        return chain(fewer_dims(self.shape), smaller_dims(self.shape))


class PairProblem(MemoryBoundProblem):
    shape: Pair

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Pair, str]:
        return split_pair(text, f"the dimensions of two tensors, as in {cls.example.split()[-1]}")

    def show_shape(self, canonical: bool) -> str:
        return show_dims(*self.shape)

    def smaller_shapes(self) -> Iterator[Pair]:
        first, second = self.shape
        yield from zip(fewer_dims(first), fewer_dims(second), strict=False)
        for dims in smaller_dims(tuple(map(max, first, second))):
            yield tuple(map(min, first, dims)), tuple(map(min, second, dims))
