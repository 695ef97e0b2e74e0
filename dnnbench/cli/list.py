"""`dnnbench list`"""

import click

from dnnbench.cli import completion
from dnnbench.cli.help import Command
from dnnbench.core.errors import warn
from dnnbench.report.cells import printable
from dnnbench.sets.yaml_sets import YamlSource, builtin_sets


@click.command(
    "list",
    cls=Command,
    examples=[
        "list bert_base",
    ],
)
@click.argument("sets", nargs=-1, metavar="[SET]...", shell_complete=completion.sets)
def command(sets: tuple[str, ...]) -> int:
    """Show the built-in sets, or the problems of some sets."""
    if not sets:
        for name in builtin_sets():
            source = YamlSource([name])
            click.echo(f"{name:<15}{source.survey().size:>3}  {source.description}")
        return 0
    source = YamlSource(sets)
    if not source.survey().size:
        warn("there is no problem in " + ", ".join(sets))
    for family in source.families():
        for entry in family.entries():
            name = printable(entry.name) + (f"*{entry.count}" if entry.count != 1 else "")
            click.echo(f"{name:<18} {entry.problem.driver} {entry.problem}")
    return 0
