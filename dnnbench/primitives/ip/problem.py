"""An inner product, and the matrix multiplication that computes it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE, Attributes
from dnnbench.core.descriptor import show_spatial
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.postops import mask_bits, operand_specs
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.primitives import options as common
from dnnbench.primitives.layer import LayerProblem
from dnnbench.primitives.matmul.problem import SLOTS, MatmulProblem

DEFAULT_MINIBATCH = 2
OPTIONS = (*common.OF_A_LAYER, *ATTRIBUTE_OPTIONS, REDUCE_RANGE, common.MINIBATCH)


@dataclass(frozen=True)
class IpShape:
    mb: int
    oc: int
    ic: int
    spatial: Dims = ()


class Matrix(NamedTuple):
    """A tensor with all its dimensions after the first as one."""

    name: str
    is_transposed: bool = False


@dataclass(frozen=True)
class IpProblem(LayerProblem):
    driver: ClassVar[str] = "ip"
    options: ClassVar[tuple[Option, ...]] = OPTIONS
    unit_follows_bound = True

    shape: IpShape
    direction: str = "FWD_B"
    types: tuple[str, str, str] = ("f32", "f32", "f32")
    bias_option: str = common.NO_BIAS
    tags: tuple[str, str, str] = (ANY, ANY, ANY)
    attributes: Attributes = field(default_factory=Attributes)

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        shape = self.shape
        images = f"mb{shape.mb}" if shape.mb != DEFAULT_MINIBATCH or canonical else ""
        inputs = f"ic{shape.ic}{show_spatial(shape.spatial, canonical)}"
        return f"{images}{inputs}oc{shape.oc}" + (name and f"n{name}")

    def template_fields(self) -> dict[str, str]:
        shape = self.shape
        numbers = (shape.mb, shape.oc, shape.ic, *(1, 1, 1, *shape.spatial)[-3:])
        return super().template_fields() | {"DESC": ",".join(map(str, numbers))}

    @property
    def meaning(self) -> "IpProblem":
        direction = "FWD_I" if self.direction == "FWD_D" else self.direction
        tags = (ANY, ANY if self.tags[1] == ANY else "abx", ANY)
        return replace(self, direction=direction, tags=tags)

    @property
    def activations(self) -> tuple[str, ...]:
        """As in matmul, weights in a given layout may change."""
        return (*super().activations, *["wei"] * ("wei" in self.tensors and self.tags[1] != ANY))

    @property
    def matrices(self) -> dict[str, Matrix]:
        """What stands for src, wei and dst of `product`."""
        if self.is_forward:
            own = Matrix("src"), Matrix("wei", True), Matrix("dst")
        elif self.result == "diff_src":
            own = Matrix("diff_dst"), Matrix("wei"), Matrix("diff_src")
        else:
            own = Matrix("diff_dst", True), Matrix("src"), Matrix("diff_wei")
        return dict(zip(SLOTS, own, strict=True))

    @cached_property
    def product(self) -> MatmulProblem:
        """All of it but the layouts and the gradient of the bias."""
        dims, types = [], []
        for name, is_transposed in self.matrices.values():
            spec = self.tensors[name]
            flat = spec.dims[0], math.prod(spec.dims[1:])
            dims.append(flat[::-1] if is_transposed else flat)
            types.append(spec.dtype)
        scales = tuple(
            s if s.is_single else replace(s, mask="per_oc") for s in self.attributes.scales
        )
        return MatmulProblem(
            (dims[0], dims[1]), (types[0], types[1], types[2]),
            bias_option=self.tensors["bias"].dtype if "bias" in self.tensors else common.NO_BIAS,
            attributes=replace(self.attributes, scales=scales),
        )  # fmt: skip

    @property
    def terms(self) -> int:
        return self.product.terms

    @property
    def ops(self) -> int:
        return 2 * self.shape.mb * self.shape.oc * self.shape.ic * math.prod(self.shape.spatial)

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        return {spec.name: spec for spec in self._tensors()}

    def _tensors(self) -> Iterator[TensorSpec]:
        shape, chain = self.shape, self.attributes.post_ops
        inputs, outputs = (shape.ic, *shape.spatial), (shape.mb, shape.oc)
        sums = self.is_forward and any(op.name == "sum" for op in chain)
        for slot, dims in enumerate([(shape.mb, *inputs), (shape.oc, *inputs), outputs]):
            base = SLOTS[slot]
            name = base if base in (*self.factors, self.result) else f"diff_{base}"
            role: Role = "input" if name != self.result else "updated" if sums else "output"
            yield TensorSpec(name, dims, self.types[slot], role, self.tags[slot])
        if self.bias_type and self.is_forward:
            yield TensorSpec("bias", (shape.oc,), self.bias_type)
        elif self.bias_type:
            yield TensorSpec("diff_bias", (shape.oc,), self.bias_type, "output")
        for name, each in self.attributes.quantizers():
            yield TensorSpec(name, (1 if each.is_single else shape.oc,), each.dtype)
        yield from operand_specs(chain, outputs)

    def validate(self) -> None:
        self.validate_direction()
        self.validate_tensors()
        self._validate_types()
        if self.attributes.zero_points:
            raise Unsupported("ip takes no zero points; matmul does")
        for each in self.attributes.scales:
            by_output = each.argument == "wei" and (
                each.mask == "per_oc" or mask_bits(each.mask) == 1
            )
            if not (each.is_single or by_output) or each.groups or each.dtype not in FLOATS:
                raise Unsupported("ip takes float scales that are single, or wei:per_oc")
        self.product.validate()
