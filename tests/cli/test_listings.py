"""Our listings against benchdnn's own, for oneDNN's batches."""

import json
import os
from pathlib import Path

import pytest

from tests.helpers import parse

LISTINGS = [json.loads(line) for line in (Path(__file__).parents[1] / "data/listings.jsonl").open()]
INPUTS = os.environ.get("DNNBENCH_INPUTS")
pytestmark = [
    pytest.mark.filterwarnings("ignore::dnnbench.core.errors.InputWarning"),
    pytest.mark.parametrize("listing", LISTINGS, ids=lambda listing: listing["batch"]),
]


def words_of(line):
    return [word for word in line.split()[2:] if not word.startswith(("--skip-impl", "--impl"))]


def printed(entry):
    return [*entry.problem.words(), entry.problem.descriptor(entry.typed_name)]


def test_benchdnns_repro_lines_print_as_they_were_read(listing):
    for line in listing["short"].values():
        (entry,) = parse(listing["driver"], words_of(line))
        assert printed(entry) == words_of(line)


@pytest.mark.skipif(not INPUTS, reason="set DNNBENCH_INPUTS to oneDNN's tests/benchdnn/inputs")
def test_a_batch_gives_benchdnns_problems_in_its_order(listing):
    found = parse(listing["driver"], [f"--batch={INPUTS}/{listing['batch']}"])
    assert len(found) == listing["problems"]
    for index, line in listing["short"].items():
        assert printed(found[int(index)]) == words_of(line)
