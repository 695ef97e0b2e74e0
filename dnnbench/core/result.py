"""The record of one problem on one backend. docs/reference.md describes each field."""

import re
from dataclasses import dataclass, fields
from typing import Literal, TypedDict

from dnnbench.core.migrations import RESULT_SCHEMA

Status = Literal[
    "PASSED", "EXECUTED", "INITIALIZED", "LISTED", "SKIPPED",
    "FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT",
]  # fmt: skip
FAILURES = ("FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT")
# The driver of whole runs, and why any backend but a runtime skips them.
WHOLE_MODEL, ONLY_ON_RUNTIMES = "model", "only a runtime for its format runs a whole model"
USERS_OP = "op"
# Rounding to 8 bits layer after layer moves outputs by up to a fifth. More than this is a fault.
FAR_OUTPUT_ERROR = 0.5
# The most that a layer's times alone and inside its model may differ by, as a factor. A profiler
# counts whole microseconds, and costs a few for each node, so less than that is no difference.
AGREEMENT, _PROFILER_ERROR_MS = 1.5, 0.002


class ProfileStep(TypedDict):
    nodes: list[str]
    kernel: str
    kind: str
    ms: float
    share: float


@dataclass
class Measurement:
    """What only running can tell."""

    status: Status
    reason: str | None = None
    impl: str | None = None
    max_error: float | None = None
    time_min_ms: float | None = None
    time_median_ms: float | None = None
    time_mean_ms: float | None = None
    time_spread: float | None = None
    samples: int | None = None
    gflops: float | None = None
    gbps: float | None = None
    roofline_fraction: float | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    effective: bool = False
    time_max_ms: float | None = None
    setup_ms: float | None = None
    elapsed_ms: float | None = None
    errors: int | None = None
    values_checked: int | None = None
    layouts: str | None = None
    device: str | None = None
    plan: str | None = None
    notes: str | None = None
    bound: str | None = None
    memory_level: str | None = None
    peak_gflops: float | None = None
    peak_gbps: float | None = None
    details: str | None = None
    threads_used: int | None = None
    cores_used: int | None = None
    backend_isa: str | None = None
    passed_over: str | None = None
    overhead_ms: float | None = None
    precision: str | None = None
    output_error: float | None = None
    tokens_per_second: float | None = None
    in_model_ms: float | None = None
    in_model_share: float | None = None
    fused_into: str | None = None
    fused: dict[str, float] | None = None
    time_by_kind: dict[str, float] | None = None
    profile: list[ProfileStep] | None = None
    weakness: str | None = None

    def _at_median(self, of_shortest: float | None) -> float | None:
        """Records keep their rates for the shortest call. People are shown those of the median."""
        if of_shortest is None or not self.time_min_ms or not self.time_median_ms:
            return of_shortest
        return of_shortest * self.time_min_ms / self.time_median_ms

    @property
    def median_gflops(self) -> float | None:
        return self._at_median(self.gflops)

    @property
    def median_gbps(self) -> float | None:
        return self._at_median(self.gbps)

    @property
    def roof_share(self) -> float | None:
        return self._at_median(self.roofline_fraction)

    @property
    def speedup_range(self) -> tuple[float, float]:
        """A point if there is no interval, and 1 for the last backend, which is the baseline."""
        return self.speedup_low or self.speedup or 1, self.speedup_high or self.speedup or 1


@dataclass(kw_only=True)
class Result(Measurement):
    schema: int = RESULT_SCHEMA
    index: int
    driver: str
    name: str
    count: int
    problem: str
    backend: str
    isa: str
    threads: int
    ops: int
    bytes: int
    cpu: str
    host: str
    compiler: str
    version: str
    seed: int
    started: str
    unit: str
    repro: str
    batch_size: int
    side: int
    sides: int
    sweep: int
    sweeps: int
    settings: str | None = None
    batch_id: str | None = None
    dims: dict[str, int] | None = None
    dt: str | None = None
    dir: str | None = None
    backend_version: str | None = None
    commit: str | None = None
    label: str | None = None
    logged_ms: float | None = None
    swept: str | None = None
    coverage: float | None = None
    left_out: str | None = None
    model: str | None = None
    model_problem: str | None = None
    inputs: dict[str, str] | None = None
    code_id: str | None = None
    model_id: str | None = None

    @property
    def place(self) -> tuple[int, int]:
        """Where its problem comes in a run. The backends of one problem share it."""
        return self.sweep, self.index

    @property
    def target(self) -> tuple[str, str, int]:
        return self.cpu, self.isa, self.threads

    @property
    def median_rate(self) -> float | None:
        """In its `unit`."""
        return self.median_gbps if self.unit == "GB/s" else self.median_gflops

    @property
    def weighted_ms(self) -> float:
        """The time of all its occurrences."""
        return self.count * (self.time_median_ms or 0)


def is_reference(result: Result) -> bool:
    """oneDNN falls back to plain loops that were never meant to be fast."""
    is_onednn = result.backend.lower().partition(":")[0] == "onednn"
    return is_onednn and bool(re.match(r"ref(?![a-z])", result.impl or ""))


def is_like_inside(layer: Measurement) -> bool | None:
    """None unless it has a time both alone and inside its model."""
    if not layer.in_model_ms or not layer.time_median_ms:
        return None
    low, high = sorted((layer.in_model_ms, layer.time_median_ms))
    return high <= max(AGREEMENT * low, low + _PROFILER_ERROR_MS)


# Scripts may take CSV columns by their place, so these keep theirs and newer fields follow.
_FIRST_COLUMNS = (
    "schema index driver name count problem backend isa threads impl status reason max_error ops "
    "bytes time_min_ms time_median_ms time_mean_ms time_spread samples gflops gbps "
    "roofline_fraction speedup speedup_low speedup_high cpu host compiler version seed started "
    "unit effective repro time_max_ms setup_ms elapsed_ms errors values_checked layouts batch_size "
    "side sides sweep sweeps device plan notes bound memory_level peak_gflops peak_gbps details "
    "threads_used cores_used backend_isa settings batch_id"
)
FIELDS = tuple(dict.fromkeys([*_FIRST_COLUMNS.split(), *(field.name for field in fields(Result))]))
# In CSV, each key that `dims` may have is a column.
DIMENSIONS = (
    "g", "mb", *(size + axis for size in "io" for axis in "cdhw"),
    *(size + axis for size in "kspd" for axis in "dhw"),
    "batch", "m", "n", "k", *(f"d{dim}" for dim in range(12)),
)  # fmt: skip
# These come after the dimensions. A mapping is JSON in its cell, and `dims` is there only for a
# model or a user's operation, whose dimensions have any names. A profile would outgrow a
# spreadsheet's cell.
_LAST_COLUMNS = (
    "model", "model_problem", "precision", "output_error", "in_model_ms", "in_model_share",
    "fused_into", "fused", "time_by_kind", "inputs", "dims", "code_id", "model_id",
    "tokens_per_second", "weakness",
)  # fmt: skip
_OWN_COLUMNS = (name for name in FIELDS if name not in (*_LAST_COLUMNS, "profile"))
COLUMNS = (*_OWN_COLUMNS, *DIMENSIONS, *_LAST_COLUMNS)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would take it for one."""
    return text.startswith(tuple("=+-@\t\r"))
