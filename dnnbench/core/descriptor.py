"""The `key<number>` grammar of benchdnn's descriptors, and the names at their end."""

import re
from collections.abc import Collection, Mapping, Sequence

from dnnbench.core.errors import InputError, at, shorten, unknown, warn
from dnnbench.core.layout import Dims
from dnnbench.core.values import DECIMAL, parse_integer

DEFAULT_MINIBATCH = 2
KEY_AND_NUMBER = re.compile(rf"([a-z]+)({DECIMAL})_?", re.IGNORECASE | re.ASCII)


def split_descriptor(text: str, keys: Collection[str]) -> tuple[dict[str, str], str]:
    """The text of each key's value, and the name as typed."""
    fields: dict[str, str] = {}
    position = 0
    while position < len(text) and text[position] not in "nN":
        if not (match := KEY_AND_NUMBER.match(text, position)):
            raise InputError(_describe_rest(text[position:]))
        key, value = match[1].lower(), match[2]
        if key not in keys:
            raise unknown("descriptor key", key, keys)
        if fields.get(key, value) != value:
            warn(f"{shorten(text)}: {key} is given twice; the last one, {value}, holds")
        fields[key] = value
        position = match.end()
    name = text[position + 1 :]
    swallowed = re.search(r"_((?:[a-z]{1,2}[0-9]+_?)+)$", name)
    if swallowed and set(re.findall(r"[a-z]+", swallowed[1])) <= set(keys):
        warn(f"{shorten(text)}: '{swallowed[1]}' is part of the name; keys go before the n")
    return fields, name


def _describe_rest(rest: str) -> str:
    if rest.startswith("*"):
        return f'a count such as {shorten(rest)!r} belongs in a name, as in n"layer*3"'
    if "=" in rest:
        return f"{shorten(rest)!r} may be a sweep whose braces the shell took; quote the descriptor"
    if rest.startswith("#"):
        return "a comment needs a space before its #"
    return f"expected a key and a number, as in ic64, at {shorten(rest)!r}"


def split_name(typed: str) -> tuple[str, int]:
    """A name without its quotes, and the count that `*N` at its end gives."""
    name = typed.strip('"')
    match = re.fullmatch(r"(.*)\*([0-9]+)", name, re.DOTALL)
    return (match[1], parse_integer(match[2])) if match else (name, 1)


def split_tensors(text: str, expected: str, count: int | None = None) -> tuple[list[Dims], str]:
    """The dimensions of `count` tensors, or of any number, and the name."""
    dims = r"[0-9]+(?:x[0-9]+)*"
    match = re.fullmatch(rf"({dims}(?::{dims})*)(?:_?n(.*))?", text, re.IGNORECASE | re.DOTALL)
    if not match or count not in (None, match[1].count(":") + 1):
        raise InputError(f"expected {expected}")
    parts = match[1].lower().split(":")
    return [tuple(map(parse_integer, part.split("x"))) for part in parts], match[2] or ""


def split_pair(text: str, expected: str) -> tuple[tuple[Dims, Dims], str]:
    """Two tensors' dimensions, and the name. A shorter second one gets ones on its right."""
    (first, second), name = split_tensors(text, expected, 2)
    return (first, second + (1,) * (len(first) - len(second))), name


def show_dims(*tensors: Dims) -> str:
    return ":".join("x".join(map(str, dims)) for dims in tensors)


def parse_sizes(fields: Mapping[str, str], needed: Collection[str], example: str) -> dict[str, int]:
    """Of a descriptor's fields. The `needed` ones must be given, and positive."""
    if missing := [key for key in needed if key not in fields]:
        raise InputError(f"{missing[0]} is missing, as in {example}")
    sizes = {"mb": DEFAULT_MINIBATCH}
    for key, value in fields.items():
        with at(key):
            sizes[key] = parse_integer(value, lowest=int(key in needed))
    return sizes


def show_minibatch(size: int, canonical: bool) -> str:
    return f"mb{size}" * (size != DEFAULT_MINIBATCH or canonical)


def spatial_sizes(sizes: Mapping[str, int]) -> Dims:
    """Of the keys id, ih and iw, which may all be absent."""
    axes = present_axes("".join(axis for axis in "dhw" if sizes.get(f"i{axis}")))
    return tuple(sizes[f"i{axis}"] for axis in axes)


def show_spatial(spatial: Sequence[int], canonical: bool) -> str:
    shown = spatial[:1] if len(set(spatial)) == 1 and not canonical else spatial
    return "".join(f"i{axis}{n}" for axis, n in zip("dhw"[3 - len(spatial) :], shown, strict=False))


def present_axes(present: str) -> str:
    """Which of the axes d, h and w each spatial dimension takes its sizes from."""
    sources = {"": "", "w": "w", "h": "hh", "d": "ddd", "hw": "hw", "dhw": "dhw"}
    if present not in sources:
        missing = "".join(axis for axis in "dhw" if axis not in present)
        raise InputError(f"axes {' and '.join(present)} are given without {missing}")
    return sources[present]
