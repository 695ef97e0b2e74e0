"""`dnnbench tune`"""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import click

from dnnbench.backends import parse_backends
from dnnbench.backends.native.backend import knobs_of
from dnnbench.cli import options
from dnnbench.cli.claims import check_not_overwritten
from dnnbench.cli.execute import NOTHING_RAN, tuned_file, with_overrides
from dnnbench.cli.help import Command
from dnnbench.cli.workloads import model_options, source_of_sets
from dnnbench.core.errors import InputError, SetupError, Unsupported, warn
from dnnbench.core.settings import parse_timeout
from dnnbench.core.tuned import TunedPlans, store
from dnnbench.report.cells import failure_lines, printable
from dnnbench.runner.local import LocalExecutor
from dnnbench.runner.request import Request
from dnnbench.runner.session import Batch, plan_sweeps
from dnnbench.sets.entry import Entry
from dnnbench.tune.search import Finding, Tuner

_DRIVER_OPTIONS = options.all_driver_options()
_CANDIDATE_MS = 20
# Less than the fewest seconds would all go on starting workers and confirming.
_USUAL_SECONDS, _FEWEST_SECONDS = 10, 4
_UNUSED = (
    "mode", "format", "outputs", "resume", "scheduler", "dump", "load", "start", "jobs",
    "verbose", "no_tuned", "fix_times", "label", "plugin_flags",
)  # fmt: skip


def _parse_budget(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1].lower())
    return parse_timeout(text[:-1]) * unit if unit else parse_timeout(text)


def _heaviest_first(entries: Sequence[Entry]) -> list[Entry]:
    """Each valid problem once. If the budget runs out, the lightest are left."""
    kept: dict[object, Entry] = {}
    for entry in sorted(entries, key=lambda entry: -entry.count * entry.problem.ops):
        try:
            entry.problem.validate()
        except (InputError, Unsupported) as error:
            warn(f"{entry.problem} is left out: {error}")
        else:
            kept.setdefault(entry.problem, entry)
    return list(kept.values())


def _show(entry: Entry, found: Finding) -> None:
    name = f"{entry.name} {entry.variant}".strip() if entry.name else str(entry.problem)
    choices = " ".join(f"{knob}={value}" for knob, value in found.choices)
    kept = "the stored plan" if entry.choices and not found.refutes_stored else "the planner's own"
    outcome = f"{found.speedup:.2f}x  {choices}" if choices else f"{kept} is kept"
    click.echo(printable(f"{name:<18} {found.candidates:>3} tried  {found.reason or outcome}"))
    for failed, result in found.failures:
        click.echo("\n".join([f"with {dict(failed)}:", *failure_lines(result)]), err=True)


@click.command(
    "tune",
    cls=Command,
    examples=[
        "tune resnet50 --budget 1m",
    ],
    params=[
        options.option("--budget", "budget", "SECONDS", _parse_budget,
                       f"For the whole search; 5m is minutes. [{_USUAL_SECONDS} for each problem]"),
        *options.driver_options(_DRIVER_OPTIONS, show_defaults=False),
        *model_options(),
        *options.without(options.run_options(round_ms=_CANDIDATE_MS), *_UNUSED),
    ],
)  # fmt: skip
@options.sets_argument()
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Search for faster plans, and store them for later runs."""
    started, path = time.monotonic(), tuned_file(given)
    make_source = source_of_sets(sets, given, in_rounds=True)
    source, survey, settings = with_overrides(make_source, _DRIVER_OPTIONS, given)
    check_not_overwritten([path], source.paths)
    backend, *others = given["backends"] or parse_backends("native")
    if others or backend.kind != "native":
        raise InputError("only one backend can be tuned, native or native:DIR")
    settings = replace(settings, max_ms=given["max_ms"] or _CANDIDATE_MS, finds_roof=False)
    sides = (replace(backend, takes_tuning=False), backend)
    request = Request(settings, sides, frozenset([settings.mode]), 1, survey.size)
    with closing(LocalExecutor(request)) as executor:
        if not executor.is_timed:
            raise SetupError("tuning needs times, which an emulated CPU cannot give")
        sweeps, work = plan_sweeps(executor, given["isas"] or (), given["threads"] or ()), []
        for sweep in sweeps:
            executor.begin(sweep)
            items = Batch(source, *given["shard"] or (0, 1)).items(sweep)
            for entry in _heaviest_first([entry for _, entry in items]):
                knobs = knobs_of(entry.problem, executor.target)
                work.append((sweep, entry, executor.key_of(entry.problem), knobs))
    if not work:
        warn("nothing ran: no problem was selected")
        return NOTHING_RAN
    store(path, {})
    stored = TunedPlans.read(path).by_key
    deadline, findings = started + (given["budget"] or _USUAL_SECONDS * len(work)), list[Finding]()
    for sweep, entry, key, knobs in work:
        left = deadline - time.monotonic()
        if findings and left < _FEWEST_SECONDS / 2:
            warn(f"the budget is spent; {len(work) - len(findings)} problems were not tried")
            break
        seconds = min(left, max(left / (len(work) - len(findings)), _FEWEST_SECONDS))
        contender = replace(entry, choices=stored.get(key, ()))
        found = Tuner(request, sweep, LocalExecutor).tune(contender, knobs, seconds)
        findings.append(found)
        if found.choices or found.refutes_stored:
            store(path, {key: (found.choices, found.speedup)})
        _show(contender, found)
    click.echo(f"stored {sum(bool(each.choices) for each in findings)} plans in {path}")
    return int(any(each.failures for each in findings))
