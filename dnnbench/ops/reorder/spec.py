"""The grammar and tensors of reorder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import INTEGER_RANGES, NARROW
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem, Pair
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, MODEL_TAGS, SMALL_TAGS, Sampler

_NOT_CROSSING = "none"


def _parse_compensation(text: str) -> str:
    if text and not re.fullmatch(r"(s8s8|zp)_comp:[0-9]+(\+(s8s8|zp)_comp:[0-9]+)?", text.lower()):
        raise InputError("expected s8s8_comp:MASK, zp_comp:MASK, or both joined by +")
    return text.lower()


_TYPES = [replace(each, is_always_shown=True) for each in common.END_TYPES]
_TAGS = [replace(each, default="abx", is_always_shown=True) for each in common.END_TAGS]
_parse_crossing = partial(parse_word, "value", words=(_NOT_CROSSING, "cpu2gpu", "gpu2cpu"))
_RUNTIME_MASK = Option(
    "runtime-dim-mask", "0", parse_integer, "The dimensions that oneDNN learns in each call."
)


_MASKS = ("common:0.25", "common:3", "per_dim_0", "per_dim_1", "per_dim_01")


@dataclass(frozen=True)
class ReorderProblem(DimsProblem):
    summary = "Check and time changes of layout and type."
    details = """
    It computes (scale_src * (src - zp_src) + sum * dst) / scale_dst + zp_dst, rounded and
    saturated, between any types but f64. Scales and zero points take masks and groups, as in
    dst:per_dim_01:f32:32x1. The only post-op is sum.
    """
    example = "--stag=abx --dtag=axb --ddt=f32,u8 1x256x56x56"
    template_tokens = ("sdt", "ddt", "stag", "dtag", "flags")
    narrow_tensors = ("src", "dst")
    gives_4_bit_integers = True

    shape: Dims
    types: tuple[str, str] = option(*_TYPES)
    tags: tuple[str, str] = option(*_TAGS)
    strides: Pair = option(common.strides("SRC:DST"))
    compensation: str = option(Option("oflag", "", _parse_compensation, "", hidden=True))
    crossing: str = option(Option("cross-engine", _NOT_CROSSING, _parse_crossing, "", hidden=True))
    attributes: Attributes = attribute_options()
    runtime_mask: int = option(replace(_RUNTIME_MASK, is_layout=True))

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"flags": self.compensation}

    def own_tensors(self) -> Iterator[TensorSpec]:
        ends = zip(self.types, self.tags, self.strides, strict=True)
        return self.flow(*(TensorSpec.data("", self.shape, *each) for each in ends))

    def validate_quantizers(self) -> None:
        for name, each in self.attributes.quantizers():
            if each.argument not in self.ends:
                raise Unsupported("a reorder's scales and zero points are those of src and dst")
            if (
                name.endswith("zero_point")
                and self.tensors[each.argument].dtype not in INTEGER_RANGES
            ):
                raise Unsupported(
                    f"Invalid case: {each.argument} has a zero point, but holds floats"
                )
            each.validate_groups(self.shape)

    def validate(self) -> None:
        if self.tags[1] == ANY and not self.strides[1]:
            raise InputError("dst needs a layout: abx, axb or a blocked one, not any")
        common.refuse_tags_with_strides(self.tags, self.strides, default="abx")
        super().validate()
        if [op.name for op in self.attributes.post_ops] not in ([], ["sum"]):
            raise Unsupported("a reorder's only post-op is one sum")
        if self.attributes.post_ops and "dst_zero_point" in self.tensors:
            raise Unsupported("Invalid case: a sum with a zero point of dst")
        if self.compensation:
            raise Unsupported("--oflag appends sums in a form that is oneDNN's own")
        if self.crossing != _NOT_CROSSING:
            raise Unsupported("reorders run on the CPU alone")

    @staticmethod
    def random(sampler: Sampler) -> str:
        types = [sampler.choice(NARROW if sampler.random() < 0.12 else ALL_TYPES) for _ in range(2)]
        ends = dict(zip(("src", "dst"), sampler.pick(types, types, types[:1] * 2), strict=True))
        scales = [f"{name}:{sampler.choice(_MASKS)}" for name in ends if sampler.random() < 0.25]
        zero_points = [
            f"{name}:{sampler.pick('common:3', 'common:-1', 'per_dim_1')}"
            for name, dtype in ends.items()
            if dtype in INTEGER_RANGES and sampler.random() < 0.3
        ]
        chain = "" if zero_points else sampler.pick("", "", "", "sum:0.5")
        return (
            f"--sdt={ends['src']} --ddt={ends['dst']} --stag={sampler.choice(SMALL_TAGS)} "
            f"--dtag={sampler.choice(SMALL_TAGS)} --attr-scales={'+'.join(scales)} "
            f"--attr-zero-points={'+'.join(zero_points)} --attr-post-ops={chain} "
            f"{show_dims(sampler.small_dims())}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        source, result = (sampler.choice(MODEL_TAGS) for _ in range(2))
        dtype = sampler.pick("bf16", "u8", *["f32"] * (4 if source != result else 0))
        words = f"--stag={source} --dtag={result} --ddt={dtype}"
        words += " --attr-scales=dst:common:0.5" * (dtype == "u8")
        return f"{words} {show_dims(sampler.image_dims())}"
