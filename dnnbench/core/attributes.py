"""benchdnn's --attr options: scales, zero points, post-ops and hints."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dnnbench.core.dtypes import FPMATH_MODES
from dnnbench.core.errors import InputError, unknown
from dnnbench.core.options import Option
from dnnbench.core.postops import Chain, join_fields, parse_chain, show_chain, split_fields
from dnnbench.core.quantization import SCALES, ZERO_POINTS, Quantizer, Quantizers
from dnnbench.core.values import format_f32, parse_boolean, parse_f32, parse_integer, parse_word


def _parse_fpmath(text: str) -> str:
    mode, _, to_integers = text.partition(":")
    mode = parse_word("fpmath mode", mode, FPMATH_MODES)
    return mode + (":true" if to_integers and parse_boolean(to_integers) else "")


def _parse_opaque(text: str) -> str:
    if not re.fullmatch(r"[\w:.+-]*", text, re.ASCII):
        raise InputError("only letters, digits and _ : . + - may stand here")
    return text.lower()


def _parse_dropout(text: str) -> str:
    if not text:
        return ""
    chance, seed, tag, offset, on_host = split_fields(
        f":{text}", 5, "P[:SEED[:TAG[:OFFSET[:HOST]]]]"
    )
    if not 0 <= parse_f32(chance) <= 1:
        raise InputError(f"the probability {chance} is not from 0 to 1")
    numbers = [str(parse_integer(each or "0", 0, 2**63 - 1)) for each in (seed, offset)]
    mask_tag, is_on_host = _parse_opaque(tag or "any"), int(parse_boolean(on_host or "0"))
    shown = (format_f32(parse_f32(chance)), numbers[0], mask_tag, numbers[1], str(is_on_host))
    return join_fields(list(zip(shown, ("", "0", "any", "0", "0"), strict=True))) * bool(
        parse_f32(chance)
    )


def _parse_context(text: str) -> str:
    return "auto" if set(text.lower().split(":")) == {"auto"} else _parse_opaque(text)


def _hint(name: str, default: str, parse: Callable[[str], str], rank: int = 1) -> Option:
    canonical = "auto:auto:auto" if name.startswith("ctx") else None
    text = "Accepted as in benchdnn."
    return Option(
        name, default, parse, text, hidden=True, rank=rank, canonical=canonical, takes_empty=True
    )


def _parse_switch(text: str) -> str:
    return str(parse_boolean(text)).lower()


def _word(*words: str) -> Callable[[str], str]:
    return lambda text: parse_word("value", text, words)


POST_OPS = Option(
    "attr-post-ops", "", parse_chain, "A chain, as in sum+relu.", show_chain, rank=1,
    canonical=None, has_terms=True,
)  # fmt: skip


def _parse_old_attributes(text: str) -> tuple[tuple[str, Any], ...]:
    """oneDNN 1.x's `oscale=common:2;post_ops='sum;relu';`, as values of the options of today."""
    values: dict[str, Any] = {}
    for part in re.findall(r"(?:'[^']*'|[^;])+", text.strip('"')):
        name, _, value = (each.strip(" '").lower() for each in part.partition("="))
        if name == "oscale":
            values[OUTPUT_SCALE.name] = OUTPUT_SCALE.parse(value)
        elif name == "post_ops":
            values[POST_OPS.name] = parse_chain(
                re.sub(r"\bgelu\b", "gelu_tanh", value), scales=True
            )
        elif name == "scales":
            values[SCALES.name] = SCALES.parse(re.sub(r"_(?=src|wei|dst)", "+", value))
        elif name == "zero_points":
            terms = re.sub(
                r"_(?=src|wei|dst)", "+", re.sub(r"(src|wei|dst):(?=[-0-9])", r"\1:common:", value)
            )
            values[ZERO_POINTS.name] = ZERO_POINTS.parse(terms)
        elif name != "irmode":
            raise unknown("attribute", name, ("oscale", "post_ops", "scales", "zero_points"))
        elif value != "nearest":
            raise InputError("results are rounded to the nearest, so irmode can only be nearest")
    return tuple(values.items())


def _parse_output_scale(text: str) -> str:
    """As the weights' scale that it would be without a bias."""
    if text.lower().partition(":")[0] in ("", "none"):
        return ""
    (scale,) = SCALES.parse(f"wei:{text}")
    if scale.mask not in ("common", "per_oc"):
        raise InputError("the output scale is none, common:S or per_oc:S")
    return SCALES.show((scale,))


