"""`dnnbench random`"""

from functools import partial
from typing import Any

import click

from dnnbench.cli.execute import execute
from dnnbench.cli.groups import for_each_driver
from dnnbench.cli.options import driver_options, option, run_options, without
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.primitives.base import Driver
from dnnbench.sets.random import RandomSource

_COUNT = 100


def _command(driver: Driver) -> click.Command:
    def run(count: int | None, sizes: str | None, **given: Any) -> int:
        seed = given["seed"] or 0
        source = partial(RandomSource, driver, count or _COUNT, seed, sizes == "model")
        return execute(source, driver.options, {**given, "mode": given["mode"] or "C"})

    count = option("--count", "count", "N", partial(parse_integer, lowest=1), f"[{_COUNT}]")
    sizes = option(
        "--sizes",
        "sizes",
        "KIND",
        partial(parse_word, "kind of sizes", words=("small", "model")),
        "small, for checking, or model: the sizes that models have, for timing. [small]",
    )
    return click.Command(
        driver.name,
        callback=run,
        params=[
            count,
            sizes,
            *driver_options(driver.options, show_defaults=False),
            *without(run_options(mode="C"), "load"),
        ],
        help=f"Random {driver.name} problems. --seed picks them, and their data. "
        "An option of the driver fixes that choice.",
    )


command = for_each_driver("random", "Check valid random problems that favour edges.", _command)
