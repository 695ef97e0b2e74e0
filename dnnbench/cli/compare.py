"""`dnnbench compare`"""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from dnnbench.backends import BackendSpec, parse_backends
from dnnbench.cli import completion, options
from dnnbench.cli.claims import claimed
from dnnbench.cli.definitions import check_backends, size_option, source_of_definition
from dnnbench.cli.execute import NOTHING_RAN, Given, open_executor, tuned_plans, with_overrides
from dnnbench.cli.help import Command
from dnnbench.cli.workloads import model_options, source_of_models, source_of_sets
from dnnbench.core.comparison import REST, Comparison, Verdict
from dnnbench.core.errors import InputError, SetupError, UserError, warn
from dnnbench.core.result import USERS_OP, WHOLE_MODEL
from dnnbench.core.values import parse_word
from dnnbench.report.comparisons import UNPAIRED, WRITERS, summary
from dnnbench.report.earlier_files import EarlierFiles, has_content
from dnnbench.report.output import format_of
from dnnbench.runner.conditions import OF_THE_BATCH, as_words, conditions_of
from dnnbench.runner.request import Request, Sweep
from dnnbench.runner.result_files import read_results
from dnnbench.runner.session import Batch, plan_sweeps
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.entry import Entry
from dnnbench.sets.overrides import Joined, Overrides, Source
from dnnbench.spec import DRIVERS, find_driver

# A driver's own --base is given after "--", with its descriptor.
_DRIVER_OPTIONS = [each for each in options.all_driver_options() if each.name != "base"]
_ROUND_MS, _THRESHOLD = 30, 0.05
_FOR_FILES = ("threshold", "strict", "fail_on", "allow_lost", "format", "outputs")


def _parse_side(text: str) -> BackendSpec:
    first, *others = parse_backends(text)
    if others:
        raise InputError("give one backend")
    return first


def _parse_verdicts(text: str) -> frozenset[str]:
    known = [each for each in get_args(Verdict) if each != "aborted"]
    return frozenset(parse_word("verdict", word.strip(), known) for word in text.split(","))


def _write(comparisons: Sequence[Comparison], given: Given) -> None:
    for each in comparisons:
        each.regressed |= each.verdict in (given["fail_on"] or ())
        each.regressed |= each.verdict == "lost" and not given["allow_lost"]
    format_, errors, earlier = given["format"] or "table", [], EarlierFiles()
    for path in (*options.output_paths(given, has_page=False), None):
        try:
            if path is None:
                WRITERS[format_](comparisons, sys.stdout)
                continue
            if has_content(path) and not comparisons:
                continue
            earlier.keep(path)
            with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                WRITERS[format_of(path)](comparisons, stream)
        except OSError as error:
            errors.append(f"cannot write to {path or 'stdout'}: {error.strerror}")
    earlier.finish(not errors and all(each.verdict != "aborted" for each in comparisons))
    if format_ not in ("table", "markdown"):
        click.echo(summary(comparisons), err=True)
    if errors:
        raise SetupError(errors[0])


def _of_files(names: Sequence[str], threshold: float, given: Given) -> list[Comparison]:
    from dnnbench.compare.saved import compare_saved, differences

    if len(names) != 2 or not all(
        Path(n).suffix.lower() == ".jsonl" or Path(n).exists() for n in names
    ):
        raise InputError("give --base and --new with sets, or two files: OLD.jsonl NEW.jsonl")
    for each in click.get_current_context().command.params:
        if isinstance(each, click.Option) and each.name not in _FOR_FILES and given[str(each.name)]:
            raise InputError(f"{each.opts[-1]} is for a run with --base and --new, not for files")
    with claimed(options.output_paths(given, has_page=False), map(Path, names)):
        old, new = (read_results(Path(name)) for name in names)
        for difference in differences(old, new):
            warn(difference)
        comparisons = compare_saved(old, new, threshold, given["strict"])
        _write(comparisons, given)
    if given["format"] not in (None, "table", "markdown"):
        click.echo(UNPAIRED, err=True)
    return comparisons


def _repro(
    comparison: Comparison, entry: Entry | None, request: Request, sweep: Sweep, given: Given
) -> str:
    """The same gate on just this problem. The mean needs them all."""
    if not (comparison.driver and entry):
        return shlex.join(["dnnbench", *sys.argv[1:]])
    words = {
        "base": given["base"].typed, "new": given["new"].typed, "driver": comparison.driver,
        **({"isa": sweep.isa or comparison.isa} if sweep.isa or request.isa_cap else {}),
        "threads": str(comparison.threads), **conditions_of(entry, request),
        "max-ms-per-prb": f"{request.settings.max_ms:g}",
        **({} if given["threshold"] is None else {"threshold": f"{given['threshold'] * 100:g}"}),
        **({"fail-on": ",".join(sorted(given["fail_on"]))} if given["fail_on"] else {}),
        **({"allow-lost": ""} if given["allow_lost"] else {}),
    }  # fmt: skip
    options = as_words({name: value for name, value in words.items() if name not in OF_THE_BATCH})
    separator = " --" * ("--base=" in comparison.problem)
    return f"dnnbench compare {options}{separator} {comparison.problem}"


def _joined(sources: Sequence[Callable[[Overrides], Source]], overrides: Overrides) -> Source:
    return Joined([each(overrides) for each in sources])