def _show_old_attributes(values: tuple[tuple[str, Any], ...]) -> str:
    shows = {each.name: each.show for each in (OUTPUT_SCALE, SCALES, ZERO_POINTS, POST_OPS)}
    return ";".join(shows[name](value) for name, value in values)


OUTPUT_SCALE = Option(
    "attr-oscale", "", _parse_output_scale, "The old output scale.", hidden=True, canonical=None
)
OLD_ATTRIBUTES = Option(
    "attr", "", _parse_old_attributes, "The attributes in oneDNN 1.x's spelling.",
    _show_old_attributes, hidden=True, canonical=None,
)  # fmt: skip
# These ask for behaviour that no backend here has.
_DEMANDS = ("attr-precomputed-reductions", "attr-dropout", "attr-rounding-mode")
ATTRIBUTE_OPTIONS = (
    OLD_ATTRIBUTES,
    SCALES,
    ZERO_POINTS,
    _hint("attr-precomputed-reductions", "", _parse_opaque),
    POST_OPS,
    _hint("attr-scratchpad", "library", _word("library", "user")),
    _hint("attr-fpmath", "strict", _parse_fpmath),
    _hint("attr-acc-mode", "strict", _word("strict", "relaxed", "any", "f32", "s32", "f16")),
    _hint("attr-deterministic", "false", _parse_switch, 3),
    _hint("attr-dropout", "", _parse_dropout, 3),
    _hint("attr-rounding-mode", "", _parse_opaque, 2),
    _hint("ctx-init", "auto", _parse_context, 4),
    _hint("ctx-exe", "auto", _parse_context, 4),
)
REDUCED_WEIGHTS = (-64, 63)
REDUCE_RANGE = Option(
    "reduce-range", "false", _parse_switch,
    "Promises 8-bit weights within {}..{}, which is faster without VNNI.".format(*REDUCED_WEIGHTS),
    rank=2, canonical=None, takes_empty=True, is_flag=True,
)  # fmt: skip


def modernised(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """With what --attr says in place of the options that it stands for."""
    return (
        {**values, **dict(values[OLD_ATTRIBUTES.name])}
        if values.get(OLD_ATTRIBUTES.name)
        else values
    )


@dataclass(frozen=True)
class Attributes:
    """`hints` are the other attribute options that differ from their defaults."""

    scales: Quantizers = ()
    zero_points: Quantizers = ()
    post_ops: Chain = ()
    hints: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def from_values(values: Mapping[str, Any]) -> "Attributes":
        has_output_scale, values = OUTPUT_SCALE.name in values, modernised(values)
        if values.get(OUTPUT_SCALE.name) and not has_output_scale:
            # As a scale, it gets the answer that a driver without any gives for scales.
            values = {**values, SCALES.name: SCALES.parse(values[OUTPUT_SCALE.name])}
        hints = tuple(
            (option.name, values[option.name])
            for option in (*ATTRIBUTE_OPTIONS, REDUCE_RANGE)
            if option.takes_empty and values.get(option.name, option.default) != option.default
        )
        return Attributes(
            values.get(SCALES.name, ()),
            values.get(ZERO_POINTS.name, ()),
            values[POST_OPS.name],
            hints,
        )

    def values(self) -> dict[str, Any]:
        return {
            SCALES.name: self.scales,
            ZERO_POINTS.name: self.zero_points,
            POST_OPS.name: self.post_ops,
            **dict(self.hints),
        }

    def quantizers(self) -> Iterator[tuple[str, Quantizer]]:
        """Each scale and zero point, after the name of its tensor."""
        yield from ((f"{each.argument}_scale", each) for each in self.scales)
        yield from ((f"{each.argument}_zero_point", each) for each in self.zero_points)

    @property
    def fpmath(self) -> str:
        return dict(self.hints).get("attr-fpmath", "strict").partition(":")[0]

    @property
    def fpmath_applies_to_integers(self) -> bool:
        return dict(self.hints).get("attr-fpmath", "").endswith(":true")

    @property
    def accumulation(self) -> str:
        return dict(self.hints).get("attr-acc-mode", "strict")

    @property
    def is_deterministic(self) -> bool:
        return "attr-deterministic" in dict(self.hints)

    @property
    def reduces_range(self) -> bool:
        return REDUCE_RANGE.name in dict(self.hints)

    @property
    def unmet_demand(self) -> str | None:
        return next((name for name, _ in self.hints if name in _DEMANDS), None)
