"""What `run` and the driver commands do once they have their problems."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any, TextIO

import click

from dnnbench.backends import BackendSpec, installed_runtimes, parse_backends
from dnnbench.cli.claims import check_no_other_shard, claimed
from dnnbench.cli.options import output_paths, parameter_name, with_plugin_options
from dnnbench.core.environment import option_defaults
from dnnbench.core.errors import InputError, SetupError, warn
from dnnbench.core.options import Option
from dnnbench.core.result import USERS_OP, WHOLE_MODEL
from dnnbench.core.settings import Settings
from dnnbench.core.tuned import DEFAULT_FILE, TunedPlans
from dnnbench.definitions.problem import OpProblem
from dnnbench.models.problem import ModelProblem
from dnnbench.report.output import Output, format_of, make_writer
from dnnbench.report.writers import Writer
from dnnbench.runner.local import LocalExecutor
from dnnbench.runner.progress import Progress
from dnnbench.runner.request import Request
from dnnbench.runner.result_files import read_groups
from dnnbench.runner.session import Batch, Executor, plan_sweeps, run_sweeps
from dnnbench.sets.overrides import Overrides, Source, Survey
from dnnbench.spec import find_driver

NOTHING_RAN = 3
Given = Mapping[str, Any]
"""click's values, None where the user gave none."""


def chosen_settings(given: Given) -> dict[str, Any]:
    return {f.name: given[f.name] for f in fields(Settings) if given.get(f.name) is not None}


def _check_applicable(texts: Mapping[str, str], survey: Survey) -> None:
    of_files = {WHOLE_MODEL: ModelProblem.options, USERS_OP: OpProblem.options}
    drivers = {n: of_files.get(n) or find_driver(n).options for n in sorted(survey.drivers)}
    for name in texts:
        lacking = [
            each for each, options in drivers.items() if all(o.name != name for o in options)
        ]
        if lacking and len(lacking) == len(drivers):
            raise InputError(f"--{name} is not an option of {' or '.join(lacking)}")
        if lacking:
            warn(f"--{name} does not apply to the {' and '.join(lacking)} problems")


def chosen_backends(given: Given, survey: Survey) -> tuple[BackendSpec, ...]:
    """benchdnn's --engine=gpu:INDEX is --backend opencl:INDEX."""
    backends: tuple[BackendSpec, ...] | None = given["backends"]
    on_gpu = sorted(engine for engine in survey.engines if engine != "cpu")
    if backends and on_gpu and all(spec.kind != "opencl" for spec in backends):
        warn(f"--backend overrides --engine={on_gpu[0]}")
    if not backends and len(survey.engines) > 1:
        engines = " and ".join(sorted(survey.engines))
        raise InputError(f"the problems are for the engines {engines}, but a run has only one")
    usual = on_gpu[0].replace("gpu", "opencl") if on_gpu else "native"
    if not backends and WHOLE_MODEL in survey.drivers:
        backends = parse_backends(usual) * (len(survey.drivers) > 1) + installed_runtimes(
            survey.formats
        )
    return with_plugin_options(backends or parse_backends(usual), given)


def tuned_file(given: Given) -> Path:
    return Path(given["tuned"] or os.environ.get("DNNBENCH_TUNED") or DEFAULT_FILE)


def tuned_plans(given: Given) -> TunedPlans:
    if not (given["tuned"] or exists(tuned_file(given))):
        return TunedPlans()
    if given["no_tuned"]:
        return TunedPlans(option="--no-tuned")
    return TunedPlans.read(tuned_file(given))


def _resumed_file(paths: Iterable[Path]) -> Path:
    for path in paths:
        if format_of(path) == "jsonl":
            return path
    raise InputError("--resume reads what is done from a .jsonl output; add -o results.jsonl")


def open_executor(request: Request, scheduler: str | None) -> Executor:
    if not scheduler:
        return LocalExecutor(request)
    from dnnbench.runner.cluster import Cluster

    return Cluster(request, scheduler)


def run_batch(
    source: Source,
    survey: Survey,
    settings: Settings,
    given: Given,
    make_main: Callable[[TextIO], Writer] | None = None,
) -> int:
    """Returns the exit code. `make_main` is for stdout, in place of --format."""
    with claimed(output_paths(given), [*source.paths, tuned_file(given)]):
        return _run_claimed(source, survey, settings, given, make_main)


def _run_claimed(
    source: Source,
    survey: Survey,
    settings: Settings,
    given: Given,
    make_main: Callable[[TextIO], Writer] | None,
) -> int:
    paths, backends = output_paths(given), chosen_backends(given, survey)
    progress = None
    if given["resume"]:
        progress = Progress(_resumed_file(paths), [spec.typed for spec in backends], settings.seed)
    shard, shards = given["shard"] or (0, 1)
    batch = Batch(source, shard, shards, progress)
    modes = frozenset(mode or settings.mode for mode in survey.modes)
    request = Request(settings, backends, modes, given["jobs"], survey.size, tuned_plans(given))
    request = replace(request, label=given["label"], skips_broken_plugins=True)
    request = batch.sized(request, survey, (given["isas"], given["threads"]))
    if not progress:
        check_no_other_shard(paths, batch, request.batch_id)

    with closing(open_executor(request, given["scheduler"])) as executor:
        sweeps = plan_sweeps(executor, given["isas"] or (), given["threads"] or ())
        format_, explains = given["format"] or "table", bool(given.get("verbose"))
        by_format = partial(make_writer, format_, is_timed=executor.is_timed, explains=explains)
        output = Output(make_main or by_format, paths, explains)

        def open_output() -> None:
            total = len(range(batch.shard, request.batch_size, batch.shards)) * len(sweeps)
            if progress and (change := progress.change(executor.code_ids)):
                click.echo(f"not resuming: {change} since {progress.path} was written", err=True)
                progress.forget()
            if not progress or progress.is_forgotten:
                output.open(total)
                return
            progress.drop_unfinished()
            click.echo(f"resuming: {progress.path} holds {progress.count} of {total}", err=True)
            output.open(total - progress.count, appended=progress.path)
            for group in read_groups(progress.path):
                output.restore(group.results, progress.path)

        with closing(output):
            run_sweeps(executor, batch, sweeps, output.write, open_output)
            output.is_complete = True
    for complaint in output.doubts.complaints(settings.max_ms):
        warn(complaint)
    if output.tally.exit_code == NOTHING_RAN:
        cause = "every problem was skipped" if output.tally else "no problem was selected"
        warn(f"nothing ran: {cause}")
    return SetupError.exit_code if output.has_unusable_plugin else output.tally.exit_code


def with_overrides(
    make_source: Callable[[Overrides], Source], options: Iterable[Option], given: Given
) -> tuple[Source, Survey, Settings]:
    """For a command whose options override those of its problems."""
    chosen = chosen_settings(given)
    typed = {option.name: given[parameter_name(option)] for option in options}
    texts = {name: text for name, text in typed.items() if text is not None}
    if given["impl"] and given["skip_impl"]:
        raise InputError("give --impl or --skip-impl, not both")
    impl_filter = given["impl"] or given["skip_impl"]
    overrides = Overrides(texts, given["match"], impl_filter, frozenset(chosen), option_defaults())
    source = make_source(overrides)
    survey = source.survey()
    _check_applicable(texts, survey)
    return source, survey, replace(Settings(), **chosen)


def execute(
    make_source: Callable[[Overrides], Source], options: Iterable[Option], given: Given
) -> int:
    return run_batch(*with_overrides(make_source, options, given), given)
