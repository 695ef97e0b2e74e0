"""`dnnbench report`"""

from pathlib import Path

import click

from dnnbench.cli.claims import check_not_overwritten
from dnnbench.cli.help import Command
from dnnbench.core.errors import InputError, file_errors, needing_extra
from dnnbench.runner.result_files import read_results

_SUFFIXES = (".html", ".png", ".svg")


@click.command(
    "report",
    cls=Command,
    examples=[
        "report results.jsonl -o report.html -o plots.png",
    ],
)
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="RESULTS.jsonl..."
)
@click.option(
    "-o", "--output", "outputs", type=click.Path(path_type=Path), multiple=True, metavar="FILE",
    default=["report.html"], help="A .html page, or the plots as .png or .svg. [report.html]",
)  # fmt: skip
def command(files: tuple[Path, ...], outputs: tuple[Path, ...]) -> int:
    """Sum results up, and draw a roofline, times, speed-ups and sweeps."""
    for path in outputs:
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(
                f"-o {path}: the extension names the format; use {', '.join(_SUFFIXES)}"
            )
    with needing_extra("report", "draw"):
        from dnnbench.report import page, plots, series
    check_not_overwritten(outputs, files)
    rows = series.rows_of({path: read_results(path) for path in files})
    for path in outputs:
        format_ = path.suffix.lower()[1:]
        content = page.render(rows).encode() if format_ == "html" else plots.picture(rows, format_)
        with file_errors("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        click.echo(f"wrote {path}", err=True)
    return 0
