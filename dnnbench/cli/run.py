"""`dnnbench run`"""

from typing import Any

import click

from dnnbench.backends import installed_runtimes
from dnnbench.cli.execute import execute
from dnnbench.cli.help import Command
from dnnbench.cli.options import all_driver_options, driver_options, run_options, sets_argument
from dnnbench.cli.workloads import model_options, source_of_sets

_OPTIONS = all_driver_options()


@click.command(
    "run",
    cls=Command,
    examples=[
        "run resnet50 --backend native,onednn",
        "run model.onnx -o report.html",
        "run model.gguf --tokens 1 --context 4096",
    ],
    params=[*driver_options(_OPTIONS, show_defaults=False), *model_options(), *run_options()],
)
@sets_argument()
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Check and time built-in sets, YAML files, ONNX or GGUF models, or oneDNN logs.

    'dnnbench list' shows the built-in sets. An option given here overrides the sets' own. A model
    runs whole and then layer by layer, by default on native and each runtime that is installed.
    """
    source = source_of_sets(sets, given, given["backends"] or installed_runtimes())
    return execute(source, _OPTIONS, given)
