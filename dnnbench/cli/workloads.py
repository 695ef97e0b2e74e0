"""Reads a model, a log or a batch file, for `import` and for the commands that take sets."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dnnbench.core.errors import InputError, needing_extra
from dnnbench.report.cells import printable
from dnnbench.sets.files import exists
from dnnbench.sets.importing.verbose_lines import MARK, uncoloured
from dnnbench.sets.overrides import Overrides, Source

if TYPE_CHECKING:
    from dnnbench.sets.importing.workload import Workload

KINDS = ("log", "onnx", "batch")
_HOW_TO_LOG = "run the application with ONEDNN_VERBOSE=1, and save its stdout as UTF-8"


def model_options() -> list[click.Parameter]:
    return [
        click.Option(
            ["--shape", "shapes"], multiple=True, metavar="NAME=SIZES",
            help="An ONNX input, as x=1x3x224x224, or a symbol, as batch=8. Repeatable.",
        ),
        click.Option(
            ["--no-profile"], is_flag=True,
            help="Do not run an ONNX model once, to learn the share of what is left out.",
        ),
    ]  # fmt: skip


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


def _is_log(path: Path) -> bool:
    return any(MARK.search(uncoloured(line)) for line in _lines(path))


def _read(path: Path, kind: str | None, given: Mapping[str, Any]) -> "Workload":
    from dnnbench.sets.importing.batch_file import import_batch
    from dnnbench.sets.importing.verbose_log import import_log

    if kind == "onnx":
        with needing_extra("onnx", "read ONNX"):
            from dnnbench.sets.importing.onnx_model import import_model
        return import_model(path, given["shapes"], may_run=not given["no_profile"])
    if kind == "batch" or (not kind and given["driver"]):
        return import_batch(path, given["driver"])
    if kind == "log" or _is_log(path):
        return import_log(_lines(path))
    try:
        return import_batch(path, None)
    except InputError as error:
        raise InputError(
            f"there is no oneDNN verbose line here; for a log, {_HOW_TO_LOG}. "
            f"For a model, give --from onnx. Nor does it read {error}"
        ) from None


def check_shapes_apply(given: Mapping[str, Any], kinds: Sequence[str | None]) -> None:
    if given["shapes"] and "onnx" not in kinds:
        raise InputError("--shape is for ONNX models; for other sets, give --mb to 'dnnbench run'")


def read_workload(file: str, kind: str | None, given: Mapping[str, Any]) -> "Workload":
    """Says on stderr what is left out."""
    name = "stdin" if file == "-" else file
    try:
        with _rereadable(file) as path:
            workload = _read(path, kind, given)
    except InputError as error:
        raise InputError(re.sub(r"/\S*/dnnbench-piped", lambda _: name, str(error))) from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    for line in (*workload.omissions(), *sorted(workload.remarks)):
        click.echo(printable(line), err=True)
    if not workload:
        is_silent = kind in (None, "log") and not workload.omissions()
        hint = f"; for a log, {_HOW_TO_LOG}" * is_silent
        raise InputError(f"{name} has no usable layer of any driver{hint}")
    return workload


def _kind_of(name: str) -> str | None:
    """None for a set. A log may have any name but a set's."""
    path, suffix = Path(name), Path(name).suffix.lower()
    if suffix in (".onnx", ".log"):
        return suffix[1:]
    may_be_log = suffix not in ("", ".yaml", ".yml") and exists(path) and path.is_file()
    return "log" if may_be_log and _is_log(path) else None


def source_of_sets(names: Sequence[str], given: Mapping[str, Any]) -> Callable[[Overrides], Source]:
    """Models and logs among them are imported first."""
    from dnnbench.sets.yaml_sets import YamlSource

    kinds, imported = {name: _kind_of(name) for name in names}, {}
    check_shapes_apply(given, list(kinds.values()))
    for name in filter(kinds.get, kinds):
        workload = read_workload(name, kinds[name], given)
        click.echo(f"imported {workload.summary()}", err=True)
        imported[name] = workload.as_yaml(f"Imported from {Path(name).name}")
    return partial(YamlSource, names, imported=imported)
