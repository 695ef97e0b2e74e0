"""The rows and sentences that people read. The terminal and Markdown only lay them out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, TextIO

from dnnbench.core.result import Result
from dnnbench.report.answer import Answer
from dnnbench.report.cells import Figures, inside_text, label, remark_on, three_digits
from dnnbench.report.model_summary import ModelSummary, is_of_a_model, model_key
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

_EFFECTIVE_NOTE = "* effective: Winograd, or a causal mask, needs fewer operations than are counted"


class Section(NamedTuple):
    """Times from different sections are never pooled."""

    backends: tuple[str, ...]
    cpu: str
    isa: str
    threads: int


class Line(NamedTuple):
    """A result's own row; its time inside its model, or in a log; or the details that follow."""

    kind: Literal["result", "inside", "details", "logged"]
    layer: str
    backend: str
    result: Result
    figures: Figures
    remark: str = ""


class ReadableWriter(Writer, ABC):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._answers: dict[Section, Answer] = {}
        self._models: dict[object, ModelSummary] = {}

    @abstractmethod
    def _backend_names(self, results: Sequence[Result]) -> list[str]: ...

    @abstractmethod
    def _write_lines(self, section: Section, lines: Sequence[Line]) -> None: ...

    @abstractmethod
    def _write_totals(self, section: Section, totals: Sequence[tuple[str, Figures]]) -> None: ...

    @abstractmethod
    def _write_title(self, title: str) -> None: ...

    @abstractmethod
    def _write_sentence(self, sentence: str, style: str = "") -> None: ...

    def recall(self, results: Sequence[Result]) -> None:
        if is_of_a_model(first := results[0]) and first.status != "LISTED":
            summary = ModelSummary(self._backend_names(results))
            self._models.setdefault(model_key(first), summary).add(results)

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        first, layer, names = results[0], label(entry, results[0]), self._backend_names(results)
        section, lines = Section(tuple(names), *first.target), []
        if is_of_a_model(first):
            self.recall(results)
        else:
            self._answers.setdefault(section, Answer(names)).add(layer, results)
        for name, each in zip(names, results, strict=True):
            own = Line(
                "result", label(entry, each), name, each, Figures.of_result(each), remark_on(each)
            )
            lines.append(own)
            if inside := inside_text(each):
                figures = Figures(three_digits(each.in_model_ms))
                lines.append(Line("inside", own.layer, name, each, figures, inside))
            lines.append(own._replace(kind="details"))
        if first.logged_ms:
            lines.append(Line("logged", layer, "", first, Figures(three_digits(first.logged_ms))))
        self._write_lines(section, lines)

    def finish(self, tally: Tally) -> None:
        for section, answer in self._answers.items():
            if totals := answer.totals.common():
                self._write_totals(section, [(name, Figures.of_total(t)) for name, t in totals])
            for name, total in totals:
                if (mean := total.mean_speedup) and total.problems > 1:
                    self._write_sentence(f"geometric mean speedup of {name}: {mean:.2f}x")
            if note := answer.totals.note():
                self._write_sentence(note, "yellow")
            if any(total.effective for _, total in totals):
                self._write_sentence(_EFFECTIVE_NOTE, "dim")
            for sentence in answer.in_brief():
                self._write_sentence(sentence)
        for summary in self._models.values():
            self._write_title(summary.title())
            for sentence in summary.in_brief():
                self._write_sentence(sentence)
        self._write_sentence(tally.summary(), "bold red" if tally.exit_code == 1 else "bold")
