"""`dnnbench history`"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from dnnbench.cli.execute import NOTHING_RAN
from dnnbench.cli.help import Command
from dnnbench.cli.options import option, parse_threshold
from dnnbench.compare.history import history_of
from dnnbench.core.errors import warn
from dnnbench.core.values import parse_word
from dnnbench.report.history import WRITERS
from dnnbench.runner.result_files import read_results
from dnnbench.sets.match import compile_match

_THRESHOLD = 0.05


@click.command(
    "history",
    cls=Command,
    examples=[
        "history runs/*.jsonl --match s4b2",
    ],
    params=[
        option("--by", "by", "WHAT", partial(parse_word, "choice", words=("commit", "date")),
               "commit pools the runs of a commit, and date keeps every run apart. [commit]"),
        option("--threshold", "threshold", "PERCENT", parse_threshold,
               "The smallest change that counts. [5]"),
        option("--match", "match", "REGEX", compile_match,
               "Show only problems whose options, descriptor or name match (POSIX basic)."),
        option("--format", "format", "NAME", partial(parse_word, "format", words=tuple(WRITERS)),
               f"{', '.join(WRITERS)}. [table]"),
    ],
)  # fmt: skip
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE.jsonl..."
)
def command(files: tuple[Path, ...], **given: Any) -> int:
    """Follow each problem's time by commit or date, and find where it stepped."""
    match = given["match"]
    results = [
        result
        for path in {path.resolve(): path for path in files}.values()
        for result in read_results(path)
        if not match or match.search(result.problem) or match.search(result.name)
    ]
    threshold = _THRESHOLD if given["threshold"] is None else given["threshold"]
    history = history_of(results, given["by"] != "date", threshold)
    if not history:
        warn("there is nothing to show: no problem ran, or none matches")
        return NOTHING_RAN
    WRITERS[given["format"] or "table"](history, sys.stdout)
    return 0
