"""A difference for people: on the terminal, or as Markdown."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from dnnbench.models.differences.findings import Findings
from dnnbench.report.cells import printable, small_number, three_digits
from dnnbench.report.differences import sentences
from dnnbench.report.formats import markdown_table, markdown_text

_MOST_LAYERS, _WIDEST_LINE = 8, 100


class _Table(NamedTuple):
    """The last column is text, and may be long. The others are numbers."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class _Verbatim(str):
    """A line to copy, or to search for."""


def _blocks(findings: Findings, lists_all: bool) -> Iterator[str | _Table]:
    yield from (sentences.speed(findings), sentences.outputs(findings))
    layers = findings.differences if lists_all else sentences.worst_layers(findings, _MOST_LAYERS)
    if layers:
        heading = "layer" if lists_all else "layer (the worst first)"
        yield _Table(
            ("own error", "error", "ms", "reference", heading),
            [
                (
                    sentences.error_text(each.own_error, each.own_nonfinite),
                    sentences.error_text(each.error, each.nonfinite),
                    three_digits(each.candidate_ms), three_digits(each.reference_ms),
                    f"{each.node} ({each.op})" if each.node else each.tensor,
                )
                for each in layers
            ],
        )  # fmt: skip
    yield from sentences.remarks(findings)
    yield sentences.advice(findings)
    if findings.advice:
        yield _Table(
            ("error", "ms", "speedup", "with"),
            [
                (
                    small_number(step.error), three_digits(step.timed.time_median_ms),
                    f"{step.timed.speedup:.2f}x", sentences.step_text(step),
                )
                for step in findings.advice
            ],
        )  # fmt: skip
    yield from map(_Verbatim, (sentences.exclusion(findings), sentences.verdict(findings)))


def _table(findings: Findings, stream: TextIO, lists_all: bool) -> None:
    width = min(shutil.get_terminal_size().columns, _WIDEST_LINE)
    for block in filter(None, (sentences.title(findings), *_blocks(findings, lists_all))):
        if isinstance(block, _Table):
            rows = [block.headings, *block.rows]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
            lines = ["  ".join(map(str.rjust, row, [*widths, 0])) for row in rows]
            lines = ["", *(f"  {printable(line)}" for line in lines), ""]
        elif isinstance(block, _Verbatim):
            lines = [printable(block)]
        else:
            lines = textwrap.wrap(
                printable(block), width, subsequent_indent="  ", break_long_words=False,
                break_on_hyphens=False,
            )  # fmt: skip
        stream.writelines(f"{line}\n" for line in lines)


def _markdown(findings: Findings, stream: TextIO, lists_all: bool) -> None:
    stream.write(f"**{markdown_text(sentences.title(findings))}**\n")
    for block in filter(None, _blocks(findings, lists_all)):
        if isinstance(block, _Table):
            stream.write(f"\n{markdown_table(block.headings, block.headings[:-1], block.rows)}")
        else:
            stream.write(f"\n{markdown_text(block)}\n")


WRITERS = {"table": _table, "markdown": _markdown}
