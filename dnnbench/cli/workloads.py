"""Reads a model, a log or a batch file, for `import` and for the commands that take sets."""

import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dnnbench.backends import BackendSpec
from dnnbench.cli.options import option
from dnnbench.core.errors import InputError, needing_extra
from dnnbench.core.values import parse_integer
from dnnbench.models import hub
from dnnbench.models.problem import unescaped_path
from dnnbench.report.cells import printable
from dnnbench.sets.files import Files
from dnnbench.sets.importing.verbose_lines import MARK, without_ansi_codes
from dnnbench.sets.overrides import Joined, Overrides, Source

if TYPE_CHECKING:
    from dnnbench.cli.gguf_files import GgufFiles
    from dnnbench.cli.model_files import ModelFiles
    from dnnbench.sets.importing.workload import Workload

KINDS = ("log", "onnx", "gguf", "batch")
_MOST_TOKENS, _MOST_CONTEXT = 1 << 17, 1 << 21
_HOW_TO_LOG = "run the application with ONEDNN_VERBOSE=1, and save its stdout as UTF-8"
_MODEL_OPTIONS = {
    "onnx": ("shapes", "inputs", "input_values", "tokens", "context"),
    "gguf": ("tokens", "context"),
}
_FLAGS = {"shapes": "--shape", "input_values": "--input"}
_FROM_PYTORCH = "export it with torch.onnx.export"
_OTHER_MODELS = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".bin"), f"a PyTorch file; {_FROM_PYTORCH}"),
    **dict.fromkeys((".pb", ".h5", ".keras"), "a TensorFlow model; convert it with tf2onnx"),
    ".pt2": f"a program of torch.export; {_FROM_PYTORCH}",
    ".tflite": "a TensorFlow Lite model; convert it with python -m tf2onnx.convert --tflite",
    ".safetensors": "weights without a graph; export their model with optimum-cli export onnx",
    ".ort": "in ONNX Runtime's own format; give the .onnx file that it was made from",
    ".xml": "in OpenVINO's own format; give the .onnx file that it was made from",
}


def _parse_counts(lowest: int, highest: int, text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(parse_integer(n.strip(), lowest, highest) for n in text.split(",")))


def format_of_model(name: str) -> str:
    return "gguf" if Path(name).suffix.lower() == ".gguf" else "onnx"


