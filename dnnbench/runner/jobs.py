"""What the parent gives a worker, and gets back."""

from dataclasses import dataclass, field
from pathlib import Path

from dnnbench.backends import BackendSpec
from dnnbench.core.host import Choices, Target
from dnnbench.core.result import Measurement
from dnnbench.core.settings import Settings
from dnnbench.sets.entry import Entry


@dataclass(frozen=True)
class WorkerConfig:
    """`onednn_cap` is the highest ISA that a peer may use, in oneDNN's words."""

    backends: tuple[BackendSpec, ...]
    target: Target
    is_timed: bool
    onednn_cap: str | None = None


@dataclass
class Outcome(Measurement):
    """With the fill that failed, and the seed of the new inputs if they were drawn by chance.
    `coverage` is the share of a model's time that its layers hold."""

    fill: str | None = None
    fresh_seed: int | None = None
    spoils_worker: bool = False
    coverage: float | None = None


@dataclass
class Job:
    """One problem on `backends`, which are positions in the worker's list, and the outcomes so far.

    `scratch` is a folder for a model's job, which outlives a worker. `bytes` is the memory that the
    job may need.
    """

    index: int
    entry: Entry
    settings: Settings
    backends: tuple[int, ...]
    dump_folders: tuple[str, ...]
    choices: tuple[Choices, ...] = ()
    scratch: Path | None = None
    bytes: int = 0
    outcomes: dict[int, Outcome] = field(default_factory=dict)

    @property
    def remaining(self) -> tuple[int, ...]:
        return tuple(position for position in self.backends if position not in self.outcomes)
