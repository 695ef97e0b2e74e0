"""Commands that take a driver's name, and then its options."""

from collections.abc import Callable

import click

from dnnbench.cli.help import Group
from dnnbench.spec import DRIVERS, find_driver
from dnnbench.spec.problem import Driver


def for_each_driver(
    name: str, text: str, example: str, make: Callable[[Driver], click.Command], op: click.Command
) -> click.Group:
    return Group(
        name,
        [*(make(find_driver(driver)) for driver in DRIVERS), op],
        help=text,
        examples=[example],
        subcommand_metavar="DRIVER [OPTIONS]...",
        context_settings={"token_normalize_func": str.lower},
    )
