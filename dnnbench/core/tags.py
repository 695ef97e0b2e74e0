"""benchdnn's format tags, such as `axb`, `nChw16c` and `ABcd16b16a`."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from string import ascii_lowercase

from dnnbench.core.errors import InputError, UnknownNameError, shorten

ANY = "any"
_NAMED_ORDERS = ("ncdhw", "goidhw")
_LARGEST_BLOCK = 4096

Blocks = tuple[tuple[int, int], ...]


def _split(tag: str) -> tuple[str, list[tuple[str, int]]]:
    """The outer letters and the inner blocks, in lower case."""
    match = re.fullmatch(r"([a-z]+)((?:[1-9][0-9]{0,3}[a-z])*)", tag.lower())
    if not match:
        raise _malformed(tag)
    blocks = re.findall(r"([0-9]+)([a-z])", match[2])
    return match[1], [(letter, int(size)) for size, letter in blocks]


def _malformed(tag: str) -> InputError:
    return UnknownNameError(f"{shorten(tag)!r} is not a format tag; try any, abx, axb or aBx16b")


def _alphabet(outer: str) -> str:
    """The letters that name dimensions 0, 1, 2 and so on in this tag."""
    for order in _NAMED_ORDERS:
        if set(outer) <= set(order) and set(outer) & set("no"):
            return "".join(letter for letter in order if letter in outer)
    return ascii_lowercase


def parse_tag(text: str) -> str:
    """Checks a tag and restores its capitals, which its blocks imply."""
    if text.lower() == ANY:
        return ANY
    outer, blocks = _split(text)
    letters = outer.replace("x", "")
    named = set(_alphabet(outer)[: len(letters)])
    blocked = {letter for letter, _ in blocks}
    well_formed = len(set(outer)) == len(outer) and set(letters) == named and blocked <= named
    if not well_formed or math.prod(size for _, size in blocks) > _LARGEST_BLOCK:
        raise _malformed(text)
    capitals = {letter.lower() for letter in text if letter.isupper()}
    if not text.isupper() and not blocked and capitals and not text.istitle():
        raise InputError(f"the capitals in {text!r} promise blocks, as in aBx16b, but none follow")
    spelled = "".join(letter.upper() if letter in blocked else letter for letter in outer)
    return spelled + "".join(f"{size}{letter}" for letter, size in blocks)


@lru_cache(maxsize=1024)
def resolve_tag(tag: str, rank: int) -> tuple[tuple[int, ...], Blocks]:
    """The dimensions from outermost to innermost, and the inner blocks as (dimension, size)."""
    outer, blocks = _split(tag)
    alphabet = _alphabet(outer)
    named = len(outer.replace("x", ""))
    if "x" not in outer and named != rank:
        raise InputError(f"tag {tag} has {named} dimensions, but the tensor has {rank}")
    order: list[int] = []
    for letter in outer:
        order += range(named, rank) if letter == "x" else [alphabet.index(letter)]
    inner = ((alphabet.index(letter), size) for letter, size in blocks)
    return tuple(d for d in order if d < rank), tuple(b for b in inner if b[0] < rank)


def spell_tag(order: Iterable[int], blocks: Blocks) -> str:
    """The inverse of resolve_tag, with a letter for every dimension."""
    blocked = {dim for dim, _ in blocks}
    outer = (ascii_lowercase[d].upper() if d in blocked else ascii_lowercase[d] for d in order)
    return "".join([*outer, *(f"{size}{ascii_lowercase[dim]}" for dim, size in blocks)])
