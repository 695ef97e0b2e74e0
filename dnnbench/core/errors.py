"""The failures that users see as a message, never as a traceback."""

import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

ONLY_ON_LINUX = "dnnbench runs only on Linux; elsewhere, use WSL, a container or a virtual machine"
# This module must load on any system, to say that.
STOP_SIGNALS = tuple(s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP"))


class UserError(Exception):
    """Ends the run."""

    exit_code = 2


class InputError(UserError):
    """A bad option, descriptor or file."""


class UnknownNameError(InputError):
    """An option or tag that does not exist. benchdnn gives these an exit code of their own."""


class SetupError(UserError):
    """The machine lacks something: a compiler, a library, an ISA or disk space."""


class Unsupported(Exception):
    """A valid problem that a backend cannot run. The text is the reason for SKIPPED."""


class Spoiled(Unsupported):
    """A backend gave up in a way that may affect later problems in its process."""


class KernelError(Exception):
    """A backend reported a failure of its own. The text is the reason for FAILED."""


class Unusable(Exception):
    """A plug-in could not be opened. The text is the reason for FAILED, and begins with MARK."""

    MARK = "the plug-in cannot be used"


class BadDefinition(Exception):
    """The user's own reference failed. The text is the reason for INVALID_ARGUMENTS."""


class Crashed(Exception):
    """A process that runs kernels died. The text says how, and `clue` what it did and where."""

    def __init__(self, how: str, clue: str | None = None, stack: str | None = None) -> None:
        super().__init__(how)
        self.clue, self.stack = clue, stack

    def reason(self, when: str) -> str:
        return f"{self} {when}" + f": {self.clue}" * bool(self.clue)


class InputWarning(UserWarning):
    """Input that is accepted but may not mean what its author thinks."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Puts the place in front of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Turns an OSError into "cannot <action> <path>", with its cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror}") from None


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """For imports that only an optional part of the installation provides."""
    try:
        yield
    except ImportError as error:
        how = f"Install dnnbench's '{extra}' extra (pip install '.[{extra}]' in its checkout)"
        raise SetupError(f"cannot {purpose}: {error}. {how}") from None


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def unknown(what: str, typed: str, known: Iterable[str]) -> InputError:
    import difflib

    choices = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(shorten(typed).lower(), choices, n=1)
    listed = f"choose from {', '.join(choices.values())}"
    hint = f"did you mean '{choices[close[0]]}'?" if close else listed
    return InputError(f"unknown {what} {shorten(typed)!r}; {hint}")
