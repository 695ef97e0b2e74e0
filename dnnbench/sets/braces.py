"""Sweeps in a descriptor, such as ic64ih56oc{16,32,64}kh1 and {k=64..512*2}x{k}:{k}x{k}."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.values import DECIMAL, parse_integer

_BRACES = re.compile(r"\{([^{}]*)\}")
# A problem's name begins at the first n outside braces, and may hold anything.
_BEFORE_THE_NAME = re.compile(r"(?:\{[^{}]*\}|[^nN])*")
_LABEL = r"[A-Za-z_]\w*"
_RANGE = re.compile(r"([0-9]+)\.\.([0-9]+)(?:([+*])([0-9]+))?")
_FORMS = "{16,32,64}, {16..64+16} or {1..512*2}"
Values = Sequence[int] | Sequence[str]


def _parse_item(text: str) -> Values:
    if re.fullmatch(DECIMAL, text):
        return (text,)
    if not (match := _RANGE.fullmatch(text)):
        raise InputError(f"expected a number or a range at {shorten(text)!r}, as in {_FORMS}")
    first, last, step = (parse_integer(each or "1") for each in match.group(1, 2, 4))
    if first > last:
        raise InputError(f"the range {text} is empty; put the smaller number first")
    if match[3] != "*":
        if not step:
            raise InputError(f"the range {text} never ends; the step must be at least 1")
        return range(first, last + 1, step)
    if not first or step < 2:
        raise InputError(f"the range {text} never ends; start from 1, with a factor of 2 or more")
    return tuple(n for power in range(last.bit_length()) if (n := first * step**power) <= last)


@dataclass(frozen=True)
class _Axis:
    """`label` is the name that it was given, or else the key in front of it."""

    label: str
    items: tuple[Values, ...]


@dataclass(frozen=True)
class Braces:
    """`pieces` are text, or the number of the axis whose value stands there. `place` is where it
    was typed."""

    typed: str
    place: str
    pieces: tuple[str | int, ...]
    axes: tuple[_Axis, ...]

    @property
    def size(self) -> int:
        return math.prod(sum(map(len, axis.items)) for axis in self.axes)

    def _filled(self, values: Sequence[int | str]) -> str:
        return "".join(str(values[p]) if isinstance(p, int) else p for p in self.pieces)

    @property
    def first(self) -> str:
        return self._filled([axis.items[0][0] for axis in self.axes])

    def descriptors(self) -> Iterator[tuple[str, str]]:
        """Each with the values that tell it from the others. The last braces vary fastest."""
        for values in product(*([v for item in axis.items for v in item] for axis in self.axes)):
            pairs = zip(self.axes, values, strict=True)
            told = (f"{axis.label}={value}".removeprefix("=") for axis, value in pairs)
            yield self._filled(values), " ".join(told)


def _name_pieces(name: str, labels: Mapping[str, int]) -> Iterator[str | int]:
    for number, piece in enumerate(_BRACES.split(name)):
        yield labels.get(piece, f"{{{piece}}}") if number % 2 else piece


def parse_braces(text: str, place: str) -> Braces | None:
    """None for a descriptor without a sweep."""
    match = _BEFORE_THE_NAME.match(text) if "{" in text or "}" in text else None
    if not match or set(match[0]).isdisjoint("{}"):
        return None
    split = _BRACES.split(match[0])
    if set("".join(split[::2])) & set("{}"):
        raise InputError(f"a brace has no partner, or lies inside others; write {_FORMS}")
    axes, labels, pieces = list[_Axis](), dict[str, int](), list[str | int](split)
    insides = {number: "".join(split[number].split()) for number in range(1, len(split), 2)}
    references = {n: inside for n, inside in insides.items() if re.fullmatch(_LABEL, inside)}
    for number in (number for number in insides if number not in references):
        label, _, listed = insides[number].rpartition("=")
        with at(shorten(f"{{{insides[number]}}}")):
            if label in labels or (label and not re.fullmatch(_LABEL, label)):
                raise InputError("a sweep gets a name once, as in {k=64,128}, and {k} repeats it")
            items = tuple(map(_parse_item, listed.split(",")))
        labels |= {label: len(axes)} if label else {}
        key = re.search(r"[a-z]{2,}$|(?<![a-z])g$", split[number - 1].lower())
        pieces[number] = len(axes)
        axes.append(_Axis(label or (key[0] if key else ""), items))
    for number, label in references.items():
        if label not in labels:
            raise InputError(
                f"{{{label}}} repeats a sweep that has no values; give {{{label}=64,128}} once, "
                "and quote the descriptor for the shell"
            )
        pieces[number] = labels[label]
    pieces += _name_pieces(text[match.end() :], labels)
    return Braces(match[0].removesuffix("_"), place, tuple(pieces), tuple(axes))
