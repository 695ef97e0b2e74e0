"""`dnnbench diff`"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from dnnbench.backends import BackendSpec, installed_runtimes, parse_backends
from dnnbench.cli import completion, options
from dnnbench.cli.claims import claimed
from dnnbench.cli.execute import Given, chosen_settings
from dnnbench.cli.help import Command
from dnnbench.cli.workloads import format_of_model, model_options, refuse_other_models
from dnnbench.core.errors import InputError, SetupError, file_errors, needing_extra
from dnnbench.core.host import MOST_THREADS, default_threads
from dnnbench.core.settings import Settings, parse_max_ms, parse_timeout
from dnnbench.core.values import parse_integer, parse_number
from dnnbench.models.problem import FPMATH
from dnnbench.report.output import format_of, page_writer

if TYPE_CHECKING:
    from dnnbench.models.differences.findings import Findings

_TRIES, _MOST_TRIES, _BUDGET_MS = 12, 10_000, 1000
_RUNTIMES = ("openvino", "onnxruntime")
_USAGE = "give two files, as in diff f32.onnx int8.onnx, or one with --backend openvino,onnxruntime"


def _parse_limit(text: str) -> float:
    limit = parse_number(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    if not 0 <= limit < float("inf"):
        raise InputError("give a share of the outputs' size, such as 0.02 or 2%")
    return limit


def _backends(files: int, given: Sequence[BackendSpec]) -> tuple[BackendSpec, BackendSpec]:
    """The reference's, and the candidate's."""
    specs = given or installed_runtimes(["onnx"])[1 - files :]
    if not specs:
        raise SetupError(
            "no runtime is installed. Install dnnbench's 'onnxruntime' or 'openvino' extra "
            "(pip install '.[onnxruntime,openvino]' in its checkout)"
        )
    if any(spec.model_format != "onnx" for spec in specs):
        raise InputError(f"--backend: a whole ONNX model runs on {' or '.join(_RUNTIMES)}")
    if files + len(specs) != 3:
        raise InputError(
            _USAGE + ". One difference is shown at a time" * (len(specs) == files == 2)
        )
    return specs[-1], specs[0]


def _outputs(paths: Sequence[Path], files: int) -> dict[Path, str]:
    """The format of each."""
    formats = {p: "onnx" if p.suffix.lower() == ".onnx" else format_of(p) for p in paths}
    if "html" in formats.values():
        page_writer()  # A missing extra must not come to light after the run.
    if "onnx" in formats.values() and files == 1:
        raise InputError("-o FILE.onnx writes a mix of two files, and there is only one")
    return dict({path.resolve(): (path, each) for path, each in formats.items()}.values())


@contextmanager
def _status() -> Iterator[Callable[[str], None]]:
    """A line that changes only between steps, since a spinner would run beside the timed calls."""

    def say(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\033[K{text}{'...' * bool(text)}", err=True, nl=False)

    try:
        yield say
    finally:
        say("")


def _write(findings: "Findings", outputs: dict[Path, str], given: Given) -> None:
    from dnnbench.models.differences.mixing import save_model
    from dnnbench.report.differences import write_findings

    format_ = given["format"] or "table"
    write_findings(findings, format_, sys.stdout, given["verbose"])
    if format_ not in ("table", "markdown"):
        write_findings(findings, "table", sys.stderr, False)
    for path, format_ in outputs.items():
        with file_errors("write", path):
            if format_ != "onnx":
                with path.open(
                    "w", encoding="utf-8", errors="backslashreplace", newline=""
                ) as file:
                    write_findings(findings, format_, file, True)
            elif findings.mixed:
                save_model(findings.mixed, path)
            else:
                click.echo(f"{path} is not written, since there is no advice", err=True)
                if not path.stat().st_size:
                    path.unlink()


@click.command(
    "diff",
    cls=Command,
    examples=[
        "diff f32.onnx int8.onnx --inputs sentence.npz -o diff.html",
        "diff model.onnx --backend openvino,onnxruntime --max-error 2%",
    ],
    params=[
        options.option("--max-error", "limit", "ERROR", _parse_limit,
                       "Exit with 1 if an output is further off, as in 0.02 or 2%."),
        options.option("--tries", "tries", "N", partial(parse_integer, highest=_MOST_TRIES),
                       f"Try the N worst layers in float; 0 for no advice. [{_TRIES}]"),
        *options.driver_options([FPMATH], show_defaults=False),
        *options.without(model_options(), "no_profile"),
        options.option("--backend", "backends", "LIST", parse_backends,
                       "For two files, openvino or onnxruntime[:LIB]. For one file, two of these, "
                       "of which the last is the reference. [those installed]",
                       completion.of_words(_RUNTIMES)),
        options.option("--threads", "threads", "N",
                       partial(parse_integer, lowest=1, highest=MOST_THREADS),
                       "[OMP_NUM_THREADS, or the physical cores]"),
        options.option("--seed", "seed", "N", partial(parse_integer, highest=2**63 - 1),
                       "Seed of the inputs that are made up. [0]"),
        options.option("--max-ms-per-prb", "max_ms", "MS", parse_max_ms,
                       f"How long to time each model. [{_BUDGET_MS}]"),
        options.option("--timeout", "timeout", "SECONDS", parse_timeout,
                       "Limit for each step. [600]"),
        *options.without(options.output_options(), "outputs"),
        click.Option(["-o", "--output", "outputs"], type=click.Path(path_type=Path), multiple=True,
                     metavar="FILE", help="Also write a .jsonl, .csv, .md, .xml or .html; or as "
                     ".onnx, the model that was advised. Repeatable."),
        click.Option(["-v", "--verbose"], is_flag=True, help="List every tensor."),
    ],
)  # fmt: skip
@options.sets_argument("REFERENCE.onnx [OTHER.onnx]")
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Show what quantizing or another runtime gains, and which layer it breaks.

    Runs both on the same inputs. Gives the speed-up, the error of each output and each layer, and
    the layers to leave in float.
    """
    if len(sets) > 2:
        raise InputError(_USAGE)
    for name in sets:
        refuse_other_models(name)
        if format_of_model(name) == "gguf":
            raise InputError(
                f"{name} is not ONNX, but GGUF; compare its quality with llama-perplexity "
                "--kl-divergence, and its speed with 'dnnbench model'"
            )
    backends, outputs = (
        _backends(len(sets), given["backends"] or ()),
        _outputs(given["outputs"], len(sets)),
    )
    with needing_extra("onnx", "read ONNX"):
        from dnnbench.cli.model_pair import ModelPair
        from dnnbench.models.differences.findings import Findings, Side
        from dnnbench.runner.differences.session import find_differences
    settings = Settings(**{"max_ms": _BUDGET_MS, **chosen_settings(given)})
    tries = _TRIES if given["tries"] is None else given["tries"]
    pair = ModelPair(sets[0], sets[-1], given)
    with claimed(outputs, pair.paths), TemporaryDirectory(prefix="dnnbench-") as folder:
        problems, inputs = pair.problems(settings.seed, Path(folder))
        first, second = (Side(p, spec.typed) for p, spec in zip(problems, backends, strict=True))
        findings = Findings(
            first, second, inputs, given["limit"], given["threads"] or default_threads()
        )
        with _status() as say:
            findings = find_differences(findings, backends, settings, tries, Path(folder), say)
        _write(findings, outputs, given)
    return int(any(map(findings.fails, findings.outputs)))
