"""`dnnbench conv` and its like: one command for each driver."""

from typing import Any

import click

from dnnbench.cli.execute import execute
from dnnbench.cli.help import Command
from dnnbench.cli.options import driver_options, run_options
from dnnbench.sets.batch import BatchSource
from dnnbench.spec import find_driver


def driver_command(name: str) -> click.Command:
    driver = find_driver(name)

    def run(descriptors: tuple[str, ...], batches: tuple[str, ...], **given: Any) -> int:
        if not descriptors and not batches:
            raise click.UsageError(f"give a descriptor or --batch, as in: {name} {driver.example}")
        words = [*(f"--batch={path}" for path in batches), *descriptors]
        return execute(lambda fixed: BatchSource(driver, words, fixed), driver.options, given)

    batch = click.Option(
        ["--batch", "batches"],
        metavar="FILE",
        multiple=True,
        help="A benchdnn batch file. Repeatable.",
    )
    return Command(
        name,
        callback=run,
        params=[
            click.Argument(["descriptors"], nargs=-1),
            batch,
            *driver_options(driver.options, show_defaults=True),
            *run_options(),
        ],
        help=f"{driver.summary}\n{driver.details}",
        examples=[f"{name} {driver.example}"],
    )