def model_options() -> list[click.Parameter]:
    return [
        click.Option(
            ["--shape", "shapes"], multiple=True, metavar="NAME=SIZES",
            help="A model's input, as x=1x3x224x224, or a named dimension, as batch=8 or "
            "'length={32..512*2}'. Repeatable.",
        ),
        click.Option(
            ["--inputs"], metavar="FILE.npz", help="A model's inputs, by name. Shapes follow."
        ),
        click.Option(
            ["--input", "input_values"], multiple=True, metavar="NAME=VALUES",
            help="One small input, as scales=0.667,1,0.8. Repeatable.",
        ),
        option(
            "--tokens", "tokens", "LIST", partial(_parse_counts, 1, _MOST_TOKENS),
            "The new tokens in one call of a language model. [1,512; 128 for an encoder]",
        ),
        option(
            "--context", "context", "LIST", partial(_parse_counts, 0, _MOST_CONTEXT),
            "The tokens that it has cached before them. [0]",
        ),
        click.Option(
            ["--no-profile"], is_flag=True,
            help="Do not run a model under a runtime's profiler.",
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
    return any(MARK.search(without_ansi_codes(line)) for line in _lines(path))


def _read(name: str, path: Path, kind: str | None, given: Mapping[str, Any]) -> "Workload":
    from dnnbench.sets.importing.batch_file import import_batch
    from dnnbench.sets.importing.verbose_log import import_log

    if kind in _MODEL_OPTIONS:
        return _model_files(kind, {name: path}, given, is_one_shape=True).imported(name)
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


def check_model_options_apply(given: Mapping[str, Any], kinds: Collection[str | None]) -> None:
    taken = {name for kind in kinds for name in _MODEL_OPTIONS.get(kind or "", ())}
    for name in (name for name in _MODEL_OPTIONS["onnx"] if given[name] and name not in taken):
        takers = " and ".join(kind.upper() for kind, own in _MODEL_OPTIONS.items() if name in own)
        hint = "give --tokens" if "gguf" in kinds else "give --mb to 'dnnbench run'"
        raise InputError(
            f"{_FLAGS.get(name, f'--{name}')} is for {takers} models"
            + f"; for others, {hint}" * (name == "shapes")
        )


def refuse_other_models(name: str) -> None:
    if what := _OTHER_MODELS.get(Path(name).suffix.lower()):
        raise InputError(f"{name} is not ONNX, but {what}")


def _model_files(
    kind: str, names: Mapping[str, Path], given: Mapping[str, Any], is_one_shape: bool = False
) -> "ModelFiles | GgufFiles":
    with needing_extra(kind, f"read {kind.upper()}"):
        if kind == "gguf":
            from dnnbench.cli.gguf_files import GgufFiles

            return GgufFiles(names, given)
        from dnnbench.cli.model_files import ModelFiles
    return ModelFiles(names, given, is_one_shape)


def say_what_is_left_out(workload: "Workload") -> None:
    for line in (*workload.omissions(), *sorted(workload.remarks)):
        click.echo(printable(line), err=True)


def read_workload(file: str, kind: str | None, given: Mapping[str, Any]) -> "Workload":
    """Says on stderr what is left out."""
    name = "stdin" if file == "-" else file
    try:
        with _rereadable(str(hub.model_path(file)) if kind in _MODEL_OPTIONS else file) as path:
            workload = _read(name, path, kind, given)
    except InputError as error:
        raise InputError(re.sub(r"/\S*/dnnbench-piped", lambda _: name, str(error))) from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    say_what_is_left_out(workload)
    if not workload:
        is_silent = kind in (None, "log") and not workload.omissions()
        hint = f"; for a log, {_HOW_TO_LOG}" * is_silent
        raise InputError(f"{name} has no usable layer of any driver{hint}")
    return workload


def kind_of_model(name: str) -> str | None:
    """By its name. None if it is no model."""
    refuse_other_models(name)
    is_file = Path(name).suffix.lower() in (".onnx", ".gguf")
    is_model = (
        is_file or name.startswith(hub.PREFIX) or hub.is_transformers_folder(unescaped_path(name))
    )
    return format_of_model(name) if is_model else None


def _kind_of(name: str) -> str | None:
    """None for a set. A log may have any name but a set's."""
    from dnnbench.sets.yaml_sets import builtin_sets

    path, suffix = Path(name), Path(name).suffix.lower()
    if name.lower() in builtin_sets():
        return None
    if kind := kind_of_model(name) or "log" * (suffix == ".log"):
        return kind
    may_be_log = suffix not in ("", ".yaml", ".yml") and isfile(path)
    return "log" if may_be_log and _is_log(path) else None


def _model_sources(
    names: Sequence[str],
    given: Mapping[str, Any],
    whole: Collection[str],
    layers: bool,
    in_rounds: bool,
) -> dict[str, Callable[[Overrides], Source]]:
    """Those of the formats in `whole` run whole."""
    sources: dict[str, Callable[[Overrides], Source]] = {}
    for kind in dict.fromkeys(map(format_of_model, names)):
        paths = {name: unescaped_path(name) for name in names if format_of_model(name) == kind}
        files = _model_files(kind, {p: hub.model_path(p) for p in paths.values()}, given)
        from dnnbench.sets.models import ModelSource

        families = files.families(kind in whole, layers, in_rounds)
        sources |= {
            n: partial(ModelSource, families[path], files.paths) for n, path in paths.items()
        }
    return sources


def source_of_models(
    names: Sequence[str], given: Mapping[str, Any], in_rounds: bool = False
) -> Callable[[Overrides], Source]:
    """Their whole runs alone."""
    for name in names:
        refuse_other_models(name)
    check_model_options_apply(given, set(map(format_of_model, names)))
    sources = _model_sources(names, given, whole=_MODEL_OPTIONS, layers=False, in_rounds=in_rounds)
    return lambda overrides: Joined([sources[name](overrides) for name in names])


def source_of_sets(
    names: Sequence[str],
    given: Mapping[str, Any],
    backends: Sequence[BackendSpec] = (),
    in_rounds: bool = False,
) -> Callable[[Overrides], Source]:
    """Models and logs among them are imported first. A model also runs whole if one of the backends
    is a runtime, or in a gate both."""
    from dnnbench.sets.yaml_sets import YamlSource

    kinds, files = {name: _kind_of(name) for name in names}, Files()
    check_model_options_apply(given, kinds.values())
    for name in (name for name, kind in kinds.items() if kind == "log"):
        workload = read_workload(name, "log", given)
        click.echo(f"imported {workload.summary()}", err=True)
        files.kept[Path(name)] = [workload.as_yaml(f"Imported from {Path(name).name}")]
    sources: dict[str, Callable[[Overrides], Source]]
    sources = {name: partial(YamlSource, [name], files=files) for name in names}
    if models := [name for name, kind in kinds.items() if kind in _MODEL_OPTIONS]:
        formats = {spec.model_format for spec in backends}
        whole = formats if not in_rounds or len(formats) == 1 else set()
        sources |= _model_sources(models, given, whole, layers=True, in_rounds=in_rounds)
    return lambda overrides: Joined([sources[name](overrides) for name in names])
