"""`dnnbench run`"""

from typing import Any

import click

from dnnbench.cli.execute import execute
from dnnbench.cli.options import all_driver_options, driver_options, run_options
from dnnbench.cli.workloads import model_options, source_of_sets

_OPTIONS = all_driver_options()


@click.command(
    "run",
    params=[*driver_options(_OPTIONS, show_defaults=False), *model_options(), *run_options()],
)
@click.argument("sets", nargs=-1, required=True, metavar="SET...")
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Check and time built-in sets, YAML files, ONNX models or oneDNN logs.

    'dnnbench list' shows the built-in sets. An option given here overrides the sets' own.
    """
    return execute(source_of_sets(sets, given), _OPTIONS, given)
