"""Options that several drivers have."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.values import format_f32, parse_boolean, parse_f32, parse_integer, parse_word
from dnnbench.spec.problem import DIRECTIONS

NO_BIAS = "undef"
_LARGEST_STRIDE = 2**40

MINIBATCH = Option(
    "mb", "0", parse_integer, "The minibatch, in place of the descriptor's.", canonical=None
)


def _parse_types(text: str) -> tuple[str, ...]:
    # The old --cfg runs three types together, and may end in _wino.
    joined = re.fullmatch(r"(b?[fsu][0-9]+)" * 3, text.lower().removesuffix("_wino"))
    names = joined.groups() if joined else text.lower().removesuffix("_wino").split(":")
    types = tuple(map(parse_dtype, names))
    if len(types) not in (1, 3):
        raise InputError("give one type or three, as in f32 or u8:s8:u8")
    return types * 3 if len(types) == 1 else types


def parse_bias_type(text: str) -> str:
    return NO_BIAS if text.lower() == NO_BIAS else parse_dtype(text)


def _parse_pair(parse: Callable[[str], str], second: str | None, text: str) -> tuple[str, str]:
    halves = [parse(half) for half in text.split(":")]
    if len(halves) > 2:
        raise InputError("give one value, or two joined by a colon")
    return halves[0], halves[1] if len(halves) == 2 else second or halves[0]


def two_types(name: str, form: str) -> Option:
    parse = partial(_parse_pair, parse_dtype, None)
    return Option(name, "f32", parse, f"One data type, or {form}.", ":".join)


def two_tags(name: str, form: str, second: str | None = ANY) -> Option:
    """If only one tag is given, the other is `second`, or else the same."""
    parse = partial(_parse_pair, parse_tag, second)
    return Option(name, "abx:any", parse, f"One layout, or {form}.", ":".join, is_layout=True)


def number(name: str, default: str, help: str) -> Option:
    return Option(name, default, parse_f32, help, format_f32)


def axis(help: str) -> Option:
    return Option("axis", "1", partial(parse_integer, lowest=-99), help)


def validate_axis(dim: int, dims: Dims) -> None:
    if not 0 <= dim < len(dims):
        raise InputError(f"--axis={dim} is not a dimension; use 0 to {len(dims) - 1}")


def show_boolean(value: bool) -> str:
    return str(value).lower()


def flags(letters: str, help: str) -> Option:
    def parse(text: str) -> str:
        given = text.upper().replace("S", "CH")  # S is their old name.
        if not set(given) <= set(letters):
            raise InputError(f"flags are any mix of {', '.join(letters)}")
        return "".join(flag for flag in letters if flag in given)

    return Option("flags", "", parse, help, has_terms=True)


def data_type(name: str, whose: str) -> Option:
    return Option(name, "f32", parse_dtype, f"Data type of {whose}.")


def algorithm(default: str, names: Collection[str] | Mapping[str, str], prefix: str = "") -> Option:
    """oneDNN's own name for each is the one with the prefix, or what the mapping gives."""
    short = {long: name for name, long in names.items()} if isinstance(names, Mapping) else {}

    def parse(text: str) -> str:
        return parse_word("algorithm", short.get(text.lower(), text), names, prefix)

    return Option("alg", default, parse, f"{', '.join(names)}.")


def direction(default: str, choices: str) -> Option:
    return Option("dir", default, partial(parse_word, "direction", words=DIRECTIONS), choices)


def tag(name: str, default: str, whose: str) -> Option:
    return Option(
        name, default, parse_tag, f"Layout of {whose}: abx, axb, aBx16b, ...", is_layout=True
    )


def strides(form: str) -> Option:
    """One list of strides for each part of the form, such as SRC:DST."""
    parts = form.count(":") + 1

    def parse(text: str) -> tuple[Dims, ...]:
        lists = text.lower().split(":")
        if len(lists) != parts:
            raise InputError(f"expected {form}, each part empty or joined by x, as in 64x16x4x1")
        return tuple(
            tuple(parse_integer(n, 0, _LARGEST_STRIDE) for n in each.split("x")) if each else ()
            for each in lists
        )

    def show(lists: tuple[Dims, ...]) -> str:
        return ":".join("x".join(map(str, each)) for each in lists)

    return Option(
        "strides", ":" * (parts - 1), parse, f"Element strides, as {form}.", show, is_layout=True
    )


def refuse_tags_with_strides(
    tags: Iterable[str], lists: Iterable[Dims], default: str = ANY
) -> None:
    if any(tag != default and given for tag, given in zip(tags, lists, strict=True)):
        raise InputError("a tensor has both a tag and --strides; give one")


THREE_TYPES = Option(
    "dt", "f32", _parse_types, "One data type, or SRC:WEI:DST.", ":".join, alias="cfg"
)
THREE_TAGS = (
    tag("stag", "any", "src"),
    tag("wtag", "any", "the weights"),
    tag("dtag", "any", "dst"),
)
FORWARD_OR_DATA = direction("FWD_D", "FWD_D (training), FWD_I or BWD_D.")
FORWARD_OR_BOTH = direction("FWD_D", "FWD_D (training), FWD_I, BWD_D or BWD_DW.")
IN_PLACE = Option(
    "inplace", "false", parse_boolean, "Overwrite the input.", show_boolean, is_layout=True
)
ANY_DIRECTION = direction("FWD_B", "FWD_B, FWD_D, FWD_I, BWD_D, BWD_W or BWD_WB.")
BIAS_TYPE = Option("bia-dt", NO_BIAS, parse_bias_type, "Gives FWD_D, FWD_I or BWD_W a bias.")
END_TYPES = data_type("sdt", "src"), data_type("ddt", "dst")
END_TAGS = tag("stag", "abx", "src"), tag("dtag", ANY, "dst")
