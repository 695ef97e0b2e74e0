"""The options that `run` and the driver commands share."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

from dnnbench.backends import parse_backends
from dnnbench.core import settings
from dnnbench.core.errors import at
from dnnbench.core.host import usable_cores
from dnnbench.core.isa import ISAS
from dnnbench.core.options import Option
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.report.output import FORMATS
from dnnbench.sets.match import compile_match
from dnnbench.sets.state import parse_impl_filter

_MOST_THREADS = 1024


def _parse_list(parse: Callable[[str], Any], text: str) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(parse(item.strip()) for item in text.split(",")))


def _parse_count(text: str) -> int:
    return parse_integer(text, 1, _MOST_THREADS)


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    with at("OMP_NUM_THREADS"):
        return _parse_count(asked) if asked else usable_cores()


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
               f"{', '.join(ISAS)}, or all that run here. Caps oneDNN too. [the best]"),
        option("--threads", "threads", "LIST", partial(_parse_list, _parse_count),
               "Thread counts. [OMP_NUM_THREADS, or the physical cores]"),
    ]  # fmt: skip


def run_options() -> list[click.Parameter]:
    return [
        option("--mode", "mode", "LETTERS", settings.parse_mode,
               "C checks, P times, CP does both; also L, I, R, B, F and S. [CP]"),
        option("--backend", "backends", "LIST", parse_backends,
               "native[:KERNELS_DIR], onednn[:LIBDNNL] or openvino. Several are timed in turns, "
               "against the last. [native]"),
        *target_options(),
        option("--fill", "fills", "LIST", settings.parse_fills,
               "The data to check on: exact, real or hard. [exact,real]"),
        option("--seed", "seed", "N", partial(parse_integer, highest=2**63 - 1),
               "Seed of the data. [0]"),
        option("--max-ms-per-prb", "max_ms", "MS", settings.parse_max_ms,
               "How long to time each problem on each backend. [500]"),
        option("--fix-times-per-prb", "fix_times", "N", parse_integer,
               "Time exactly N calls instead."),
        option("--cold-cache", "cold_cache", "WHAT", settings.parse_cold_cache,
               "Evict wei or all from the caches before each timed call. [none]"),
        option("--format", "format", "NAME", partial(parse_word, "format", words=FORMATS),
               f"For stdout: {', '.join(FORMATS)}. [table]"),
        click.Option(["-o", "--output", "outputs"], type=click.Path(path_type=Path), multiple=True,
                     metavar="FILE", help="Also write to a .jsonl, .csv or .md file. Repeatable."),
        option("--timeout", "timeout", "SECONDS", settings.parse_timeout,
               "Limit for one problem, builds not counted. [600]"),
        option("--jobs", "jobs", "N", _parse_count,
               "Problems checked at once; 1 whenever something is timed. [the cores]"),
        option("--dump", "dump", "DIR", lambda text: Path(text).absolute(),
               "Write each problem's tensors to DIR/<index>/*.npy."),
        option("--match", "match", "REGEX", compile_match,
               "Run only problems whose options, descriptor or name match (POSIX basic)."),
        option("--impl", "impl", "LIST", partial(parse_impl_filter, "impl"),
               "Use only kernels whose name has one of these parts."),
        option("--skip-impl", "skip_impl", "LIST", partial(parse_impl_filter, "skip-impl"),
               "Use no kernel whose name has one of these parts."),
    ]  # fmt: skip


def parameter_name(driver_option: Option) -> str:
    return "driver_" + driver_option.name.replace("-", "_")


def driver_options(options: Iterable[Option], show_defaults: bool) -> list[click.Parameter]:
    """They stay text here, since each driver has its own way to read them."""
    return [
        click.Option(
            [f"--{each.name}", parameter_name(each)],
            metavar="LIST",
            help=f"{each.help} [{each.default}]" if show_defaults and each.default else each.help,
            hidden=each.hidden,
        )
        for each in options
    ]
