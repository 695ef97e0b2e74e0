"""`dnnbench import`"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from dnnbench.cli.claims import check_not_overwritten
from dnnbench.cli.help import Command
from dnnbench.cli.options import option
from dnnbench.cli.workloads import (
    KINDS,
    check_model_options_apply,
    kind_of_model,
    model_options,
    read_workload,
)
from dnnbench.core.digests import mark_of
from dnnbench.core.errors import InputError
from dnnbench.core.values import parse_word
from dnnbench.report.earlier_files import has_content
from dnnbench.spec import DRIVERS

_SEAL = "# While this file matches the mark {}, an import may replace it.\n"


def _sealed(text: str) -> str:
    return text + _SEAL.format(mark_of(text))


def _check_unedited(path: Path) -> None:
    if has_content(path):
        text = path.read_text(encoding="utf-8", errors="replace")
        if text != _sealed(text[: text.rfind("\n", 0, -1) + 1]):
            raise InputError(
                f"{path} has been edited, or is from no import of this release, and is kept; "
                "remove it, or give -o another name"
            )


@click.command(
    "import",
    cls=Command,
    examples=[
        "import model.onnx --shape batch=1 -o model.yaml",
    ],
    params=[
        option("--from", "kind", "KIND", partial(parse_word, "kind", words=KINDS),
               "log, onnx, gguf or batch. [by the name and content]"),
        option("--driver", "driver", "NAME", partial(parse_word, "driver", words=DRIVERS),
               "A batch file's driver. [the first that can read it]"),
        *model_options(),
    ],
)  # fmt: skip
@click.argument("file", default="-")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="SET.yaml", help="[stdout]"
)
def command(file: str, output: Path | None, kind: str | None, **given: Any) -> int:
    """Make a set from a oneDNN log, an ONNX or GGUF model, or a batch file.

    FILE may be - for stdin. Repeated layers are merged, and what is left out is listed.
    """
    check_not_overwritten([output] if output else [], [Path(file)])
    kind = kind or kind_of_model(file)
    check_model_options_apply(given, [kind])
    workload = read_workload(file, kind, given)
    check_not_overwritten([output] if output else [], workload.paths)
    if output:
        _check_unedited(output)
    text = workload.as_yaml(f"Imported from {'stdin' if file == '-' else Path(file).name}")
    if output is None:
        sys.stdout.write(text)
    else:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(_sealed(text), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {output}: {error.strerror}") from None
    click.echo(f"imported {workload.summary()}", err=True)
    return 0
