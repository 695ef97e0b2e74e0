"""What the parent and a worker send each other."""

from dataclasses import dataclass
from pathlib import Path

from dnnbench.backends import BackendSpec
from dnnbench.core.host import Choices, Target
from dnnbench.core.result import Measurement
from dnnbench.core.settings import Settings
from dnnbench.sets.entry import Entry


@dataclass(frozen=True)
class Probe:
    """Answered by the Machine that the worker sees."""


@dataclass(frozen=True)
class Configure:
    """Sent once, before any job. Answered by None when all backends are open.

    `onednn_cap` is the highest ISA that a peer may use, in oneDNN's words.
    """

    backends: tuple[BackendSpec, ...]
    target: Target
    is_timed: bool
    onednn_cap: str | None = None


@dataclass(frozen=True)
class MeasurePeaks:
    """Answered by a dict of fresh figures."""


@dataclass(frozen=True)
class DescribeBackend:
    """Answered by a line about the first backend."""


@dataclass(frozen=True)
class FindOrigins:
    """Answered by the Origin of each backend."""


@dataclass(frozen=True)
class AskModels:
    """Answered by what this method of the first backend's Models returns, or by its refusal."""

    method: str
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Job:
    """Answered by an Outcome for each of `backends`, which are positions in Configure's list.
    `scratch` is a folder for a model's job, which outlives a worker."""

    index: int
    entry: Entry
    settings: Settings
    backends: tuple[int, ...]
    dump_folders: tuple[str, ...]
    choices: tuple[Choices, ...] = ()
    scratch: Path | None = None


@dataclass
class Outcome(Measurement):
    """With the fill that failed, and the seed of the new inputs if they were drawn by chance.
    `coverage` is the share of a model's time that its layers hold."""

    fill: str | None = None
    fresh_seed: int | None = None
    spoils_worker: bool = False
    coverage: float | None = None
