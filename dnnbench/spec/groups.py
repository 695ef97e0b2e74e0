"""The rows that each expert of a mixture gets: the value of --grouped."""

import random
from typing import NamedTuple

from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import parse_integer

MOST_GROUPS = 4096
BY_CHANCE = "experts get their tokens by chance, in place of the model's routing"


class Groups(NamedTuple):
    """`dim` is 0 if they divide the rows. `largest` is only a hint, or else 0."""

    sizes: tuple[int, ...] = ()
    dim: int = 0
    largest: int = 0

    def __str__(self) -> str:
        fields = self.dim, len(self.sizes), "+".join(map(str, self.sizes)), self.largest
        return ":".join(map(str, fields[: 3 + bool(self.largest)])) if self.sizes else ""


def _parse(text: str) -> Groups:
    if not text:
        return Groups()
    fields = text.split(":")
    if len(fields) not in (3, 4):
        raise InputError("expected 0:GROUPS:ROWS+ROWS+..., as in 0:3:5+0+11")
    dim, count = parse_integer(fields[0], 0, 1), parse_integer(fields[1], 1, MOST_GROUPS)
    if len(sizes := fields[2].split("+")) != count:
        raise InputError(f"it has {count} groups, but lists {len(sizes)} sizes")
    return Groups(tuple(map(parse_integer, sizes)), dim, *map(parse_integer, fields[3:]))


def routed(tokens: int, experts: int, used: int) -> Groups:
    """What stands in for a model's router: each token draws its experts by chance."""
    sizes, chance = [0] * experts, random.Random(0)
    for _ in range(tokens):
        for expert in chance.sample(range(experts), used):
            sizes[expert] += 1
    return Groups(tuple(sizes))


GROUPED = Option(
    "grouped", "", _parse,
    "0:G:M1+...+MG gives each of G experts its rows, in a descriptor MxK:GxKxN.", canonical=None,
)  # fmt: skip
