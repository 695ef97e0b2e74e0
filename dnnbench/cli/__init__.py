"""The command line. A command's module is imported only when it is needed."""

import io
import os
import signal
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from dnnbench import __version__
from dnnbench.core.errors import STOP_SIGNALS, InputError, InputWarning, UserError
from dnnbench.spec import DRIVERS

_SECTIONS = {
    "Check and time": ("run", "model", "diff", "op", "random", "shrink", "compare", "tune"),
    "Drivers, which take descriptors": tuple(DRIVERS),
    "Files": ("plugin", "import", "report", "history", "merge"),
    "This installation": ("list", "info", "cache", "completion"),
}
_COMMANDS = tuple(name for names in _SECTIONS.values() for name in names)
_BAD_INPUT, _INTERRUPTED = 2, 130
_MOST_WARNINGS = 100


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS]  # Once its command is imported, `list` is a module here.

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in DRIVERS:
            command = import_module(f"{__name__}.driver").driver_command(cmd_name)
        elif cmd_name in _COMMANDS:
            command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                rows = [(f"{each.name:<10}", each.get_short_help_str(200)) for each in commands]
                formatter.write_dl(rows)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dnnbench")
def root() -> None:
    """Check and time deep-learning kernels.

    Try: dnnbench run resnet50 --backend native,onednn

    benchdnn's own spelling works too: dnnbench --conv --mode=P --batch=FILE
    """


def _say(kind: str, message: object) -> None:
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(message))
    with suppress(OSError):  # The terminal may be gone.
        click.echo(f"{kind}: {text}", err=True)


def _show_each_warning_once() -> None:
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown and len(shown) < _MOST_WARNINGS:
            shown.add(str(message))
            _say("warning", message)

    warnings.simplefilter("always", InputWarning)
    warnings.showwarning = show


def dispatch(arguments: list[str]) -> Any:
    if arguments and arguments[0] not in (*_COMMANDS, "-h", "--help", "--version"):
        benchdnn = import_module(f"{__name__}.benchdnn")
        if driver := benchdnn.named_driver(arguments):
            return benchdnn.run(arguments, driver)
        if any(character.isdigit() for character in arguments[-1]) or "--batch" in arguments[-1]:
            raise InputError(f"name a driver first, as in: dnnbench conv {arguments[-1]}")
    return root.main(arguments, prog_name="dnnbench", standalone_mode=False)


def prepare_process() -> None:
    _show_each_warning_once()
    for stop in STOP_SIGNALS:
        # Under nohup, a closed terminal must not stop the run.
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What goes to a file or a program is UTF-8, whatever the locale.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def main() -> None:
    prepare_process()
    try:
        code = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = _BAD_INPUT
    except UserError as error:
        _say("error", error)
        code = error.exit_code
    except OSError as error:
        # Every file has its own handling, so without a name this is stdout.
        _say("error", f"{error.filename or 'cannot write to stdout'}: {error.strerror or error}")
        code = _BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        _say("interrupted", "every finished result has been written")
        code = _INTERRUPTED
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python would try again at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
