"""The guest's end of the protocol.

A worker also drives other versions of dnnbench, so what crosses is plain data and numpy arrays, and
keeps its meaning in every release: methods, and facts of a run, may only be added. The worker sends
(method, arguments). The guest answers ("done", value) or ("error", kind, text), and may first send
("building", True) and ("building", False) around a compiler's run.

This file imports nothing of dnnbench, since it also serves a version that has no guest of its own.
"""

import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_KINDS = ("Spoiled", "Unsupported", "KernelError", "InputError", "UserError", "MemoryError")
Building = Callable[[], AbstractContextManager[None]]


def serve(make_host: Callable[[Building], Any]) -> None:
    """The pipes are the last two arguments of the process."""
    reader, writer = open(int(sys.argv[-2]), "rb"), open(int(sys.argv[-1]), "wb")  # noqa: SIM115

    def send(*message: object) -> None:
        pickle.dump(message, writer, protocol=5)
        writer.flush()

    @contextmanager
    def building() -> Iterator[None]:
        send("building", True)
        try:
            yield
        finally:
            send("building", False)

    host = make_host(building)
    while True:
        try:
            method, arguments = pickle.load(reader)
        except EOFError:
            os._exit(0)
        try:
            answer: tuple[object, ...] = ("done", getattr(host, method)(*arguments))
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _KINDS]
            if not kinds:
                traceback.print_exc()
            answer = ("error", kinds[0], str(error)) if kinds else ("error", "", repr(error))
        del arguments
        send(*answer)
