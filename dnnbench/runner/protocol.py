"""How the parent talks to a worker, and a worker to a guest: pickles over a pair of pipes.

The caller sends (method, arguments), and waits. The child answers ("done", value) or
("error", kind, text). A guest may first send ("building", True) and ("building", False) around a
compiler's run.

A guest may be another version of dnnbench, so what crosses there is plain data and numpy arrays,
and keeps its meaning in every release: methods, and facts of a run, may only be added.
"""

import os
import pickle
import traceback
from contextlib import suppress
from typing import Any

from dnnbench.core.errors import InputError, KernelError, SetupError, Spoiled, Unsupported

# What the caller raises for each kind of error. It takes any other for a crash.
ERRORS: dict[str, type[Exception]] = {
    "Spoiled": Spoiled,
    "Unsupported": Unsupported,
    "KernelError": KernelError,
    "InputError": InputError,
    "UserError": SetupError,
    "MemoryError": MemoryError,
}
# From this one on, a large array is written without a copy.
_PICKLE_PROTOCOL = 5


class Channel:
    def __init__(self, reading: int, writing: int) -> None:
        self._reader, self._writer = open(reading, "rb"), open(writing, "wb")  # noqa: SIM115

    def fileno(self) -> int:
        return self._reader.fileno()

    def send(self, *message: object) -> None:
        with suppress(OSError):  # If the other side is gone, receive() says so.
            pickle.dump(message, self._writer, _PICKLE_PROTOCOL)
            self._writer.flush()

    def receive(self) -> Any:
        """None if the other side is gone."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            return pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):
            self._writer.close()


def serve(server: object, channel: Channel) -> None:
    """Calls the server's methods until the caller is gone."""
    while request := channel.receive():
        method, arguments = request
        try:
            answer: tuple[object, ...] = ("done", getattr(server, method)(*arguments))
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__name__ in ERRORS]
            if not kinds:
                traceback.print_exc()
            answer = ("error", kinds[0], str(error)) if kinds else ("error", "", repr(error))
        del request, arguments
        channel.send(*answer)
    os._exit(0)
