"""`dnnbench --conv ...`: benchdnn's own spelling, where an option holds for later descriptors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import click

from dnnbench.cli.execute import chosen_settings, run_batch
from dnnbench.cli.options import own_options
from dnnbench.core.environment import option_defaults
from dnnbench.core.errors import InputError, UnknownNameError
from dnnbench.core.settings import BENCHDNN_SETTINGS
from dnnbench.report.benchdnn import BenchdnnWriter
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.overrides import Overrides
from dnnbench.spec import DRIVERS, find_driver

_OTHER_DRIVERS = ("brgemm", "graph", "self", "zeropad")


class BadValueError(InputError):
    """benchdnn exits with 1 for a bad value or descriptor."""

    exit_code = 1


def named_driver(arguments: Sequence[str]) -> str | None:
    names = (word[2:].lower() for word in arguments if word.startswith("--"))
    return next((name for name in names if name in (*DRIVERS, *_OTHER_DRIVERS)), None)


def _split(
    arguments: Sequence[str], options: Sequence[click.Parameter]
) -> tuple[list[str], list[str]]:
    """Our own options, which apply wherever they stand, and benchdnn's words."""
    by_flag = {flag: option for option in options for flag in option.opts}
    ours, theirs, words = [], [], iter(arguments)
    for word in words:
        flag, has_value, _ = word.partition("=")
        if flag not in by_flag:
            theirs.append(word)
            continue
        ours.append(word)
        if not has_value and not getattr(by_flag[flag], "is_flag", False):
            ours += islice(words, 1)
    return ours, theirs


def run(arguments: Sequence[str], name: str) -> int:
    if name not in DRIVERS:
        raise InputError(f"the {name} driver is not implemented; these are: {', '.join(DRIVERS)}")
    command = click.Command(f"dnnbench --{name}", params=own_options())
    ours, words = _split(arguments, command.params)
    if {"-h", "--help"} & set(words):
        click.echo(f"Options hold for the descriptors after them. See 'dnnbench {name} --help'.")
        return 0
    given = command.make_context(command.name, list(ours)).params
    del words[[word.lower() for word in words].index(f"--{name}")]
    source = BatchSource(find_driver(name), words, Overrides(defaults=option_defaults()))
    try:
        survey = source.survey()
    except UnknownNameError:
        raise
    except InputError as error:
        raise BadValueError(str(error)) from None
    settings = replace(BENCHDNN_SETTINGS, **chosen_settings(given))
    typed = [word.partition("=")[0].removeprefix("--") for word in ours]
    writer = partial(BenchdnnWriter, settings=settings, own_options=typed)
    return run_batch(source, survey, settings, given, None if given["format"] else writer)
