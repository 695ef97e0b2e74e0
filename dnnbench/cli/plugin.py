"""`dnnbench plugin new`"""

from pathlib import Path
from typing import Any

import click

from dnnbench.cli.definitions import DefinitionFile, size_option
from dnnbench.cli.help import Command, Group
from dnnbench.core.errors import InputError, file_errors
from dnnbench.definitions import starter
from dnnbench.definitions.problem import OpProblem

_WRITERS = {".c": starter.in_c, ".cpp": starter.in_c, ".py": starter.in_python}
_EXAMPLE = "plugin new add_rmsnorm.py -o mine.c"


@click.command("new", cls=Command, examples=[_EXAMPLE], params=[size_option()])
@click.argument("file", type=click.Path(), metavar="FILE.py")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="FILE",
    help="A new .c, .cpp or .py file. [C, on stdout]",
)  # fmt: skip
def _new(file: str, output: Path | None, **given: Any) -> int:
    """Write a kernel to start from, with the tensors and sizes of a definition."""
    if not (write := _WRITERS.get(output.suffix if output else ".c")):
        raise InputError(f"-o {output}: the name must end in .c, .cpp or .py")
    signature, *_ = DefinitionFile(file, given).signatures()
    if signature.failure:
        raise InputError(signature.failure[1])
    text = write(OpProblem(signature))
    if output:
        with file_errors("write", output), output.open("x", encoding="utf-8") as stream:
            stream.write(text)
    else:
        click.echo(text, nl=False)
    return 0


command = Group("plugin", [_new], help="Start a kernel of your own.", examples=[_EXAMPLE])
