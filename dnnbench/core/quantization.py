"""Scales and zero points, for every driver: their grammar, and how many values each has."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.postops import mask_bits, masked_dims, parse_mask, split_fields, split_terms
from dnnbench.core.values import LARGEST_INTEGER, format_f32, parse_f32, parse_integer, parse_word

DW_PREFIX = "attr_post_op_dw_"
# An input that only a reference gets: what a backend adds after it has rounded, as ONNX does.
ADDED_AFTER_ROUNDING = "dst_added_after_rounding"
_ARGUMENTS = ("src", "dst", "wei", f"{DW_PREFIX}dst", f"{DW_PREFIX}wei")


@dataclass(frozen=True)
class Quantizer:
    """A scale or a zero point. `value` counts only if `is_single`; otherwise the fill chooses.
    `groups` say how many neighbours share a value, along the tensor's last dimensions."""

    argument: str
    mask: str
    value: float
    dtype: str
    groups: Dims = ()

    @property
    def is_single(self) -> bool:
        return mask_bits(self.mask) == 0

    def group_sizes(self, rank: int) -> Dims:
        return ((1,) * rank + self.groups)[-rank:]

    def dims(self, tensor: Dims) -> Dims:
        """Of its values."""
        sizes = zip(masked_dims(self.mask, tensor), self.group_sizes(len(tensor)), strict=True)
        return tuple(max(1, size // group) for size, group in sizes)

    def validate_groups(self, tensor: Dims) -> None:
        sizes = zip(masked_dims(self.mask, tensor), self.group_sizes(len(tensor)), strict=True)
        if len(self.groups) > len(tensor) or any(n % group and n > 1 for n, group in sizes):
            raise InputError(f"the groups of {self.argument} do not divide its dimensions {tensor}")


Quantizers = tuple[Quantizer, ...]


def _parse_scale(text: str) -> float:
    value = parse_f32(text or "1")
    if not 0 <= value < float("inf"):
        raise InputError(f"a scale must be finite and not negative, unlike {text}")
    return value


def _parse_zero_point(text: str) -> float:
    return parse_integer(text or "0", -LARGEST_INTEGER)


def _parse_quantizers(
    parse_value: Callable[[str], float],
    dtype: str,
    text: str,
    arguments: tuple[str, ...] = _ARGUMENTS,
) -> Quantizers:
    found = {}
    for term in split_terms(text):
        argument = re.sub("^src0$", "src", term.split(":")[0].lower())
        argument = parse_word("argument", argument, arguments)
        mask, *rest = split_fields(term, 4, "ARGUMENT:POLICY[:VALUE][:TYPE[:GROUPS]]")
        if not mask:
            raise InputError(f"{argument} needs a policy, as in {argument}:common:2 or wei:per_oc")
        mask = parse_mask(mask.removesuffix("*"))
        lacks_value = rest[0][:1].isalpha() and not rest[1][:1].isalpha() and not rest[2]
        value, typed, groups = ("", *rest[:2]) if lacks_value else rest
        sizes = tuple(parse_integer(size, 1) for size in groups.lower().split("x") if groups)
        # Old scripts mark run-time values with *, and give one even where the fill chooses many.
        number = parse_value(value.removesuffix("*"))
        number = parse_value("") if mask_bits(mask) else number
        found[argument] = Quantizer(argument, mask, number, parse_dtype(typed or dtype), sizes)
    return tuple(found[argument] for argument in arguments if argument in found)


def _show_quantizers(show_value: Callable[[float], str], dtype: str, all_: Quantizers) -> str:
    return "+".join(
        f"{each.argument}:{each.mask}"
        + (f":{show_value(each.value)}" if each.is_single else "")
        + (f":{each.dtype}" if each.dtype != dtype or each.groups else "")
        + (f":{'x'.join(map(str, each.groups))}" if each.groups else "")
        for each in all_
    )


SCALES = Option(
    "attr-scales",
    "",
    partial(_parse_quantizers, _parse_scale, "f32"),
    "Scales, as in src:common:0.5+wei:per_oc.",
    partial(_show_quantizers, format_f32, "f32"),
    rank=1,
    canonical=None,
    has_terms=True,
)


def scales_of(*arguments: str) -> Option:
    """--attr-scales, for a driver whose tensors have other names."""
    parse = partial(_parse_quantizers, _parse_scale, "f32", arguments=arguments)
    return replace(SCALES, parse=parse)


ZERO_POINTS = Option(
    "attr-zero-points",
    "",
    partial(_parse_quantizers, _parse_zero_point, "s32"),
    "Zero points, as in src:common:3+dst:per_dim_1.",
    partial(_show_quantizers, "{:.0f}".format, "s32"),
    rank=1,
    canonical=None,
    has_terms=True,
)
