"""The record of one problem on one backend. docs/results.md describes each field."""

from dataclasses import dataclass, fields
from typing import Literal

SCHEMA = 1

Status = Literal[
    "PASSED", "EXECUTED", "INITIALIZED", "LISTED", "SKIPPED",
    "FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT",
]  # fmt: skip
FAILURES = ("FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT")


@dataclass(kw_only=True)
class Result:
    schema: int = SCHEMA
    index: int
    driver: str
    name: str
    count: int
    problem: str
    backend: str
    isa: str
    threads: int
    impl: str | None = None
    status: Status
    reason: str | None = None
    max_error: float | None = None
    ops: int
    bytes: int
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
    cpu: str
    host: str
    compiler: str
    version: str
    seed: int
    started: str
    unit: str
    effective: bool = False
    repro: str


FIELDS = tuple(field.name for field in fields(Result))
