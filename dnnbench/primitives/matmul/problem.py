"""A matrix multiplication: its tensors, and whether it has a meaning."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_pair
from dnnbench.core.dtypes import BYTES, FLOATS, INTEGER_RANGES, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.postops import masked_dims, operand_specs
from dnnbench.core.quantization import DW_PREFIX, Quantizer
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.primitives.base import ProductProblem, numbered_nouns
from dnnbench.primitives.matmul.options import AS_PRINTED, DENSE
from dnnbench.primitives.options import NO_BIAS, refuse_tags_with_strides

SLOTS = ("src", "wei", "dst")
# Where each factor has K.
K_DIM = {"src": -1, "wei": -2}
_INTEGER_FACTORS = (*BYTES, "s4", "u4")
_LARGEST_ZERO_POINT = 2**15 - 256


@dataclass(frozen=True)
class MatmulProblem(ProductProblem):
    """`dims` are those of src and wei. `types`, `tags` and `strides` are for these and dst."""

    driver: ClassVar[str] = "matmul"
    options: ClassVar[tuple[Option, ...]] = AS_PRINTED
    narrow_tensors = (
        *SLOTS, "bias", "src_scale", "wei_scale", "dst_scale", "src_zero_point", "wei_zero_point"
    )  # fmt: skip
    unit_follows_bound = True

    dims: tuple[Dims, Dims]
    types: tuple[str, str, str] = ("f32", "f32", "f32")
    tags: tuple[str, str, str] = (ANY, ANY, ANY)
    strides: tuple[Dims, Dims, Dims] = ((), (), ())
    bias_option: str = NO_BIAS
    bias_mask: int = 2
    runtime_masks: tuple[int, int] = (0, 0)
    encoding: str = DENSE
    attributes: Attributes = field(default_factory=Attributes)
    direction: str = "FWD_I"

    def values(self) -> dict[str, Any]:
        return {
            "dt": self.types,
            **dict(zip(("stag", "wtag", "dtag"), self.tags, strict=True)),
            "encoding": self.encoding,
            "strides": self.strides,
            "runtime_dims_masks": self.runtime_masks,
            "bia-dt": self.bias_option,
            "bia_mask": self.bias_mask,
            **self.attributes.values(),
        }

    def words(self, canonical: bool = False) -> list[str]:
        words, mask = super().words(canonical), f"--bia_mask={self.bias_mask}"
        has_bias = self.bias_option != NO_BIAS
        return [mask if has_bias and word.startswith("--bia_mask") else word for word in words]

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return show_pair(self.dims, name)

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"sdt": ":".join(self.types), "DESC": self.descriptor()}

    def named_dims(self) -> dict[str, int]:
        *batch, rows, columns = self.dst_dims
        return {"batch": math.prod(batch), "m": rows, "n": columns, "k": self.terms}

    def descriptor_with(self, name: str, size: int) -> str:
        (*src_batch, _, _), (*wei_batch, _, _) = self.dims
        if name == "batch":
            src_batch = wei_batch = [size]
        m, n, k = ((self.named_dims() | {name: size})[each] for each in "mnk")
        return ":".join(
            "x".join(map(str, each)) for each in ((*src_batch, m, k), (*wei_batch, k, n))
        )

    def nouns(self, tensor: str) -> tuple[str, ...]:
        return (*numbered_nouns(len(self.dst_dims) - 2), "row", "column")

    @property
    def meaning(self) -> "MatmulProblem":
        tags = (ANY, ANY if self.has_constant_weights else "abx", ANY)
        return replace(self, tags=tags, strides=((), (), ()), runtime_masks=(0, 0))

    @property
    def has_constant_weights(self) -> bool:
        """Weights in a given layout are an activation, as attention's keys are."""
        return self.tensors["wei"].is_any

    @property
    def activations(self) -> tuple[str, ...]:
        return (*super().activations, *["wei"] * (not self.has_constant_weights))

    @property
    def dst_dims(self) -> Dims:
        src, wei = self.dims
        batch = (a * b and max(a, b) for a, b in zip(src[:-2], wei[:-2], strict=True))
        return (*batch, src[-2], wei[-1])

    @property
    def terms(self) -> int:
        return self.dims[0][-1]

    @property
    def ops(self) -> int:
        return 2 * self.terms * math.prod(self.dst_dims)

    @property
    def unit(self) -> str:
        return "GOPS" if self.factor_type == "int8" else "GFLOPS"

    @cached_property
    def quantizers(self) -> Mapping[str, Quantizer]:
        """By the names of their tensors, with masks in bits. Policies count from the last
        dimension."""
        last = 1 << len(self.dims[0]) - 1
        masks = {"per_oc": str(last), "per_ocic": str(last | last >> 1)}
        pairs = self.attributes.quantizers()
        return {name: replace(each, mask=masks.get(each.mask, each.mask)) for name, each in pairs}

    def varies_with_k(self, name: str) -> bool:
        """Of a scale or a zero point of a factor, which may be absent."""
        return name in self.tensors and self.tensors[name].dims[K_DIM[name[:3]]] > 1

    @property
    def sum_type(self) -> str:
        """Integers are summed exactly, unless a scale changes along the sum."""
        is_scaled_inside = any(map(self.varies_with_k, ("src_scale", "wei_scale")))
        return "s32" if self.factor_type == "int8" and not is_scaled_inside else "f32"

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        return {spec.name: spec for spec in self._tensors()}

    def _tensors(self) -> Iterator[TensorSpec]:
        chain = self.attributes.post_ops
        dims = dict(zip(SLOTS, (*self.dims, self.dst_dims), strict=True))
        sums = any(op.name == "sum" for op in chain)
        for name, dtype, tag, strides in zip(
            SLOTS, self.types, self.tags, self.strides, strict=True
        ):
            role: Role = "input" if name != "dst" else "updated" if sums else "output"
            yield TensorSpec(name, dims[name], dtype, role, tag, strides)
        if self.bias_option != NO_BIAS:
            yield TensorSpec(
                "bias", masked_dims(str(self.bias_mask), dims["dst"]), self.bias_option
            )
        for name, each in self.quantizers.items():
            yield TensorSpec(name, each.dims(dims.get(each.argument, (1,))), each.dtype)
        yield from operand_specs(chain, dims["dst"])

    def validate(self) -> None:
        src, wei = self.dims
        if src[-1] != wei[-2]:
            raise InputError(f"src has {src[-1]} columns, but wei has {wei[-2]} rows")
        if any(a != b and 1 not in (a, b) for a, b in zip(src[:-2], wei[:-2], strict=True)):
            raise InputError("each batch dimension must be the same in src and wei, or 1 in either")
        refuse_tags_with_strides(self.tags, self.strides)
        if self.encoding != DENSE:
            raise Unsupported("sparse tensors (--encoding) are not implemented")
        self.validate_tensors()
        self._validate_types()
        self._validate_runtime_masks()
        self.validate_post_ops(self.types[2])
        for name, each in self.quantizers.items():
            self._validate_quantizer(name, each)

    def _validate_types(self) -> None:
        src, wei, _ = self.types
        floats = (*FLOATS, *MINIFLOATS)
        has_bits = any(spec.dtype == "bin" for spec in self.tensors.values())
        allowed = (*_INTEGER_FACTORS, *floats * (src in floats))
        if has_bits or src not in (*floats, *_INTEGER_FACTORS) or wei not in allowed:
            raise Unsupported(f"matmul is not implemented for {':'.join(self.types)}")

    def _validate_runtime_masks(self) -> None:
        """The reasons start as benchdnn's do."""
        rank = len(self.dims[0])
        src, wei = ([bool(mask >> dim & 1) for dim in range(rank)] for mask in self.runtime_masks)
        if src[-1] != wei[-2] or src[:-2] != wei[:-2]:
            raise Unsupported("Invalid case: K or a batch dimension is run-time in only one factor")
        for name, flags in zip(SLOTS, (src, wei, [*src[:-1], wei[-1]]), strict=True):
            if any(flags) and self.tensors[name].is_any:
                raise Unsupported(f"Invalid case: {name} has run-time dimensions, and needs a tag")

    def _validate_quantizer(self, name: str, each: Quantizer) -> None:
        if each.argument.startswith(DW_PREFIX):
            raise InputError(f"{name} needs a convolution with a dw post-op")
        if each.mask in ("mx", "dynamic_fp"):
            raise Unsupported(f"scales that the kernel computes ({each.mask}) are not implemented")
        tensor = self.tensors[each.argument]
        each.validate_groups(tensor.dims)
        if each.argument == "dst" and max(self.tensors[name].dims[:-1]) > 1:
            raise Unsupported(f"{name} is implemented as one value, or one for each column")
        if name.endswith("scale"):
            if each.dtype not in (*FLOATS, "f8_e5m2", "f8_e4m3", "e8m0"):
                raise Unsupported(f"a scale of type {each.dtype} is not implemented")
            return
        if each.dtype not in INTEGER_RANGES:
            raise Unsupported(f"a zero point of type {each.dtype} is not implemented")
        low, high = INTEGER_RANGES[each.dtype]
        if not low <= each.value <= high:
            raise InputError(f"{name} is {each.value}, and {each.dtype} holds {low} to {high}")
        if each.argument != "dst" and tensor.dtype not in INTEGER_RANGES:
            raise Unsupported(f"{name} needs integer data")
        if each.argument != "dst" and abs(each.value) > _LARGEST_ZERO_POINT:
            raise Unsupported(f"{each.argument} less its zero point must fit 16 bits")
