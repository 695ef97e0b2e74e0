"""`dnnbench import`"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from dnnbench.cli.claims import check_not_overwritten
from dnnbench.cli.options import option
from dnnbench.core.errors import InputError, needing_extra
from dnnbench.core.values import parse_word
from dnnbench.primitives import DRIVERS
from dnnbench.report.cells import printable
from dnnbench.sets.importing.batch_file import import_batch
from dnnbench.sets.importing.verbose_log import MARK, import_log
from dnnbench.sets.importing.workload import Workload

_KINDS = ("log", "onnx", "batch")
_HOW_TO_LOG = "run the application with ONEDNN_VERBOSE=1, and save its stdout as UTF-8"


@contextmanager
def _rereadable(name: str) -> Iterator[Path]:
    """A file is read once to tell its kind and again for its content, which a pipe forbids."""
    if name != "-" and Path(name).is_file():
        yield Path(name)
        return
    with tempfile.TemporaryDirectory() as folder, click.open_file(name, "rb") as stream:
        with Path(folder, "dnnbench-piped").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield Path(copy.name)


def _lines(path: Path) -> Iterator[str]:
    """An application may print any bytes between the lines that matter."""
    with path.open(encoding="utf-8", errors="replace") as file:
        yield from file


def _read(path: Path, kind: str | None, shapes: Sequence[str], driver: str | None) -> Workload:
    if kind == "onnx":
        with needing_extra("onnx", "read ONNX"):
            from dnnbench.sets.importing.onnx_model import import_model
        return import_model(path, shapes)
    if shapes:
        raise InputError("--shape is for ONNX models; for other sets, give --mb to 'dnnbench run'")
    if kind == "batch" or (not kind and driver):
        return import_batch(path, driver)
    if kind == "log" or any(map(MARK.search, _lines(path))):
        return import_log(_lines(path))
    try:
        return import_batch(path, None)
    except InputError as error:
        raise InputError(
            f"there is no oneDNN verbose line here; for a log, {_HOW_TO_LOG}. "
            f"For a model, give --from onnx. Nor does it read {error}"
        ) from None


@click.command(
    "import",
    params=[
        option("--from", "kind", "KIND", partial(parse_word, "kind", words=_KINDS),
               "log, onnx or batch. [by the name and content]"),
        option("--driver", "driver", "NAME", partial(parse_word, "driver", words=DRIVERS),
               "A batch file's driver. [the first that can read it]"),
    ],
)  # fmt: skip
@click.argument("file", default="-")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="SET.yaml", help="[stdout]"
)
@click.option(
    "--shape", "shapes", multiple=True, metavar="NAME=SIZES",
    help="An ONNX input, as x=1x3x224x224, or a symbolic dimension, as batch=8. Repeatable.",
)  # fmt: skip
def command(
    file: str, output: Path | None, shapes: tuple[str, ...], kind: str | None, driver: str | None
) -> int:
    """Make a set from a oneDNN log, an ONNX model or a batch file.

    FILE may be - for stdin. Repeated layers are merged, and what is left out is listed.
    """
    check_not_overwritten([output] if output else [], [Path(file)])
    name = "stdin" if file == "-" else file
    kind = kind or ("onnx" if Path(file).suffix.lower() == ".onnx" else None)
    try:
        with _rereadable(file) as path:
            workload = _read(path, kind, shapes, driver)
    except InputError as error:
        raise InputError(re.sub(r"/\S*/dnnbench-piped", lambda _: name, str(error))) from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    check_not_overwritten([output] if output else [], workload.paths)
    for line in (*workload.omissions(), *sorted(workload.remarks)):
        click.echo(printable(line), err=True)
    if not workload:
        hint = f"; for a log, {_HOW_TO_LOG}" * (
            kind in (None, "log") and not any(workload.omissions())
        )
        raise InputError(f"{name} has no usable layer of any driver{hint}")
    text = workload.as_yaml(f"Imported from {Path(name).name}")
    if output is None:
        sys.stdout.write(text)
    else:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(text)
        except OSError as error:
            raise InputError(f"cannot write {output}: {error.strerror}") from None
    click.echo(f"imported {workload.summary()}", err=True)
    return 0
