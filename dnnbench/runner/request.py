"""What the user asked for, apart from the problems."""

import time
from dataclasses import dataclass, field

from dnnbench.backends import BackendSpec
from dnnbench.core.environment import isa_cap
from dnnbench.core.result import Result
from dnnbench.core.settings import Settings, is_timed
from dnnbench.core.tuned import TunedPlans
from dnnbench.sets.entry import Entry

Item = tuple[int, Entry]
"""A problem and its index in the batch."""
Finished = tuple[Entry, list[Result]]


@dataclass(frozen=True)
class Request:
    """`modes` has the command line's mode and those that batch files switch to.

    `isa_cap` is what oneDNN's variable asks for, and `batch_id` what a batch's shards share. With
    `skips_broken_plugins`, a plug-in that cannot be opened does not stop the other backends.
    """

    settings: Settings
    backends: tuple[BackendSpec, ...]
    modes: frozenset[str]
    jobs: int | None
    batch_size: int
    tuned: TunedPlans = field(default_factory=TunedPlans)
    batch_id: str | None = None
    label: str | None = None
    skips_broken_plugins: bool = False
    isa_cap: str | None = field(default_factory=isa_cap)
    started: str = field(default_factory=lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))

    @property
    def is_timed(self) -> bool:
        return any(map(is_timed, self.modes))


@dataclass(frozen=True)
class Sweep:
    """One pass over the batch, of `count` in all. None leaves a choice to each machine."""

    isa: str | None
    threads: int | None
    number: int
    count: int
