"""`dnnbench shrink`"""

import math
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import click

from dnnbench.cli.definitions import DefinitionFile, completed, op_options
from dnnbench.cli.execute import NOTHING_RAN, Given, chosen_backends, tuned_plans, with_overrides
from dnnbench.cli.groups import for_each_driver
from dnnbench.cli.help import Command
from dnnbench.cli.options import driver_options, run_options, without
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.result import Result
from dnnbench.definitions.problem import OpProblem
from dnnbench.report.cells import failure_lines, printable
from dnnbench.runner.local import LocalExecutor
from dnnbench.runner.request import Request, Sweep
from dnnbench.runner.session import Batch, plan_sweeps
from dnnbench.runner.shrink import SHRINKABLE, Shrinker
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.entry import Entry
from dnnbench.sets.overrides import Overrides, Source
from dnnbench.spec.problem import Driver, Problem

_Smaller = Callable[[Any], Iterable[Problem]]
# Each step that still hangs costs the whole limit.
_TIMEOUT = 20
_UNUSED = (
    "format", "outputs", "resume", "shard", "scheduler", "dump", "load", "start", "match",
    "verbose", "jobs", "label",
)  # fmt: skip


def _first_failure(request: Request, batch: Batch, given: Given) -> tuple[Sweep, Entry, Result]:
    """Or else the last result, which says why there is nothing to shrink."""
    with closing(LocalExecutor(request)) as executor:
        for sweep in plan_sweeps(executor, given["isas"] or (), given["threads"] or ()):
            executor.begin(sweep)
            for entry, results in executor.run(batch.items(sweep)):
                for result in results:
                    if result.status in SHRINKABLE:
                        return sweep, entry, result
    return sweep, entry, result


def _shrink(
    request: Request, sweep: Sweep, entry: Entry, result: Result, smaller: _Smaller
) -> None:
    def show_step() -> None:
        if sys.stderr.isatty():
            click.echo(f"still fails: {shrinker.result.problem}", err=True)

    alone = replace(request, backends=(request.backends[result.side],))
    with closing(LocalExecutor(alone)) as executor:
        executor.begin(sweep)
        shrinker = Shrinker(executor, entry, result)
        try:
            shrinker.run(smaller, show_step)
        finally:
            before, after = (
                sum(math.prod(s.dims) for s in each.problem.tensors.values() if s.is_written)
                for each in (entry, shrinker.entry)
            )
            summary = f"from {before:,} outputs to {after:,}, in {shrinker.attempts} attempts"
            click.echo("\n".join([summary, *failure_lines(shrinker.result)[:-1]]), err=True)
            click.echo(printable(shrinker.result.repro))


def _find_and_shrink(
    source: Callable[[Overrides], Source],
    options: Iterable[Option],
    given: Given,
    smaller: _Smaller,
) -> int:
    found, survey, settings = with_overrides(source, options, {**given, "match": None})
    mode = "C" if settings.checks else settings.mode
    settings = replace(settings, mode=mode, timeout=given["timeout"] or _TIMEOUT)
    backends = chosen_backends(given, survey)
    request = Request(settings, backends, frozenset([mode]), 1, survey.size, tuned_plans(given))
    sweep, entry, result = _first_failure(request, Batch(found), given)
    if result.status in SHRINKABLE:
        _shrink(request, sweep, entry, result, smaller)
        return 1
    if result.status == "INVALID_ARGUMENTS":
        raise InputError(result.reason)
    outcome = f"{result.status}: {result.reason}" if result.reason else result.status
    click.echo(printable(f"nothing to shrink: the problem is {outcome}"), err=True)
    return NOTHING_RAN if result.status == "SKIPPED" else 0


def _command(driver: Driver) -> click.Command:
    def run(descriptor: str, **given: Any) -> int:
        if descriptor.startswith("-") or not descriptor:
            raise InputError(f"give a descriptor, as in: shrink {driver.name} {driver.example}")
        source = partial(BatchSource, driver, [descriptor])
        return _find_and_shrink(source, driver.options, given, methodcaller("smaller"))

    return Command(
        driver.name,
        callback=run,
        examples=[f"shrink {driver.name} --backend plugin:my_kernel.c {driver.example}"],
        params=[
            click.Argument(["descriptor"]),
            *driver_options(driver.options, show_defaults=True),
            *without(run_options(mode="C", timeout=_TIMEOUT), *_UNUSED),
        ],
        help=f"Shrink a {driver.name} problem, and print the smallest one's repro line.",
    )


@click.command(
    "op",
    cls=Command,
    examples=["shrink op add_rmsnorm.py --backend plugin:mine.c"],
    params=op_options(run_options(mode="C", timeout=_TIMEOUT), *_UNUSED),
)
def _of_a_definition(file: str, **given: Any) -> int:
    """Shrink the sizes of a definition, and print the smallest ones' repro line."""
    definition = DefinitionFile(file, given | {"timeout": given["timeout"] or _TIMEOUT})
    source = definition.source(definition.signatures())
    return _find_and_shrink(source, OpProblem.options, completed(given), definition.smaller)


command = for_each_driver(
    "shrink",
    "Cut a failing problem down to a smallest one that still fails.\n\n"
    "Put 'shrink' into a failure's repro line, after 'dnnbench'.",
    "shrink conv --backend plugin:my_kernel.c mb1ic512ih7oc2048kh1",
    _command,
    _of_a_definition,
)
