"""The verdicts of `dnnbench compare`, in each output format."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TextIO
from xml.etree.ElementTree import SubElement

from dnnbench.core.comparison import Comparison
from dnnbench.report.cells import printable, three_digits
from dnnbench.report.formats import WriteAll, markdown_table, markdown_text, record_writers
from dnnbench.report.junit import JunitSuite, junit_case

UNPAIRED = (
    "Timing verdicts are unpaired: the two runs met different noise. "
    "They fail the run only with --strict."
)
_HEADINGS = ("layer", "verdict", "speedup", "interval", "base ms", "new ms")
_COLOURS = {"slower": "red", "failing": "red", "faster": "green", "fixed": "green", "same": ""}
_UNREMARKABLE = ("same", "inconclusive", "skipped", "untimed")
_NOT_RUN = ("skipped", "lost", "broken")
_WIDEST_LABEL = 40
Comparisons = Sequence[Comparison]


def _labels(comparisons: Comparisons) -> list[str]:
    """A name, with whatever it takes to tell the rows of that name apart."""
    is_swept = len({(each.isa, each.threads) for each in comparisons if each.isa}) > 1
    has_sides = len({each.new for each in comparisons if each.new}) > 1
    problems = Counter(name for name, _ in {(each.name, each.problem) for each in comparisons})
    return [
        printable(
            (each.name if each.name and problems[each.name] == 1 else f"{each.name} {each.problem}")
            + (f" [{each.isa}, threads {each.threads}]" if is_swept and each.isa else "")
            + (f" on {each.new}" if has_sides and each.new else "")
        ).strip()
        for each in comparisons
    ]


def _cells(each: Comparison) -> list[str]:
    has_interval = each.speedup_low and each.speedup_high
    return [
        each.verdict,
        f"{each.speedup:.3f}x" if each.speedup else "",
        f"{each.speedup_low:.3f} to {each.speedup_high:.3f}" if has_interval else "",
        three_digits(each.base_ms),
        three_digits(each.new_ms),
    ]


def summary(comparisons: Comparisons) -> str:
    counts = Counter(each.verdict for each in comparisons if each.kind == "problem")
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no problems"
    culprits = [
        n for n, each in zip(_labels(comparisons), comparisons, strict=True) if each.regressed
    ]
    if any(each.verdict == "aborted" for each in comparisons):
        return f"Incomplete, since the gate was stopped: {tally}"
    if not culprits:
        return f"No confirmed regression: {tally}"
    return f"Regression in {', '.join(culprits[:10])}{', ...' * (len(culprits) > 10)}: {tally}"


def _footnotes(comparisons: Comparisons) -> list[str]:
    return [UNPAIRED] * any(each.speedup and not each.paired for each in comparisons)


def _table(comparisons: Comparisons, stream: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    console, labels = Console(file=stream, highlight=False, soft_wrap=True), _labels(comparisons)
    width = min(max(map(len, [*labels, _HEADINGS[0]])), _WIDEST_LABEL)

    def show(label: str, cells: Sequence[str], style: str) -> None:
        start = f"{label:<{width}}" if len(label) <= width else f"{label}\n{'':<{width}}"
        text = "{}  {:<12} {:>8}  {:>14} {:>8} {:>8}".format(start, *cells)
        console.print(Text(text.rstrip(), style))

    show(_HEADINGS[0], _HEADINGS[1:], "bold")
    for label, each in zip(labels, comparisons, strict=True):
        colour = _COLOURS.get(each.verdict, "yellow")
        show(label, _cells(each), f"bold {colour}" if each.kind == "mean" else colour)
        for line in (each.reason, each.repro if each.regressed else None):
            if line:
                console.print(Text(f"    {printable(line)}"))
    for line in (*_footnotes(comparisons), summary(comparisons)):
        console.print(Text(line))


def _markdown(comparisons: Comparisons, stream: TextIO) -> None:
    """What changed comes first, and the rest is folded away, as suits a comment."""
    changed, others = list[list[str]](), list[list[str]]()
    for label, each in zip(_labels(comparisons), comparisons, strict=True):
        rows = others if each.kind != "mean" and each.verdict in _UNREMARKABLE else changed
        rows.append([label, *_cells(each), each.reason or ""])
    table = partial(markdown_table, (*_HEADINGS, "reason"), _HEADINGS[2:])
    stream.write(f"**{markdown_text(summary(comparisons))}**\n")
    if changed:
        stream.write(f"\n{table(changed)}")
    if others:
        stream.write(f"\n<details><summary>{len(others)} more</summary>\n\n")
        stream.write(f"{table(others)}\n</details>\n")
    stream.writelines(f"\n{markdown_text(line)}\n" for line in _footnotes(comparisons))


def _junit(comparisons: Comparisons, stream: TextIO) -> None:
    suite = JunitSuite()
    for label, each in zip(_labels(comparisons), comparisons, strict=True):
        case = junit_case([each.driver or "all"], label)
        words = (*_cells(each)[:3], each.reason, None if each.paired else "(unpaired)")
        message = printable(" ".join(filter(None, words)))
        if each.regressed:
            failure = SubElement(case, "failure", type=each.verdict, message=message)
            failure.text = f"{printable(each.repro or '')}\n{message}".lstrip()
        elif each.verdict == "aborted":
            SubElement(case, "error", message=message).text = message
        elif each.verdict in _NOT_RUN:
            SubElement(case, "skipped", message=message).text = message
        else:
            SubElement(case, "system-out").text = message
        suite.add(case)
    suite.write(stream, "dnnbench compare")


WRITERS: dict[str, WriteAll] = {
    "table": _table, "markdown": _markdown, "junit": _junit, **record_writers(Comparison),
}  # fmt: skip
