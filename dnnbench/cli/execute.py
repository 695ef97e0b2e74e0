"""What `run` and the driver commands do once they have their problems."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import fields
from typing import Any

from dnnbench.backends import parse_backends
from dnnbench.cli.options import default_threads, parameter_name
from dnnbench.core.errors import InputError, warn
from dnnbench.core.host import usable_cores
from dnnbench.core.options import Option
from dnnbench.core.settings import Settings
from dnnbench.primitives import find_driver
from dnnbench.report.output import Output, check_output_path
from dnnbench.runner.session import Request, Session
from dnnbench.sets.overrides import Overrides, Source, Survey


def _check_applicable(texts: Mapping[str, str], survey: Survey) -> None:
    drivers = [find_driver(name) for name in sorted(survey.drivers)]
    for name in texts:
        lacking = [driver.name for driver in drivers if not driver.option(name)]
        if lacking and len(lacking) == len(drivers):
            raise InputError(f"--{name} is not an option of {' or '.join(lacking)}")
        if lacking:
            warn(f"--{name} does not apply to the {' and '.join(lacking)} problems")


def execute(
    make_source: Callable[[Overrides], Source], options: Iterable[Option], given: Mapping[str, Any]
) -> int:
    """`given` has click's values. Returns the exit code."""
    chosen = {f.name: given[f.name] for f in fields(Settings) if given[f.name] is not None}
    typed = {option.name: given[parameter_name(option)] for option in options}
    texts = {name: text for name, text in typed.items() if text is not None}
    if given["impl"] and given["skip_impl"]:
        raise InputError("give --impl or --skip-impl, not both")
    for path in given["outputs"]:
        check_output_path(path)
    impl_filter = given["impl"] or given["skip_impl"]
    source = make_source(Overrides(texts, given["match"], impl_filter, frozenset(chosen)))
    survey = source.survey()
    _check_applicable(texts, survey)
    request = Request(
        settings=Settings(**chosen),
        backends=given["backends"] or parse_backends("native"),
        isas=given["isas"] or (),
        threads=given["threads"] or (default_threads(),),
        jobs=given["jobs"] or usable_cores(),
    )
    with closing(Session(request, source, survey)) as session:
        total = None if survey.is_filtered else survey.size * len(session.targets)
        paths = list({path.resolve(): path for path in given["outputs"]}.values())
        with closing(Output(given["format"] or "table", paths, session.is_timed, total)) as output:
            session.run(output.write, when_ready=output.open)
    if output.tally.exit_code == 3:
        warn(
            "nothing ran: "
            + ("every problem was skipped" if output.tally else "no problem was selected")
        )
    return output.tally.exit_code
