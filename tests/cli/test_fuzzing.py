"""A short, seeded run of tests/fuzzing.py."""

import random
import re

import pytest

from tests.fuzzing import SEEDS, feed

ODD = (
    "",
    "0",
    "-1",
    "9" * 40,
    "1e999",
    "nan",
    "\0",
    "\N{SUPERSCRIPT TWO}",
    "*",
    "'",
    '"',
    "\n",
    "{",
)


def mutated(text, chance):
    pieces = re.findall(r"\d+|[a-zA-Z_]+|.", text, re.DOTALL)
    for _ in range(chance.randint(1, 3)):
        pieces[chance.randrange(len(pieces))] = chance.choice(chance.choice((ODD, pieces)))
    return "".join(pieces)


@pytest.mark.parametrize("parser", SEEDS)
@pytest.mark.sweep
def test_mutated_input_gives_problems_or_clean_errors(parser, tmp_path):
    chance = random.Random(0)
    counts = [
        feed(parser, mutated(chance.choice(SEEDS[parser]), chance), tmp_path) for _ in range(400)
    ]
    assert any(counts) and not all(counts)
