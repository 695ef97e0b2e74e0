"""A convolution problem: its options and tensors."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

from dnnbench.core.attributes import (
    ATTRIBUTE_OPTIONS,
    OUTPUT_SCALE,
    REDUCE_RANGE,
    Attributes,
    modernised,
)
from dnnbench.core.dtypes import BYTES, FLOATS, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import mask_bits, operand_specs, parse_chain
from dnnbench.core.quantization import DW_PREFIX, SCALES, Quantizer
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.ops.conv import model_sized
from dnnbench.ops.conv.random import line
from dnnbench.ops.conv.winograd import WinogradTile, tile_option
from dnnbench.spec import options as common
from dnnbench.spec.layer import LayerProblem
from dnnbench.spec.options import refuse_tags_with_strides
from dnnbench.spec.problem import Problem, attribute_options, option
from dnnbench.spec.shrinking import smaller_windows
from dnnbench.spec.window import KEYS, Axis, ConvShape, parse_shape

_LARGEST_WEIGHT_ZERO_POINT = 2**15 - 129


_ALGORITHM = common.algorithm("direct", ("direct", "wino", "auto"), "convolution_")


@dataclass(frozen=True)
class ConvProblem(LayerProblem):
    summary = "Check and time convolutions."
    details = """
    A descriptor is keys with numbers, in any order: g groups [1], mb [2], and the channels ic
    and oc of all groups. Along an axis X, which is d, h or w, it has the sizes iX, kX and oX
    [derived], the stride sX [1], the left padding pX [0, or from oX] and the dilation dX [0 is
    dense]. Only w gives 1D, only h a square, and only d a cube.

    It computes v = sum((src - zp_src) * (wei - zp_wei)) * scale_src * scale_wei + bias, then the
    post-ops, and then v / scale_dst + zp_dst, rounded to even and saturated. FWD_B and BWD_WB
    have a bias. Going backward there are no scales, zero points or post-ops. Scales are
    ARG:common:VALUE or wei:per_oc, and zero points ARG:common:VALUE, src:per_dim_1 or
    dst:per_dim_1.

    Floats are any mix of f32, bf16, f16, f8_e5m2, f8_e4m3 and f4_e2m1, summed in f32. On
    overflow e5m2 gives infinity, e4m3 NaN, and e2m1 its largest value. Integers are u8, s8 or
    s16 by s8 or s16, forward and backward data, and sum exactly modulo 2^32. With BWD_D the
    input is the last type.

    Our kernels work directly on axb and on blocked tags, and in f32 on abx for most 1x1 and
    depthwise layers. For others, impl ends in +reorder. The tag any is axb, or blocked for
    narrow groups, depthwise layers, very short sums and the weights' gradient.

    --alg wino demands Winograd's algorithm, and auto takes it where it should be faster.
    --wino-tile is OUTPUTS[:TAPS], each HEIGHTxWIDTH or a width alone, with 3 taps by default.
    Along an axis both are at least 2 and add up to 5, 7 or 9, or both are 1. Winograd takes no
    groups, no dw post-op, no stride in backward data, and only filters longer than the stride.
    In integers it is exact, and takes only 8 bits, 2 or 4 outputs of 3 taps, up to 16,448
    products and no zero point of the weights. Without --wino-tile their filter must be longer
    than twice its stride.
    """
    example = "--dt=f32,u8:s8:u8 mb1ic64ih56oc256kh1"
    keys = KEYS
    template_tokens: ClassVar[tuple[str, ...]] = ("dir", "sdt", "stag", "wtag", "dtag", "alg")
    usual_tag = "axb"
    weights_may_change = False
    random = staticmethod(line)
    model_sized = staticmethod(model_sized.line)

    shape: ConvShape
    direction: str = option(common.ANY_DIRECTION)
    types: tuple[str, str, str] = option(common.THREE_TYPES)
    bias_option: str = option(common.BIAS_TYPE)
    tags: tuple[str, str, str] = option(*common.THREE_TAGS)
    strides: tuple[Dims, Dims, Dims] = option(common.strides("SRC:WEI:DST"))
    algorithm: str = option(_ALGORITHM)
    wino_tile: WinogradTile | None = option(tile_option(_ALGORITHM))
    attributes: Attributes = attribute_options(OUTPUT_SCALE, *ATTRIBUTE_OPTIONS, REDUCE_RANGE)
    minibatch: int = option(common.MINIBATCH)

    @classmethod
    def parse_shape(cls, text: str) -> tuple[ConvShape, str]:
        return parse_shape(text)

    def show_shape(self, canonical: bool) -> str:
        return self.shape.descriptor(canonical)

    def smaller_shapes(self) -> Iterator[ConvShape]:
        return smaller_windows(self.shape)

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        """The old --attr-oscale multiplies the bias too, which today only a post-op does."""
        problem, attributes = super().normalized(values), self.attributes
        if OUTPUT_SCALE.name not in values or not (text := modernised(values)[OUTPUT_SCALE.name]):
            return problem
        (scale,) = SCALES.parse(text)
        if not (self.bias_type or self.is_float or attributes.scales):
            return problem.but(attributes=replace(attributes, scales=(scale,)))
        first = parse_chain(f"linear:{scale.value:g}" if scale.is_single else "mul:f32:per_oc")
        return problem.but(attributes=replace(attributes, post_ops=first + attributes.post_ops))

    def template_sizes(self) -> Iterable[object]:
        shape = self.shape
        sizes = list(zip(*(axis.values() for axis in shape.named_axes().values()), strict=True))
        return shape.groups, shape.mb, shape.ic, *sizes[0], shape.oc, *chain(*sizes[1:])

    def parameters(self) -> dict[str, Any]:
        return self.shape.named_axes() | {"groups": self.shape.groups, "pad_value": self.padding}

    @property
    def padding(self) -> int:
        """The value outside the input."""
        return 0

    @property
    def terms(self) -> int:
        shape = self.shape
        if self.result == "diff_wei":
            return math.prod(shape.dst_dims) // shape.oc
        return shape.taps * (shape.group_ic if self.is_forward else shape.group_oc)

    @cached_property
    def ops(self) -> int:
        return self.shape.ops

    @property
    def ops_are_effective(self) -> bool:
        return self.algorithm == "wino"

    @property
    def may_transform_weights(self) -> bool:
        return self.algorithm != "direct"

    @property
    def multiplies_bytes(self) -> bool:
        types = {self.tensors[name].dtype for name in self.factors}
        return types <= set(BYTES) and "wei_zero_point" not in self.tensors

    @cached_property
    def fusion(self) -> "Fusion | None":
        kinds = [op.name for op in self.attributes.post_ops]
        return Fusion.of(self, kinds.index("dw")) if "dw" in kinds and self.is_forward else None

    def declare_tensors(self) -> Iterator[TensorSpec]:
        return self.fusion.tensors() if self.fusion else self._own_tensors()

    def _own_tensors(self) -> Iterator[TensorSpec]:
        shape, attributes = self.shape, self.attributes
        dims = dict(zip(self.slots, (shape.src_dims, shape.wei_dims, shape.dst_dims), strict=True))
        src, wei, dst = self.product_tensors(*dims.values())
        yield from (src, replace(wei, dump_dims=(shape.oc, shape.group_ic, *shape.kernel)), dst)
        yield from self.bias_tensor(dims["dst"][1])
        for name, each in attributes.quantizers():
            channels = dims["src" if each.argument == "src" else "dst"][1]
            yield TensorSpec(name, (1 if each.is_single else channels,), each.dtype)
        yield from operand_specs(attributes.post_ops, dims["dst"])

    def validate(self) -> None:
        self._validate_shape()
        refuse_tags_with_strides(self.tags, self.strides)
        self.validate_direction()
        if self.fusion:
            self.fusion.validate()
            return
        self.validate_tensors()
        self._validate_types()
        self.validate_post_ops(self.types[2])
        for quantizer in self.attributes.scales:
            self._validate_quantizer("scale", quantizer, per_channel=("wei",))
        for quantizer in self.attributes.zero_points:
            self._validate_quantizer("zero point", quantizer, per_channel=("src", "dst"))

    def _validate_shape(self) -> None:
        self.shape.validate()

    def _validate_quantizer(self, kind: str, each: Quantizer, per_channel: tuple[str, ...]) -> None:
        if each.argument.startswith(DW_PREFIX):
            raise InputError(f"a {kind} for {each.argument} needs a dw post-op")
        if self.is_float and (kind != "scale" or set(self.types).isdisjoint(MINIFLOATS)):
            raise Unsupported(f"a {kind} needs integer data{', fp8 or fp4' * (kind == 'scale')}")
        fits = self.types[1] == "s8" and abs(each.value) <= _LARGEST_WEIGHT_ZERO_POINT
        if kind == "zero point" and each.argument == "wei" and not fits:
            raise Unsupported("the weights less their zero point must fit 16 bits")
        output_channels = 3 if self.shape.has_groups else 1
        channels = output_channels if each.argument == "wei" else 2
        by_channel = each.mask == "per_oc" or mask_bits(each.mask) == channels
        if not each.is_single and not (by_channel and each.argument in per_channel):
            raise Unsupported(f"the {kind} {each.argument}:{each.mask} is not implemented")
        if each.groups:
            raise Unsupported(f"convolution takes no groups in a {kind}")
        if (each.dtype in FLOATS) != (kind == "scale"):
            raise Unsupported(f"a {kind} of type {each.dtype} is not implemented")


@dataclass(frozen=True)
class Fusion:
    """A convolution with a dw post-op, as two problems. The first one's dst is the second's src.

    `names` gives, for each other tensor of the second, its name in the whole problem.
    """

    first: ConvProblem
    second: ConvProblem
    names: Mapping[str, str]

    @staticmethod
    def of(whole: ConvProblem, position: int) -> "Fusion":
        attributes, shape = whole.attributes, whole.shape
        dw = attributes.post_ops[position]
        kernel, stride, padding = dw.window
        own = tuple(s for s in attributes.scales if not s.argument.startswith(DW_PREFIX))
        handed_on = [replace(s, argument="src") for s in own if s.argument == "dst"]
        handed_on += [
            replace(s, argument=s.argument.removeprefix(DW_PREFIX))
            for s in attributes.scales
            if s not in own
        ]
        first = replace(
            whole,
            tags=(*whole.tags[:2], ANY),
            strides=(*whole.strides[:2], ()),
            attributes=replace(attributes, scales=own, post_ops=attributes.post_ops[:position]),
        )
        axes = tuple(
            Axis(axis.output, ceil_div(axis.output, stride), kernel, stride, padding)
            for axis in shape.axes
        )
        later = attributes.post_ops[position + 1 :]
        second = ConvProblem(
            shape=ConvShape(shape.mb, shape.oc, shape.oc, axes, shape.oc, has_groups=True),
            direction=whole.direction,
            types=(whole.types[2], "s8" if whole.types[1] == "bin" else whole.types[1], dw.dtype),
            bias_option=whole.bias_option,
            tags=(ANY, ANY, whole.tags[2]),
            strides=((), (), whole.strides[2]),
            attributes=Attributes(tuple(handed_on), (), later, attributes.hints),
        )
        if whole.types[2] in FLOATS and not whole.is_float:
            second = replace(second, types=(whole.types[2], "f32", dw.dtype))
        names = {spec.name: f"dw_{spec.name}" for spec in second._own_tensors()}
        names |= {
            own: name for own, name in (("dst", "dst"), ("src_scale", "dst_scale")) if own in names
        }
        del names["src"]
        return Fusion(first, second, names)

    def tensors(self) -> Iterator[TensorSpec]:
        yield from (spec for spec in self.first._own_tensors() if spec.name != "dst")
        for spec in self.second._own_tensors():
            if spec.name not in ("src", "src_scale"):
                yield replace(spec, name=self.names[spec.name])

    def validate(self) -> None:
        if self.second.fusion:
            raise Unsupported("a chain can have only one dw")
        if len(self.first.shape.axes) != 2:
            raise Unsupported("dw is implemented for two dimensions")
        if not {*self.first.types, self.second.types[2]}.isdisjoint(MINIFLOATS):
            raise Unsupported("dw is not implemented for fp8 and fp4")
        if self.first.tensors["dst"].role == "state":
            raise InputError("a sum before dw has no tensor to add; put it after")
        if self.second.shape.axes[0].right_padding <= -self.second.shape.axes[0].stride:
            raise InputError("the padding of dw is too large for its kernel")
        self.first.validate()
        self.second.validate()
