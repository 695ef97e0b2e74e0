"""Results as a Markdown table, followed by what they come to."""

from collections.abc import Sequence
from typing import TextIO

from dnnbench.core.result import Result
from dnnbench.report.cells import Figures, kernel_of
from dnnbench.report.formats import markdown_row, markdown_table, markdown_text
from dnnbench.report.readable import Line, ReadableWriter, Section
from dnnbench.report.totals import Tally

_HEADINGS = ("layer", "backend", "ISA", "threads", "status", "kernel")


class MarkdownWriter(ReadableWriter):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._unit: str | None = None
        # By title. They wait for the end, since a paragraph would end the table.
        self._paragraphs: list[list[str]] = [[]]

    def _backend_names(self, results: Sequence[Result]) -> list[str]:
        return [each.backend for each in results]

    def _write_lines(self, section: Section, lines: Sequence[Line]) -> None:
        if (first := lines[0].result).unit != self._unit:
            self.stream.write("\n" if self._unit else "")
            self._unit, figures = first.unit, Figures.headings(first)
            self.stream.write(markdown_table([*_HEADINGS, *figures, "reason"], numeric=figures))
        for kind, layer, backend, result, figures, remark in lines:
            if kind == "details":
                continue
            if kind == "result":
                cells = [backend, result.isa, str(result.threads), result.status, kernel_of(result)]
            else:
                cells = [f"{kind} {backend}".rstrip(), "", "", "", ""]
            self.stream.write(markdown_row([layer, *cells, *figures, remark]))

    def _write_totals(self, section: Section, totals: Sequence[tuple[str, Figures]]) -> None:
        has_one_cpu = all(each.cpu == section.cpu for each in self._answers)
        heading = "total" if has_one_cpu else f"total on {section.cpu}"
        for backend, figures in totals:
            cells = [heading, backend, section.isa, str(section.threads), "", "", *figures, ""]
            self.stream.write(markdown_row(cells))

    def _write_title(self, title: str) -> None:
        self._paragraphs.append([f"**{markdown_text(title)}**"])

    def _write_sentence(self, sentence: str, style: str = "") -> None:
        if markdown_text(sentence) not in self._paragraphs[-1]:
            self._paragraphs[-1].append(markdown_text(sentence))

    def finish(self, tally: Tally) -> None:
        super().finish(tally)
        self.stream.writelines(f"\n{each}\n" for group in self._paragraphs for each in group)
