"""Numbers and words, as users type them and as repro lines print them."""

import re
import struct
from collections.abc import Collection

from dnnbench.core.errors import InputError, shorten, unknown, warn

LARGEST_INTEGER = 2**31 - 1
DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LARGEST_F32 = 3.40282e38


def parse_integer(text: str, lowest: int = 0, highest: int = LARGEST_INTEGER) -> int:
    if not re.fullmatch(r"[+-]?[0-9]+", text):
        raise InputError(f"{shorten(text)!r} is not a whole number")
    if len(text) > 30 or not lowest <= int(text) <= highest:
        raise InputError(f"{shorten(text)} is out of range; use {lowest} to {highest}")
    return int(text)


def to_f32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def parse_number(text: str) -> float:
    if not re.fullmatch(rf"{DECIMAL}|[+-]?inf", text, re.IGNORECASE):
        raise InputError(f"{shorten(text)!r} is not a number")
    return float(text)


def parse_f32(text: str) -> float:
    """A number of a problem. It keeps the six digits that a repro line prints, as in benchdnn."""
    typed = parse_number(text)
    if abs(typed) > _LARGEST_F32 and "inf" not in text.lower():
        raise InputError(f"{shorten(text)} is too large for f32")
    value = to_f32(float(format_f32(to_f32(typed))))
    if value != to_f32(typed):
        warn(f"{shorten(text)} is rounded to six digits, {format_f32(value)}")
    return value


def format_f32(value: float) -> str:
    return f"{value:g}"


def parse_word(what: str, text: str, words: Collection[str], prefix: str = "") -> str:
    """The word that `text` spells in any letter case, with or without the prefix."""
    bare = text.lower().removeprefix(prefix)
    for word in words:
        if word.lower() == bare:
            return word
    raise unknown(what, text, words)


def parse_boolean(text: str) -> bool:
    return parse_word("truth value", text, ("true", "false", "1", "0")) in ("true", "1")


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
