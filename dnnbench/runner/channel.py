"""Pickled messages over a pair of pipes. Each side waits for an answer before it sends again."""

import pickle
from contextlib import suppress
from typing import Any

# From this one on, a large array is written without a copy.
_PROTOCOL = 5


class Channel:
    def __init__(self, reading: int, writing: int) -> None:
        self._reader, self._writer = open(reading, "rb"), open(writing, "wb")  # noqa: SIM115

    def fileno(self) -> int:
        return self._reader.fileno()

    def send(self, message: object) -> None:
        pickle.dump(message, self._writer, _PROTOCOL)
        self._writer.flush()

    def receive(self) -> Any:
        """Raises EOFError if the other side is gone."""
        try:
            return pickle.load(self._reader)
        except pickle.UnpicklingError:
            raise EOFError from None

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):
            self._writer.close()
