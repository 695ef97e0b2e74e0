"""`dnnbench op`"""

from typing import Any

import click

from dnnbench.cli.definitions import completed, op_options, source_of_definition
from dnnbench.cli.execute import execute
from dnnbench.cli.help import Command
from dnnbench.cli.options import run_options
from dnnbench.definitions.problem import OpProblem


@click.command(
    "op",
    cls=Command,
    examples=[
        "op add_rmsnorm.py --size 'rows={1,128}' --backend plugin:mine.c,reference",
        "op kernelbench_task.py --backend plugin:model_new.py,torch.compile --dt f32,bf16",
    ],
    params=op_options(run_options()),
)
def command(file: str, **given: Any) -> int:
    """Check and time an operation that you define in numpy or PyTorch.

    The file has the functions inputs and reference, or is a KernelBench task. 'dnnbench plugin new'
    writes a kernel to start from.
    """
    return execute(source_of_definition(file, given), OpProblem.options, completed(given))
