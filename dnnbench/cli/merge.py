"""`dnnbench merge`"""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from dnnbench.cli.claims import claimed
from dnnbench.cli.help import Command
from dnnbench.cli.options import output_options, output_paths
from dnnbench.report.output import Output, make_writer
from dnnbench.runner.merge import Merge


@click.command(
    "merge",
    cls=Command,
    examples=[
        "merge shard1.jsonl shard2.jsonl -o all.jsonl",
    ],
    params=output_options(),
)
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE.jsonl..."
)
def command(files: tuple[Path, ...], **given: Any) -> int:
    """Join the results of a batch's shards.

    Exits with 1 if a problem is missing, is doubled or failed.
    """
    paths = output_paths(given)
    merge = Merge(files)
    make_main = partial(make_writer, given["format"] or "table", is_timed=merge.is_timed)
    with claimed(paths, files), closing(Output(make_main, paths)) as output:
        output.open(total=0)
        for results in merge.groups():
            output.write(None, results)
        complaints = list(merge.complaints())
        output.is_complete = not complaints
    for complaint in complaints:
        click.echo(f"error: {complaint}", err=True)
    return 1 if complaints else output.tally.exit_code
