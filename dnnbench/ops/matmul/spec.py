"""A matrix multiplication: its options and tensors."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE, Attributes
from dnnbench.core.descriptor import show_dims, split_pair
from dnnbench.core.dtypes import BLOCK_TYPES, BYTES, FLOATS, INTEGER_RANGES, MINIFLOATS, TYPES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import masked_dims, operand_specs
from dnnbench.core.quantization import DW_PREFIX, Quantizer
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.matmul import options as own
from dnnbench.ops.matmul.options import DENSE
from dnnbench.ops.matmul.random import line, model_sized
from dnnbench.spec import options as common
from dnnbench.spec.groups import GROUPED, Groups
from dnnbench.spec.layer import ProductProblem
from dnnbench.spec.options import NO_BIAS, refuse_tags_with_strides
from dnnbench.spec.problem import Problem, attribute_options, numbered_dims, option
from dnnbench.spec.shrinking import smaller_dims

SLOTS = ("src", "wei", "dst")
# Where each factor has K.
K_DIM = {"src": -1, "wei": -2}
# Of activations that are rounded to 8 bits.
SMALLEST_BLOCK, LARGEST_BLOCK = 32, 256
_HIGHEST_RANK = 12
_INTEGER_FACTORS = (*BYTES, "s4", "u4")
_SHORT_SRC = "wei has more dimensions than src; put 1x before those of src"
_LARGEST_ZERO_POINT = 2**15 - 256


@dataclass(frozen=True)
class MatmulProblem(ProductProblem):
    """The shape has the dimensions of src and of wei."""

    summary = "Check and time matrix multiplications."
    details = """
    A descriptor is [B...]xMxK:[B...]xKxN, of rank 2 to 12. A batch dimension of 1 is broadcast.
    The tags ba and acb are transposed. Weights with the tag any are constants, and are packed
    outside the time. With another tag they change from call to call.

    It computes sum(scale_src * (src - zp_src) * scale_wei * (wei - zp_wei)) + bias, and goes on
    as conv does. Scales and zero points are ARG:MASK[:VALUE][:TYPE[:GROUPS]], where per_oc is
    the last dimension, per_ocic the last two, and the groups 128x1 give 128 rows one value.
    Scales may be floats or e8m0. A post-op's per_oc is dimension 1 at any rank.

    Floats are conv's. Integers are u8, s8, u4 or s4, and sum exactly unless a scale varies along
    K. A float src may meet integer weights, for which oneDNN needs --attr-fpmath=strict:true. A
    4-bit integer dst is SKIPPED. With K = 0, dst may hold anything.

    Block weights are a GGUF file's bytes, with their own scales. K is a multiple of 32 for q4_0,
    q5_0, q8_0, iq4_nl and mxfp4, under which src is rounded as ggml's Q8_0, and for q4_1 and
    q5_1 (Q8_1). It is a multiple of 256 for q4_k, q5_k and q6_k (Q8_K). The rounding is timed.
    With --src-quant none our kernel holds these weights in f32, so its time says little. For
    plain weights with scales along K, q8 rounds src in blocks of one group, up to 256, as
    MatMulNBits does at accuracy_level=4.

    Under --grouped, an expert may have no rows. The bias has the mask 2. Scales and zero points
    have 5 for wei and 1 for src, or 7 and 3 if they vary along K. A binary post-op's mask is 0
    for a value per expert, 1 per row, or 3 per element.
    """
    example = "--dt=f32,bf16 --wtag=any,ba 128x768:768x3072"
    template_tokens = ("sdt", "stag", "wtag", "dtag")
    narrow_tensors = (
        *SLOTS, "bias", "src_scale", "wei_scale", "dst_scale", "src_zero_point", "wei_zero_point"
    )  # fmt: skip
    block_tensors = ("wei",)
    unit_follows_bound = True
    random = staticmethod(line)
    model_sized = staticmethod(model_sized)

    shape: tuple[Dims, Dims]
    types: tuple[str, str, str] = option(own.TYPES)
    tags: tuple[str, str, str] = option(*own.TAGS)
    encoding: str = option(own.ENCODING)
    strides: tuple[Dims, Dims, Dims] = option(common.strides("SRC:WEI:DST"))
    runtime_masks: tuple[int, int] = option(own.RUNTIME_MASKS)
    attributes: Attributes = attribute_options(*ATTRIBUTE_OPTIONS, REDUCE_RANGE)
    bias_option: str = option(own.BIAS_TYPE)
    bias_mask: int = option(own.BIAS_MASK)
    src_quant: str = option(own.SRC_QUANT)
    grouped: Groups = option(GROUPED)

    @classmethod
    def parse_shape(cls, text: str) -> tuple[tuple[Dims, Dims], str]:
        (src, wei), name = split_pair(
            text, "MxK:KxN after any batch dimensions, as in 128x768:768x64"
        )
        if not 2 <= len(src) <= _HIGHEST_RANK:
            raise InputError(f"src needs 2 to {_HIGHEST_RANK} dimensions, as in 1x768:768x64")
        if len(wei) > max(len(src), 3):
            raise InputError(_SHORT_SRC)
        return (src, wei), name

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        from dnnbench.ops.matmul.grouped.spec import GroupedProblem

        if not self.grouped.sizes and len(self.shape[1]) > len(self.shape[0]):
            raise InputError(f"{self.descriptor()}: {_SHORT_SRC}, or give --grouped")
        own_fields = {each.name: getattr(self, each.name) for each in fields(self)}
        problem = (GroupedProblem if self.grouped.sizes else MatmulProblem)(**own_fields)
        if self.bias_option == NO_BIAS:
            problem = replace(problem, bias_mask=MatmulProblem.bias_mask)
        usual = replace(problem, src_quant=own.BY_TYPE)
        return usual if usual.quantizer == self.quantizer else problem

    @property
    def has_blocks(self) -> bool:
        return self.types[1] in BLOCK_TYPES

    @property
    def quantizer(self) -> str:
        """What --src-quant comes to."""
        return self.src_quant.replace(own.BY_TYPE, "q8" if self.has_blocks else "none")

    @property
    def rounds_activations(self) -> bool:
        return self.quantizer != "none"

    @property
    def weight_group(self) -> int:
        """How many rows of wei share their scales and their zero points."""
        if self.has_blocks:
            return TYPES[self.types[1]].block[0]
        specs = (self.tensors.get(name) for name in ("wei_scale", "wei_zero_point"))
        return self.terms // math.lcm(*(spec.dims[-2] for spec in specs if spec))

    @property
    def activation_block(self) -> int:
        """How many values of src share a scale, once they are rounded."""
        is_grouped = self.has_blocks or self.weight_group < self.terms
        return math.gcd(self.weight_group, LARGEST_BLOCK) if is_grouped else SMALLEST_BLOCK

    @property
    def factor_type(self) -> str:
        return "int8" if self.rounds_activations else super().factor_type

    @property
    def has_small_products(self) -> bool:
        return self.rounds_activations and self.types[1] not in ("q8_0", "iq4_nl", *BYTES)

    @property
    def unit_of_k(self) -> int:
        """Of which K must be a multiple."""
        return self.weight_group if self.has_blocks else SMALLEST_BLOCK**self.rounds_activations

    def smaller_shapes(self) -> Iterator[tuple[Dims, Dims]]:
        unit = self.unit_of_k
        for *batch, rows, columns, units in smaller_dims((*self.dst_dims, self.terms // unit)):
            src, wei = (tuple(map(min, batch, dims)) for dims in self.shape)
            yield (*src, rows, units * unit), (*wei, units * unit, columns)

    def smaller(self) -> Iterator[Problem]:
        src, wei = self.shape
        if len(src) > 2:
            mask = self.bias_mask >> ("bias" in self.tensors)
            yield replace(self, shape=(src[1:], wei[1:]), bias_mask=mask)
        yield from super().smaller()

    def words(self, canonical: bool = False) -> list[str]:
        words, mask = super().words(canonical), f"--bia_mask={self.bias_mask}"
        has_bias = self.bias_option != NO_BIAS
        return [mask if has_bias and word.startswith("--bia_mask") else word for word in words]

    def show_shape(self, canonical: bool) -> str:
        return show_dims(*self.shape)

    def named_dims(self) -> dict[str, int]:
        *batch, rows, columns = self.dst_dims
        return {"batch": math.prod(batch), "m": rows, "n": columns, "k": self.terms}

    def descriptor_with(self, name: str, size: int) -> str:
        (*src_batch, _, _), (*wei_batch, _, _) = self.shape
        if name == "batch":
            src_batch = wei_batch = [size]
        m, n, k = ((self.named_dims() | {name: size})[each] for each in "mnk")
        return show_dims((*src_batch, m, k), (*wei_batch, k, n))

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        return (*numbered_dims(len(self.dst_dims) - 2), "row", "column")

    @property
    def dst_dims(self) -> Dims:
        src, wei = self.shape
        batch = (a * b and max(a, b) for a, b in zip(src[:-2], wei[:-2], strict=True))
        return (*batch, src[-2], wei[-1])

    @property
    def terms(self) -> int:
        return self.shape[0][-1]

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
        last = 1 << len(self.shape[0]) - 1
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
        is_whole = self.factor_type == "int8" and not self.rounds_activations
        return "s32" if is_whole and not is_scaled_inside else "f32"

    def declare_tensors(self) -> Iterator[TensorSpec]:
        chain = self.attributes.post_ops
        dims = dict(zip(SLOTS, (*self.shape, self.dst_dims), strict=True))
        src, wei, dst = self.product_tensors(*dims.values())
        if self.has_blocks:
            (*batch, terms, columns), (values, size) = wei.dims, TYPES[wei.dtype].block
            wei = TensorSpec("wei", (*batch, columns, terms // values * size), wei.dtype)
        yield from (src, wei, dst)
        if self.bias_option != NO_BIAS:
            yield TensorSpec(
                "bias", masked_dims(str(self.bias_mask), dims["dst"]), self.bias_option
            )
        for name, each in self.quantizers.items():
            yield TensorSpec(name, each.dims(dims.get(each.argument, (1,))), each.dtype)
        yield from operand_specs(chain, dims["dst"])

    def _validate_shape(self) -> None:
        src, wei = self.shape
        if src[-1] != wei[-2]:
            raise InputError(f"src has {src[-1]} columns, but wei has {wei[-2]} rows")
        if any(a != b and 1 not in (a, b) for a, b in zip(src[:-2], wei[:-2], strict=True)):
            raise InputError("each batch dimension must be the same in src and wei, or 1 in either")

    def validate(self) -> None:
        self._validate_shape()
        refuse_tags_with_strides(self.tags, self.strides)
        if self.encoding != DENSE:
            raise Unsupported("sparse tensors (--encoding) are not implemented")
        self.validate_tensors()
        self._validate_types()
        if self.has_blocks or self.rounds_activations:
            self._validate_blocks()
        self._validate_runtime_masks()
        self.validate_post_ops(self.types[2])
        for name, each in self.quantizers.items():
            self._validate_quantizer(name, each)

    def _validate_types(self) -> None:
        src, wei, _ = self.types
        floats = (*FLOATS, *MINIFLOATS)
        has_bits = any(spec.dtype == "bin" for spec in self.tensors.values())
        allowed = (*_INTEGER_FACTORS, *(*floats, *BLOCK_TYPES) * (src in floats))
        if has_bits or src not in (*floats, *_INTEGER_FACTORS) or wei not in allowed:
            raise Unsupported(f"matmul is not implemented for {':'.join(self.types)}")

    def _validate_blocks(self) -> None:
        (src, wei, _), specs = self.types, self.tensors
        if src not in FLOATS or wei not in (*BLOCK_TYPES, *_INTEGER_FACTORS):
            raise Unsupported(f"{src}:{wei} has no floats to round under integer or block weights")
        if self.has_blocks and self.terms % self.weight_group:
            raise InputError(f"{wei} has blocks of {self.weight_group}, which must divide K")
        if self.weight_group % SMALLEST_BLOCK:
            raise Unsupported(f"--src-quant needs K and its groups in whole {SMALLEST_BLOCK}s")
        if not self.has_constant_weights:
            raise Unsupported("these weights are constant, and laid out already; leave --wtag out")
        refused = ("src_scale", *("wei_scale", "wei_zero_point") * self.has_blocks)
        if given := [name for name in refused if name in specs]:
            raise Unsupported(f"blocks bring their own scales, so there is no {given[0]}")

    def _validate_runtime_masks(self) -> None:
        """The reasons start as benchdnn's do."""
        rank = len(self.dst_dims)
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
