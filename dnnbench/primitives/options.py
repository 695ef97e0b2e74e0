"""Options that several drivers have."""

from functools import partial

from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import parse_tag
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.primitives.base import DIRECTIONS

_LARGEST_STRIDE = 2**40

MINIBATCH = Option(
    "mb", "0", parse_integer, "The minibatch, in place of the descriptor's.", canonical=None
)


def direction(default: str, choices: str) -> Option:
    return Option("dir", default, partial(parse_word, "direction", words=DIRECTIONS), choices)


def tag(name: str, default: str, whose: str) -> Option:
    return Option(name, default, parse_tag, f"Layout of {whose}: abx, axb, aBx16b, ...")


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

    return Option("strides", ":" * (parts - 1), parse, f"Element strides, as {form}.", show)
