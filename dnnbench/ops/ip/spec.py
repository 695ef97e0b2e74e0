"""An inner product, and the matrix multiplication that computes it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE, Attributes
from dnnbench.core.descriptor import (
    parse_sizes,
    show_minibatch,
    show_spatial,
    spatial_sizes,
    split_descriptor,
)
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import mask_bits, operand_specs
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.matmul.random import model_width
from dnnbench.ops.matmul.spec import SLOTS, MatmulProblem
from dnnbench.spec import options as common
from dnnbench.spec.layer import LayerProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import CHANNELS, SCALES, TAGS, Sampler
from dnnbench.spec.shrinking import smaller_dims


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


_FLOAT_TYPES = ("f32", "f32", "f32", "bf16", "f16", "bf16:f32:bf16", "f32:bf16:bf16", "f8_e4m3")


@dataclass(frozen=True)
class IpProblem(LayerProblem):
    summary = "Check and time inner products (fully connected layers)."
    details = """
    A descriptor has mb [2], ic and oc, and optionally id, ih and iw, which are flattened with
    ic. Types and attributes are conv's, without zero points and s16. Only weights with the tag
    any are constants.
    """
    example = "--dir=FWD_B,BWD_D,BWD_WB mb32ic2048oc1000"
    keys = ("mb", "ic", "oc", "id", "ih", "iw")
    template_tokens = ("dir", "sdt", "stag", "wtag", "dtag")
    unit_follows_bound = True

    shape: IpShape
    direction: str = option(common.ANY_DIRECTION)
    types: tuple[str, str, str] = option(common.THREE_TYPES)
    bias_option: str = option(common.BIAS_TYPE)
    tags: tuple[str, str, str] = option(*common.THREE_TAGS)
    attributes: Attributes = attribute_options(
        *ATTRIBUTE_OPTIONS, REDUCE_RANGE, skips="zero-points"
    )
    minibatch: int = option(common.MINIBATCH)

    @classmethod
    def parse_shape(cls, text: str) -> tuple[IpShape, str]:
        fields, name = split_descriptor(text, cls.keys)
        sizes = parse_sizes(fields, ("ic", "oc"), "mb32ic2048oc1000")
        return IpShape(sizes["mb"], sizes["oc"], sizes["ic"], spatial_sizes(sizes)), name

    def show_shape(self, canonical: bool) -> str:
        shape = self.shape
        inputs = f"ic{shape.ic}{show_spatial(shape.spatial, canonical)}"
        return f"{show_minibatch(shape.mb, canonical)}{inputs}oc{shape.oc}"

    def smaller_shapes(self) -> Iterator[IpShape]:
        shape = self.shape
        if shape.spatial:
            yield replace(shape, spatial=shape.spatial[1:])
        for mb, oc, ic, *spatial in smaller_dims((shape.mb, shape.oc, shape.ic, *shape.spatial)):
            yield IpShape(mb, oc, ic, tuple(spatial))

    def template_sizes(self) -> Iterable[object]:
        shape = self.shape
        return shape.mb, shape.oc, shape.ic, *(1, 1, 1, *shape.spatial)[-3:]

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

    def declare_tensors(self) -> Iterator[TensorSpec]:
        shape, chain = self.shape, self.attributes.post_ops
        inputs, outputs = (shape.ic, *shape.spatial), (shape.mb, shape.oc)
        yield from self.product_tensors((shape.mb, *inputs), (shape.oc, *inputs), outputs)
        yield from self.bias_tensor(shape.oc)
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

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction = sampler.pick(
            "FWD_B", "FWD_I", "FWD_D --bia-dt=bf16", "BWD_D", "BWD_W", "BWD_WB"
        )
        words = [f"--dir={direction} --dt={sampler.choice(_FLOAT_TYPES)}"]
        if direction.startswith("FWD"):
            words.append(f"--attr-post-ops={sampler.chain()}")
            if sampler.random() < 0.5:
                output = sampler.pick("u8", "s8", "s32", "f32", "bf16", "f16")
                words[0] = f"--dir={direction} --dt={sampler.pick('u8', 's8')}:s8:{output}"
                words.append(f"--attr-scales={sampler.choice(SCALES)}")
        words += (f"--{letter}tag={sampler.pick('any', sampler.choice(TAGS))}" for letter in "swd")
        axes = sampler.pick("", "", "w", "hw", "dhw")
        spatial = "".join(f"i{axis}{sampler.randint(1, 4)}" for axis in axes)
        inputs, outputs = sampler.choice(CHANNELS), sampler.choice(CHANNELS)
        return " ".join([*words, f"mb{sampler.size(70)}ic{inputs}{spatial}oc{outputs}"])

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        direction = sampler.pick("FWD_B", "FWD_B", "BWD_D", "BWD_WB")
        mb, inputs, outputs = sampler.size(512), model_width(sampler), model_width(sampler)
        return f"--dir={direction} mb{mb}ic{inputs}oc{outputs}"
