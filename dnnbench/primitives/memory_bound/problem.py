"""A problem that is a shape and a value of each option, and the driver that is made from one."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Generic, TypeVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, Attributes
from dnnbench.core.descriptor import show_dims, show_pair
from dnnbench.core.dtypes import FLOATS, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import COSTLY, COSTLY_OPS, operand_specs
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.base import Driver, Numerics, Problem
from dnnbench.primitives.options import MINIBATCH
from dnnbench.primitives.sampler import Sampler
from dnnbench.primitives.shrinking import smaller_dims

Shape = TypeVar("Shape")
Pair = tuple[Dims, Dims]
_HIGHEST_RANK = 12
_LAYOUT_OPTIONS = ("tag", "stag", "dtag", "stat_tag", "strides", "inplace", "runtime-dim-mask")


@dataclass(frozen=True)
class MemoryBoundProblem(Problem, Generic[Shape]):
    """`problem["alg"]` is an option's value."""

    # The tensors that may have a scale.
    scaled: ClassVar[tuple[str, ...]] = ()
    # The module with `fill` and `reference`, if that is not `numerics` in the driver's folder.
    maths: ClassVar[str] = ""

    shape: Shape
    choices: tuple[tuple[str, Any], ...]
    direction: str
    attributes: Attributes

    def __getitem__(self, option: str) -> Any:
        return dict(self.choices)[option]

    def values(self) -> dict[str, Any]:
        return dict(self.choices) | self.attributes.values()

    def template_fields(self) -> dict[str, str]:
        fields = {"DESC": self.descriptor(), "dir": self.direction} | super().template_fields()
        return {"sdt": fields.get("dt", ""), "stag": fields.get("tag", "")} | fields

    @property
    def meaning(self) -> "MemoryBoundProblem[Shape]":
        plain = {o.name: o.default_values[0] for o in self.options if o.name in _LAYOUT_OPTIONS}
        return replace(self, choices=tuple((name, plain.get(name, v)) for name, v in self.choices))

    @staticmethod
    def with_minibatch(shape: Shape, size: int) -> Shape:
        raise NotImplementedError

    @abstractmethod
    def smaller_shapes(self) -> Iterator[Shape]: ...

    @abstractmethod
    def own_tensors(self) -> Iterator[TensorSpec]:
        """Inputs first. Those of the attributes are added."""

    @property
    def in_place(self) -> bool:
        return bool(dict(self.choices).get("inplace"))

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

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        specs, (source, result) = {spec.name: spec for spec in self.own_tensors()}, self.ends
        if any(op.name == "sum" for op in self.attributes.post_ops):
            specs[result] = replace(specs[result], role="updated")
        elif self.in_place:
            specs[result] = replace(specs[result], shares=source)
        return specs | {spec.name: spec for spec in self._attribute_tensors(specs)}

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
        if result.role == "updated":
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
            if not self.is_forward and spec.dtype not in ("f64", *FLOATS, *MINIFLOATS):
                raise Unsupported(f"{self.direction} is implemented for floats")
            if spec.dtype in ("bin", "s16"):
                raise Unsupported(f"data type {spec.dtype} is not implemented for {self.driver}")


class DimsProblem(MemoryBoundProblem[Dims]):
    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return show_dims(self.shape, name)

    @staticmethod
    def with_minibatch(shape: Dims, size: int) -> Dims:
        return (size, *shape[1:])

    def smaller_shapes(self) -> Iterator[Dims]:
        dims = self.shape
        yield from (dims[:dim] + dims[dim + 1 :] for dim in range(len(dims)) if len(dims) > 1)
        yield from smaller_dims(dims)


class PairProblem(MemoryBoundProblem[Pair]):
    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return show_pair(self.shape, name)

    def smaller_shapes(self) -> Iterator[Pair]:
        first, second = self.shape
        for dim in range(len(first)) if len(first) > 1 else ():
            yield first[:dim] + first[dim + 1 :], second[:dim] + second[dim + 1 :]
        for dims in smaller_dims(tuple(map(max, first, second))):
            yield tuple(map(min, first, dims)), tuple(map(min, second, dims))


def driver_of(
    kind: type[MemoryBoundProblem[Shape]],
    summary: str,
    example: str,
    parse: Callable[[str], tuple[Shape, str]],
    draws: tuple[Callable[[Sampler], str], Callable[[Sampler], str]],
    keys: tuple[str, ...] = (),
) -> Driver:
    """`draws` give a small problem and one of a model's size."""
    shared = {each.name for each in (*ATTRIBUTE_OPTIONS, MINIBATCH)}
    own = [each.name for each in kind.options if each.name not in shared]

    def build(shape: Shape, values: Mapping[str, Any]) -> Problem:
        shape = kind.with_minibatch(shape, values["mb"]) if values.get("mb") else shape
        choices = tuple((name, values[name]) for name in own)
        return kind(shape, choices, values.get("dir", "FWD_I"), Attributes.from_values(values))

    def smaller(problem: MemoryBoundProblem[Shape]) -> Iterator[Problem]:
        return (replace(problem, shape=shape) for shape in problem.smaller_shapes())

    def numerics() -> Numerics:
        from dnnbench.primitives.memory_bound.numerics import unless_empty

        module = import_module(f"dnnbench.primitives.{kind.maths or f'{kind.driver}.numerics'}")
        return unless_empty(module.fill, module.reference)

    return Driver(
        kind.driver, summary, example, keys, kind.options, parse, build, *draws, smaller, numerics
    )