def _of_backends(sets: Sequence[str], threshold: float, given: Given) -> list[Comparison]:
    if not (given["base"] and given["new"]):
        raise InputError("give both --base and --new, as in --base native:git:main --new native")
    if given["resume"]:
        raise InputError("a gate cannot resume, since its verdicts need all rounds; try --shard")
    if given["named_sizes"] and given["driver"] != USERS_OP:
        raise InputError("--size is for a definition, with --driver op")
    make_source: Callable[[Overrides], Source]
    if given["driver"] == WHOLE_MODEL:
        make_source = source_of_models(sets, given, in_rounds=True)
    elif given["driver"] == USERS_OP:
        check_backends((given["base"], given["new"]))
        sources = [source_of_definition(name, given) for name in sets]
        make_source = partial(_joined, sources)
    elif given["driver"]:
        make_source = partial(BatchSource, find_driver(given["driver"]), sets)
    else:
        make_source = source_of_sets(sets, given, (given["base"], given["new"]), in_rounds=True)
    source, survey, settings = with_overrides(make_source, _DRIVER_OPTIONS, given)
    settings = replace(settings, max_ms=given["max_ms"] or _ROUND_MS, profile_seconds=0)
    batch = Batch(source, *given["shard"] or (0, 1))
    sides = options.with_plugin_options((given["base"], given["new"]), given)
    modes = frozenset([settings.mode])
    request = Request(settings, sides, modes, given["jobs"], survey.size, tuned_plans(given))
    # Verdicts come at the end, which is too late to learn that they have nowhere to go.
    with claimed(options.output_paths(given, has_page=False), source.paths):
        return _run_gates(batch, batch.sized(request, survey), threshold, given)


def _run_gates(batch: Batch, request: Request, threshold: float, given: Given) -> list[Comparison]:
    from dnnbench.compare.gate import Gate
    from dnnbench.compare.rounds import Rounds

    opener = partial(open_executor, scheduler=given["scheduler"])
    with closing(opener(request)) as executor:
        sweeps = plan_sweeps(executor, given["isas"] or (), given["threads"] or ())

    def say(text: str) -> None:
        if given["verbose"] or sys.stderr.isatty():
            click.echo(text, err=True)

    def verdicts() -> list[Comparison]:
        """A failure keeps the repro line of the side that failed."""
        return [
            each
            if each.verdict in ("failing", "broken", "fixed")
            else replace(
                each,
                repro=_repro(each, entries.get((each.driver, each.problem)), request, sweep, given),
            )
            for gate, sweep in zip(gates, sweeps, strict=False)
            for each in gate.comparisons()
        ]

    gates: list[Gate] = []
    entries: dict[tuple[str | None, str], Entry] = {}
    try:
        for sweep in sweeps:
            gates.append(Gate(Rounds(request, sweep, opener), threshold, say))
            items = list(batch.items(sweep))
            entries |= {(each.problem.driver, str(each.problem)): each for _, each in items}
            gates[-1].check(items)
            if executor.is_timed:
                gates[-1].time()
    except (UserError, KeyboardInterrupt) as error:
        if comparisons := verdicts():
            cause = str(error).partition("\n")[0] or "interrupted"
            ending = Comparison(
                kind="end", problem=REST, verdict="aborted", reason=cause, paired=True
            )
            _write([*comparisons, ending], given)
        raise
    comparisons = verdicts()
    _write(comparisons, given)
    if untimed := sum(each.verdict in ("fixed", "broken") for each in comparisons):
        warn(f"{untimed} problems were not timed, since the base fails them")
    if doubtful := sum(each.verdict == "inconclusive" for each in comparisons):
        warn(
            f"{doubtful} verdicts are inconclusive: noisy, or close to the threshold; "
            f"try --max-ms-per-prb {4 * request.settings.max_ms:g}"
        )
    return comparisons


@click.command(
    "compare",
    cls=Command,
    examples=[
        "compare --base native:git:main --new native resnet50",
        "compare old.jsonl new.jsonl",
    ],
    params=[
        options.option("--base", "base", "BACKEND", _parse_side, "The side to hold against.",
                       completion.backends),
        options.option("--new", "new", "BACKEND", _parse_side, "The side that is judged.",
                       completion.backends),
        options.option("--threshold", "threshold", "PERCENT", options.parse_threshold,
                       "The smallest change that counts. [5]"),
        options.option("--fail-on", "fail_on", "LIST", _parse_verdicts,
                       "More verdicts that exit with 1, such as broken,inconclusive."),
        options.option("--driver", "driver", "NAME",
                       partial(parse_word, "driver", words=(*DRIVERS, WHOLE_MODEL, USERS_OP)),
                       "In place of sets: its descriptors, a model's files, or op's definitions."),
        click.Option(["--allow-lost"], is_flag=True,
                     help="A problem that only the base runs does not fail the gate."),
        click.Option(["--strict"], is_flag=True, help="For files: a slower time fails too."),
        *options.driver_options(_DRIVER_OPTIONS, show_defaults=False),
        *model_options(),
        size_option(),
        *options.without(
            options.run_options(round_ms=_ROUND_MS), "backends", "label", "format", "outputs"
        ),
        *options.output_options(has_page=False),
    ],
)  # fmt: skip
@options.sets_argument("SET... | OLD.jsonl NEW.jsonl")
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Gate on a slowdown, a new failure or a lost problem.

    With --base and --new, checks both on the sets and times them in paired rounds. With two result
    files, matches their problems. Exits with 1 for a regression.
    """
    threshold = _THRESHOLD if given["threshold"] is None else given["threshold"]
    compare = _of_backends if given["base"] or given["new"] else _of_files
    comparisons = compare(sets, threshold, given)
    if any(each.regressed for each in comparisons):
        return 1
    if all(each.verdict in ("skipped", "added", "lost") for each in comparisons):
        warn("nothing was compared: no problem ran on both sides")
        return NOTHING_RAN
    return 0
