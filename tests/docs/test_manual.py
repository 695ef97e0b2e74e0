"""The manual says what the code does."""

import re
import shlex
from dataclasses import fields

import pytest

from dnnbench.backends import BACKENDS, OF_A_DEFINITION
from dnnbench.core.comparison import Comparison
from dnnbench.core.history import Point
from dnnbench.core.postops import _KINDS, ELTWISE_DST
from dnnbench.core.result import Result
from dnnbench.models.differences.findings import Difference
from dnnbench.report.differences.records import _OF_THE_WHOLE
from tests.docs.examples import CODE_BLOCK
from tests.docs.reference import PAGE, commands, implementations, updated
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def section(heading):
    return PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def listed_under(heading):
    """The names in the first column of a table of the reference."""
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section(heading), re.MULTILINE))
    return re.findall(r"`([\w.]+)[^`]*`", first_cells)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def command_lines(page):
    for language, code in CODE_BLOCK.findall(page.read_text()):
        if language in ("sh", "console"):
            joined = code.replace("\\\n", " ")
            prompt = r"\$ " if language == "console" else " *"
            yield from re.findall(rf"^{prompt}dnnbench ([a-z].*)", joined, re.MULTILINE)


def test_the_reference_is_up_to_date():
    assert updated(PAGE.read_text()) == PAGE.read_text(), "run `make docs`"


@pytest.mark.parametrize(
    ("heading", "record", "more"),
    [
        ("Record fields", Result, ()),
        ("Gate fields", Comparison, ()),
        ("History fields", Point, ()),
        ("Diff fields", Difference, _OF_THE_WHOLE),
    ],
)
def test_the_reference_has_each_field_once(heading, record, more):
    assert sorted(listed_under(heading)) == sorted([*(each.name for each in fields(record)), *more])


def test_the_reference_has_every_post_op():
    assert set(_KINDS) - set(ELTWISE_DST) <= set(re.findall(r"\w+", section("Post-ops")))


def test_the_reference_has_every_tuning_choice():
    sources = "".join(each.read_text() for each in (ROOT / "dnnbench").rglob("*.py"))
    used = {*re.findall(r'\.chosen\(\s*"(\w+)"', sources), *(c.switch for c in implementations())}
    listed = set(listed_under("Tuning choices"))
    assert used - {""} <= listed
    assert [each for each in listed if f'"{each}"' not in sources] == []


def test_the_reference_has_every_backend():
    assert set(listed_under("Backends")) == {*BACKENDS, *OF_A_DEFINITION}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", CODE_BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_examples_use_commands_and_options_that_exist():
    known = dict(commands())
    lines = [line for page in PAGES for line in command_lines(page)]
    assert len(lines) > 90
    for line in lines:
        words = shlex.split(re.split(r" (?:\||--) ", line)[0], comments=True)
        command = known.get(" ".join(words[:2])) or known[words[0]]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, line
