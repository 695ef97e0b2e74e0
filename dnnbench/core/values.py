"""Numbers and words, as users type them and as repro lines print them."""

import math
import re
import struct
from collections.abc import Collection

from dnnbench.core.errors import InputError, shorten, unknown

LARGEST_INTEGER = 2**31 - 1
DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LARGEST_F32 = 3.4028235e38


def parse_integer(text: str, lowest: int = 0, highest: int = LARGEST_INTEGER) -> int:
    if not re.fullmatch(r"[+-]?[0-9]+", text):
        raise InputError(f"{shorten(text)!r} is not a whole number")
    if len(text) > 30 or not lowest <= int(text) <= highest:
        raise InputError(f"{shorten(text)} is out of range; use {lowest} to {highest}")
    return int(text)


def to_f32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def parse_f32(text: str) -> float:
    if text.lower() in ("inf", "+inf", "-inf"):
        return float(text)
    if not re.fullmatch(DECIMAL, text):
        raise InputError(f"{shorten(text)!r} is not a number")
    if abs(float(text)) > _LARGEST_F32:
        raise InputError(f"{shorten(text)} is too large for f32")
    return to_f32(float(text))


def format_f32(value: float) -> str:
    """C's %g, with more digits only where six would name another number."""
    texts = (f"{value:.{digits}g}" for digits in range(6, 10))
    return next(t for t in texts if not math.isfinite(value) or parse_f32(t) == value)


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
