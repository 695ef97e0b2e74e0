"""What `dnnbench diff` is asked, and what it finds."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from dnnbench.models.problem import ModelProblem

# An f32 model that sums in another order is this far off.
NEGLIGIBLE = 1e-5


@dataclass
class Difference:
    """Of one tensor, under the reference's names. An error is None if `reason` says why."""

    tensor: str
    node: str | None = None
    error: float | None = None
    own_error: float | None = None
    output: bool = False
    op: str | None = None
    candidate_tensor: str | None = None
    nonfinite: bool = False
    own_nonfinite: bool = False
    reason: str | None = None
    reference_ms: float | None = None
    candidate_ms: float | None = None
    advised: bool = False

    @property
    def own_rank(self) -> float:
        return math.inf if self.own_nonfinite else self.own_error or 0

    @property
    def rank(self) -> float:
        return math.inf if self.error is None and self.reason else self.error or 0


@dataclass
class Timed:
    """A model's median call, and its paired speed-up over the reference."""

    time_median_ms: float
    speedup: float
    speedup_low: float | None
    speedup_high: float | None


@dataclass
class Advice:
    """A step that was tried, on top of those before it: leave `nodes` in float, or give `option`.
    `error` is the worst output's."""

    nodes: list[str]
    error: float
    timed: Timed
    option: str | None = None


@dataclass
class Side:
    """`unmatched` counts its tensors of real numbers that were not compared."""

    problem: ModelProblem
    backend: str
    version: str = ""
    precision: str | None = None
    time_median_ms: float = 0
    tensors: int = 0
    unmatched: int = 0


@dataclass
class Findings:
    """`inputs` has the shape and the origin of each. `limit` is that on the outputs' error. `tried`
    counts the mixed models that were run, and `mixed` is the file of the last advice."""

    reference: Side
    candidate: Side
    inputs: dict[str, str]
    limit: float | None
    threads: int
    cpu: str = ""
    timed: Timed | None = None
    differences: list[Difference] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    tried: int = 0
    mixed: Path | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> list[Difference]:
        return [each for each in self.differences if each.output]

    @property
    def error(self) -> float:
        """Of the worst output. Infinite if one has NaN, or another shape."""
        return max((each.rank for each in self.outputs), default=0)

    def fails(self, output: Difference) -> bool:
        return output.rank == math.inf or (self.limit is not None and output.rank > self.limit)

    @property
    def nodes_to_exclude(self) -> list[str]:
        return [name for step in self.advice for name in step.nodes]
