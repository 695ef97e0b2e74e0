"""The record of one problem on one backend. docs/results.md describes each field."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal, get_args, get_type_hints

from dnnbench.core.errors import InputError, shorten

SCHEMA = 1

Status = Literal[
    "PASSED", "EXECUTED", "INITIALIZED", "LISTED", "SKIPPED",
    "FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT",
]  # fmt: skip
FAILURES = ("FAILED", "INVALID_ARGUMENTS", "CRASHED", "TIMEOUT")
# The driver of whole runs, and why any backend but a runtime skips them.
WHOLE_MODEL, ONLY_ON_RUNTIMES = "model", "only onnxruntime and openvino run a whole model"
# Rounding to 8 bits layer after layer moves outputs by up to a fifth. These are not the model's.
FAR_OUTPUT_ERROR = 0.5
# The most that a layer's times alone and inside its model may differ by, as a factor. A profiler
# counts whole microseconds, and costs a few for each node, so less than that is no difference.
AGREEMENT, _PROFILER_DOUBT_MS = 1.5, 0.002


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
    in_model_ms: float | None = None
    in_model_share: float | None = None
    fused_into: str | None = None
    fused: dict[str, float] | None = None
    time_by_kind: dict[str, float] | None = None
    profile: list[dict[str, Any]] | None = None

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


@dataclass(kw_only=True)
class Result(Measurement):
    schema: int = SCHEMA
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


def is_reference(result: Result) -> bool:
    """oneDNN falls back to plain loops that were never meant to be fast."""
    is_onednn = result.backend.lower().partition(":")[0] == "onednn"
    return is_onednn and bool(re.match(r"ref(?![a-z])", result.impl or ""))


def is_like_inside(layer: Measurement) -> bool | None:
    """None unless it has a time both alone and inside its model."""
    if not layer.in_model_ms or not layer.time_median_ms:
        return None
    low, high = sorted((layer.in_model_ms, layer.time_median_ms))
    return high <= max(AGREEMENT * low, low + _PROFILER_DOUBT_MS)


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
# model, whose dimensions have any names. A profile would outgrow a spreadsheet's cell.
_LAST_COLUMNS = (
    "model", "model_problem", "precision", "output_error", "in_model_ms", "in_model_share",
    "fused_into", "fused", "time_by_kind", "inputs", "dims", "code_id", "model_id",
)  # fmt: skip
_OWN_COLUMNS = (name for name in FIELDS if name not in (*_LAST_COLUMNS, "profile"))
COLUMNS = (*_OWN_COLUMNS, *DIMENSIONS, *_LAST_COLUMNS)
# Spaces around these are the user's own, and around any other cell a spreadsheet's.
_USERS_TEXT = ("name", "label", "details")
# The type of each value in the fields that are mappings, and in each step of a profile.
_MAPPINGS = {"dims": int, "fused": int | float, "time_by_kind": int | float, "inputs": str}
_STEP = {"nodes": list, "kernel": str, "kind": str, "ms": int | float, "share": int | float}


@cache
def _field_types() -> dict[str, Any]:
    """In JSON a whole number may stand for a float."""
    hints = {**get_type_hints(Result), "status": str, "profile": list | None}
    hints |= dict.fromkeys(_MAPPINGS, dict | None)
    return {name: hint | int if float in get_args(hint) else hint for name, hint in hints.items()}


def _is_step(step: object) -> bool:
    return isinstance(step, dict) and all(isinstance(step.get(n), t) for n, t in _STEP.items())


def result_from_record(record: object) -> Result:
    """Fields that it does not know, such as a script may have added, are passed over."""
    if not isinstance(record, dict) or "schema" not in record:
        raise InputError("not a dnnbench result")
    if "verdict" in record and "status" not in record:
        raise InputError("this is a verdict of 'dnnbench compare', not a result of a run")
    if isinstance(record["schema"], int) and record["schema"] > SCHEMA:
        raise InputError(f"schema {record['schema']!r} is from a newer dnnbench than this one")
    for name, kind in _field_types().items():
        if not isinstance(record.get(name), kind):
            raise InputError(f"the field {name} is missing or of the wrong type")
    for name, kind in _MAPPINGS.items():
        if not all(isinstance(each, kind) for each in (record.get(name) or {}).values()):
            raise InputError(f"the field {name} has a value of the wrong type")
    if not all(map(_is_step, record.get("profile") or ())):
        raise InputError("the field profile has a step that lacks a field")
    if record["status"] not in get_args(Status):
        raise InputError(f"unknown status {record['status']!r}")
    return Result(**{name: record.get(name) for name in FIELDS})  # type: ignore[arg-type]


def record_from_cells(cells: Mapping[str, str | None]) -> dict[str, Any]:
    """A row of our CSV, where every value is text."""
    record: dict[str, Any] = {}
    for name, kind in (_field_types() | dict.fromkeys(DIMENSIONS, int | None)).items():
        if (text := cells.get(name)) is None or (not text.strip() and isinstance(None, kind)):
            continue
        if isinstance("", kind):
            text = text if name in _USERS_TEXT else text.strip()
            record[name] = text[1:] if text[:1] == "'" and is_formula(text[1:]) else text
            continue
        try:
            record[name] = json.loads(
                text if name in _MAPPINGS else text.lower(), parse_constant=int
            )
        except (ValueError, RecursionError):
            raise InputError(
                f"the field {name} has {shorten(text)!r}, not a plain number"
            ) from None
        # A spreadsheet may show a whole number with decimals.
        if isinstance(record[name], float) and not isinstance(0.5, kind):
            record[name] = int(record[name]) if record[name].is_integer() else record[name]
    sizes = {name: record.pop(name) for name in DIMENSIONS if name in record}
    record["dims"] = record.get("dims") or sizes or None
    return record | {name: cells[name] for name in ("verdict",) if name in cells}


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would take it for one."""
    return text.startswith(tuple("=+-@\t\r"))
