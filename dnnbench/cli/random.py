"""`dnnbench random`"""

from functools import partial
from typing import Any

import click

from dnnbench.cli.definitions import DefinitionFile, completed, op_options
from dnnbench.cli.execute import execute
from dnnbench.cli.groups import for_each_driver
from dnnbench.cli.help import Command
from dnnbench.cli.options import driver_options, option, run_options, without
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.definitions.problem import OpProblem
from dnnbench.sets.random import RandomSource
from dnnbench.spec.problem import Driver

_COUNT = 100
_COUNT_OPTION = option("--count", "count", "N", partial(parse_integer, lowest=1), f"[{_COUNT}]")


def _command(driver: Driver) -> click.Command:
    def run(count: int | None, sizes: str | None, where: tuple[str, ...], **given: Any) -> int:
        seed = given["seed"] or 0
        source = partial(RandomSource, driver, count or _COUNT, seed, sizes == "model", where=where)
        return execute(source, driver.options, {**given, "mode": given["mode"] or "C"})

    sizes = option(
        "--sizes",
        "sizes",
        "KIND",
        partial(parse_word, "kind of sizes", words=("small", "model")),
        "small, for checking, or model: the sizes that models have, for timing. [small]",
    )
    where = click.Option(
        ["--where"], multiple=True, metavar="EXPR",
        help="Only problems where this holds, as in kh=1, 'oc<16' or ic%8=0. Repeatable.",
    )  # fmt: skip
    return Command(
        driver.name,
        callback=run,
        examples=[f"random {driver.name} --count 500 --backend plugin:my_kernel.c"],
        params=[
            _COUNT_OPTION,
            sizes,
            where,
            *driver_options(driver.options, show_defaults=False),
            *without(run_options(mode="C"), "load"),
        ],
        help=f"Random {driver.name} problems. --seed picks them, and their data. "
        "An option of the driver fixes that choice.",
    )


@click.command(
    "op",
    cls=Command,
    examples=["random op add_rmsnorm.py --count 500 --backend plugin:mine.c"],
    params=[_COUNT_OPTION, *op_options(run_options(mode="C"), "load")],
)
def _of_a_definition(file: str, count: int | None, **given: Any) -> int:
    """A definition at random sizes, each up to its default. --size fixes one."""
    definition = DefinitionFile(file, given)
    source = definition.source(definition.random_signatures(count or _COUNT))
    return execute(source, OpProblem.options, completed(given) | {"mode": given["mode"] or "C"})


command = for_each_driver(
    "random",
    "Check valid random problems that favour edges.",
    "random conv --where kh=1 --where 'oc<16'",
    _command,
    _of_a_definition,
)
