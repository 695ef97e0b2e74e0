"""Pieces of HTML. Whatever comes from a result stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from dnnbench.report.cells import printable, three_digits

# A browser sorts a table of so many at once.
MOST_ROWS = 5000


def text(value: object) -> str:
    return escape(printable("" if value is None else str(value)))


def cell(value: object, tooltip: str | None = None) -> str:
    title = f' title="{text(tooltip)}"' if tooltip else ""
    return f"<td{title}>{text(value)}</td>"


def number(value: float | None, shown: str | None = None, is_best: bool = False) -> str:
    """It sorts by `value`."""
    shown, kind = three_digits(value) if shown is None else shown, ' class="best"' * is_best
    return f'<td data-value="{value or 0}"{kind}>{text(shown)}</td>'


def row(cells: Iterable[str], kind: str = "") -> str:
    return f"""<tr{f' class="{kind}"' * bool(kind)}>{"".join(cells)}</tr>"""


def headings(names: Iterable[str], kind: str) -> list[str]:
    return [f'<th class="{kind}"><button>{text(name)}</button></th>' for name in names]


def table(head: Sequence[str], rows: Iterable[str], attributes: str) -> str:
    body = "\n".join(rows)
    return (
        f'<div class="scrolls rows"><table {attributes}><thead>{row(head)}</thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )


def paragraphs(sentences: Iterable[str | None], kind: str = "note") -> str:
    return "".join(f'<p class="{kind}">{text(each)}</p>\n' for each in sentences if each)
