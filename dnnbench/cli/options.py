"""The options that `run` and the driver commands share."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from dnnbench.backends import parse_backends
from dnnbench.core import settings
from dnnbench.core.errors import InputError, at
from dnnbench.core.host import MOST_THREADS
from dnnbench.core.isa import ISAS
from dnnbench.core.options import Option
from dnnbench.core.tuned import DEFAULT_FILE
from dnnbench.core.values import parse_integer, parse_number, parse_word
from dnnbench.primitives import DRIVERS, find_driver
from dnnbench.report.output import FORMATS, format_of, page_writer
from dnnbench.sets.files import exists
from dnnbench.sets.match import compile_match
from dnnbench.sets.state import parse_impl_filter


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
    flag: str, name: str, metavar: str, parse: Callable[[str], Any], text: str
) -> click.Option:
    """Its value is None unless the user gives one."""

    def convert(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
        with at(flag):
            return parse(value) if value else None

    return click.Option([flag, name], metavar=metavar, callback=convert, help=text)


def target_options() -> list[click.Parameter]:
    parse_isa = partial(parse_word, "ISA", words=(*ISAS, "all"))
    return [
        option("--isa", "isas", "LIST", partial(_parse_list, parse_isa),
               f"{', '.join(ISAS)}, or all that run here. Caps the peers too. [our best]"),
        option("--threads", "threads", "LIST", partial(_parse_list, _parse_count),
               "Thread counts. [OMP_NUM_THREADS, or the physical cores]"),
    ]  # fmt: skip


def output_options(has_page: bool = True) -> list[click.Parameter]:
    suffixes = ".jsonl, .csv, .md, .xml or .html" if has_page else ".jsonl, .csv, .md or .xml"
    return [
        option("--format", "format", "NAME", partial(parse_word, "format", words=FORMATS),
               f"For stdout: {', '.join(FORMATS)}. [table]"),
        click.Option(["-o", "--output", "outputs"], type=click.Path(path_type=Path), multiple=True,
                     metavar="FILE", help=f"Also write a {suffixes}. Repeatable."),
    ]  # fmt: skip


def output_paths(given: Mapping[str, Any], has_page: bool = True) -> list[Path]:
    for path in given["outputs"]:
        if format_of(path, has_page) == "html":
            page_writer()  # A missing extra must not come to light after the run.
    return list({path.resolve(): path for path in given["outputs"]}.values())


def own_options(timeout: int = 600) -> list[click.Parameter]:
    """Those that benchdnn lacks."""
    return [
        option("--backend", "backends", "LIST", parse_backends,
               "native[:DIR|:git:REF], onednn[:LIBDNNL], onnxruntime, torch, openvino, "
               "opencl[:INDEX] or plugin:FILE. Several are timed in turns, against the last. "
               "[native]"),
        *target_options(),
        option("--fill", "fills", "LIST", settings.parse_fills,
               "The data to check on: exact, real or hard. [exact,real]"),
        option("--seed", "seed", "N", partial(parse_integer, highest=2**63 - 1),
               "Seed of the data. [0]"),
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
    round_ms: int | None = None, mode: str = "CP", timeout: int = 600
) -> list[click.Parameter]:
    """The arguments are the defaults that the help gives."""
    budget = f" in one round. [{round_ms}]" if round_ms else ". [500]"
    return [
        option("--mode", "mode", "LETTERS", settings.parse_mode,
               f"C checks, P times, CP does both; also L, I, R, B, F and S. [{mode}]"),
        option("--max-ms-per-prb", "max_ms", "MS", settings.parse_max_ms,
               f"How long to time each problem on each backend{budget}"),
        option("--fix-times-per-prb", "fix_times", "N", parse_integer,
               "Time exactly N calls instead."),
        option("--cold-cache", "cold_cache", "WHAT", settings.parse_cold_cache,
               "Evict wei or all from the caches before each timed call. [none]"),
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
    return click.Option(names, metavar="LIST", help=text, hidden=each.hidden)


def driver_options(options: Iterable[Option], show_defaults: bool) -> list[click.Parameter]:
    """They stay text here, since each driver has its own way to read them."""
    return [_driver_option(each, show_defaults) for each in options]
