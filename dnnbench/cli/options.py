"""The options that `run` and the driver commands share."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any

import click

from dnnbench.backends import BackendSpec, parse_backends
from dnnbench.cli import completion
from dnnbench.core import settings
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, at, warn
from dnnbench.core.host import MOST_THREADS
from dnnbench.core.isa import ISAS
from dnnbench.core.options import Option
from dnnbench.core.tuned import DEFAULT_FILE
from dnnbench.core.values import parse_integer, parse_number, parse_word
from dnnbench.report.output import FORMATS, format_of, page_writer
from dnnbench.sets.match import compile_match
from dnnbench.sets.state import parse_impl_filter
from dnnbench.spec import DRIVERS, find_driver

# A short --timeout is meant for kernels, and an import of JAX alone takes seconds.
_LEAST_TO_LOAD = 10


def _parse_list(parse: Callable[[str], Any], text: str) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(parse(item.strip()) for item in text.split(",")))


def _parse_count(text: str) -> int:
    return parse_integer(text, 1, MOST_THREADS)


def parse_threshold(text: str) -> float:
    percent = parse_number(text.removesuffix("%").strip())
    if not 0 <= percent < float("inf"):
        raise InputError("give a percentage, such as 5")
    return percent / 100


def _parse_shard(text: str) -> tuple[int, int]:
    """Counted from 0."""
    number, slash, count = text.partition("/")
    if not slash:
        raise InputError("expected I/N, as in 1/4")
    shards = parse_integer(count, 1)
    return parse_integer(number, 1, shards) - 1, shards


def _parse_folder(text: str) -> Path:
    if not exists(Path(text)) or not Path(text).is_dir():
        raise InputError(f"there is no folder {text}")
    return Path(text).absolute()


def option(
    flag: str,
    name: str,
    metavar: str,
    parse: Callable[[str], Any],
    text: str,
    complete: completion.Completer | None = None,
) -> click.Option:
    """Its value is None unless the user gives one."""

    def convert(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
        with at(flag):
            return parse(value) if value and not context.resilient_parsing else None

    return click.Option(
        [flag, name], metavar=metavar, callback=convert, help=text, shell_complete=complete
    )


def sets_argument(metavar: str = "SET...", required: bool = True) -> Callable[[Any], Any]:
    return click.argument(
        "sets", nargs=-1, required=required, metavar=metavar, shell_complete=completion.sets
    )


def target_options() -> list[click.Parameter]:
    parse_isa = partial(parse_word, "ISA", words=(*ISAS, "all"))
    return [
        option("--isa", "isas", "LIST", partial(_parse_list, parse_isa),
               f"{', '.join(ISAS)}, or all that run here. Caps the peers too. [our best]",
               completion.of_words((*ISAS, "all"))),
        option("--threads", "threads", "LIST", partial(_parse_list, _parse_count),
               "Thread counts. [OMP_NUM_THREADS, or the physical cores]"),
    ]  # fmt: skip


def output_options(has_page: bool = True) -> list[click.Parameter]:
    suffixes = ".jsonl, .csv, .md, .xml or .html" if has_page else ".jsonl, .csv, .md or .xml"
    return [
        option("--format", "format", "NAME", partial(parse_word, "format", words=FORMATS),
               f"For stdout: {', '.join(FORMATS)}. [table]", completion.of_words(FORMATS)),
        click.Option(["-o", "--output", "outputs"], type=click.Path(path_type=Path), multiple=True,
                     metavar="FILE", help=f"Also write a {suffixes}. Repeatable."),
    ]  # fmt: skip


def output_paths(given: Mapping[str, Any], has_page: bool = True) -> list[Path]:
    for path in given["outputs"]:
        if format_of(path, has_page) == "html":
            page_writer()  # A missing extra must not come to light after the run.
    return list({path.resolve(): path for path in given["outputs"]}.values())


def _parse_words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"--plugin-flags: {str(error).lower()}") from None


def seconds_to_load(given: Mapping[str, Any]) -> float:
    return float(max(given.get("timeout") or settings.Settings().timeout, _LEAST_TO_LOAD))


def with_plugin_options(
    specs: Sequence[BackendSpec], given: Mapping[str, Any]
) -> tuple[BackendSpec, ...]:
    flags = tuple(word for text in given["plugin_flags"] for word in _parse_words(text))
    plugins = [spec for spec in specs if spec.kind == "plugin"]
    if flags and all(spec.argument.endswith((".py", ".so")) for spec in plugins):
        warn("--plugin-flags has no effect, since no plug-in is built from source")
    if not plugins:
        return tuple(specs)
    seconds = seconds_to_load(given)
    located = partial(replace, flags=flags, folder=os.getcwd(), seconds_to_load=seconds)
    return tuple(located(spec) if spec in plugins else spec for spec in specs)


def own_options(timeout: int = 600) -> list[click.Parameter]:
    """Those that benchdnn lacks."""
    return [
        option("--backend", "backends", "LIST", parse_backends,
               "native[:DIR|:git:REF], onednn[:LIBDNNL], onnxruntime, torch, openvino, "
               "ggml[:DIR], opencl[:INDEX] or plugin:FILE. Several are timed in turns, against the "
               "last. [native]", completion.backends),
        click.Option(["--plugin-flags"], multiple=True, metavar="WORDS",
                     help="More sources, includes, libraries and flags for building a plug-in. "
                     "Repeatable."),
        *target_options(),
        option("--fill", "fills", "LIST", settings.parse_fills,
               "The data to check on: exact, real or hard. [exact,real]",
               completion.of_words(settings.FILLS)),
        option("--seed", "seed", "N", partial(parse_integer, highest=2**63 - 1),
               "Seed of the data. [0]"),
        option("--fresh-seed", "fresh_seed", "N", partial(parse_integer, highest=2**63 - 1),
               "Seed of the new inputs of later calls. [by chance if timed, or else --seed]"),
        *output_options(),
        option("--label", "label", "TEXT", str, "Stored in each record, for 'dnnbench history'."),
        click.Option(["--resume"], is_flag=True, help="Skip what the .jsonl output holds."),
        option("--timeout", "timeout", "SECONDS", settings.parse_timeout,
               f"Limit for one problem, builds not counted. [{timeout}]"),
        option("--jobs", "jobs", "N", _parse_count,
               "Problems checked at once; 1 whenever something is timed. [the cores]"),
        option("--shard", "shard", "I/N", _parse_shard, "Run every Nth problem, from the Ith."),
        option("--scheduler", "scheduler", "ADDRESS", str, "Run on this Dask scheduler's workers."),
        option("--dump", "dump", "DIR", lambda text: Path(text).absolute(),
               "Write each problem's tensors to DIR/<index>/*.npy."),
        option("--load", "load", "DIR", _parse_folder,
               "Read the inputs from DIR/<tensor>.npy, in place of the fills."),
        option("--tuned", "tuned", "FILE", Path,
               f"The file of tuned plans. [DNNBENCH_TUNED, or ./{DEFAULT_FILE} if it exists]"),
        click.Option(["--no-tuned"], is_flag=True, help="Use no tuned plan."),
    ]  # fmt: skip


def run_options(
    round_ms: int | None = None, mode: str = "CP", timeout: int = 600, budget_ms: int = 500
) -> list[click.Parameter]:
    """The arguments are the defaults that the help gives."""
    budget = f" in one round. [{round_ms}]" if round_ms else f". [{budget_ms}]"
    return [
        option("--mode", "mode", "LETTERS", settings.parse_mode,
               f"C checks, P times, CP does both; also L, I, R, B, F and S. [{mode}]"),
        option("--max-ms-per-prb", "max_ms", "MS", settings.parse_max_ms,
               f"How long to time each problem on each backend{budget}"),
        option("--fix-times-per-prb", "fix_times", "N", parse_integer,
               "Time exactly N calls instead."),
        option("--cold-cache", "cold_cache", "WHAT", settings.parse_cold_cache,
               "Evict wei or all from the caches before each timed call, or with auto leave the "
               "weights as cold as their model does. [none; auto for a model's layers]"),
        option("--match", "match", "REGEX", compile_match,
               "Run only problems whose options, descriptor or name match (POSIX basic)."),
        option("--start", "start", "N", parse_integer, "Skip the first N problems."),
        option("--impl", "impl", "LIST", partial(parse_impl_filter, "impl"),
               "Use only kernels whose name has one of these parts."),
        option("--skip-impl", "skip_impl", "LIST", partial(parse_impl_filter, "skip-impl"),
               "Use no kernel whose name has one of these parts."),
        click.Option(["-v", "--verbose"], is_flag=True,
                     help="Explain each row: its plan, what bounds it, and what costs time."),
        *own_options(timeout),
    ]  # fmt: skip


def parameter_name(driver_option: Option) -> str:
    return "driver_" + driver_option.name.replace("-", "_")


def without(options: Iterable[click.Parameter], *names: str) -> list[click.Parameter]:
    return [each for each in options if each.name not in names]


def all_driver_options() -> list[Option]:
    """Each name once, for sets, which may hold any driver's problems."""
    by_name: dict[str, Option] = {}
    for name in DRIVERS:
        for each in find_driver(name).options:
            by_name.setdefault(each.name, each)
    return list(by_name.values())


def _driver_option(each: Option, show_default: bool) -> click.Option:
    names = [*(f"--{name}" for name in (each.name, each.alias) if name), parameter_name(each)]
    if each.is_flag:
        return click.Option(
            names, is_flag=True, help=each.help, callback=lambda _, __, on: "true" if on else None
        )
    text = f"{each.help} [{each.default}]" if show_default and each.default else each.help
    complete = completion.of_words(TYPES) if each.name.endswith("dt") else None
    return click.Option(
        names, metavar="LIST", help=text, hidden=each.hidden, shell_complete=complete
    )


def driver_options(options: Iterable[Option], show_defaults: bool) -> list[click.Parameter]:
    """They stay text here, since each driver has its own way to read them."""
    return [_driver_option(each, show_defaults) for each in options]
