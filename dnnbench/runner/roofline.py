"""The limits of this machine: the best that its probes have reached, kept in the cache."""

import json
import math
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dnnbench.core.host import Target
from dnnbench.native import microkernels
from dnnbench.native.probes import LEVELS, Probes, level_of
from dnnbench.runner.jobs import Outcome
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.cache import ensure_entry, entry_path, read_entry
from dnnbench.toolchain.machine import detect_machine

_THOROUGH_SECONDS, _THOROUGH_REPEATS = 0.05, 20
# The part of a problem's time that probes of the bandwidth may take, and what one of memory costs.
_BANDWIDTH_SHARE, _MEMORY_PROBE_SECONDS = 0.1, 0.5
# A kernel that passes the roof has it measured again, but not more often than this.
_SECONDS_BETWEEN_DOUBTS = 10
# What cores share depends on where they are, and a virtual machine's move: on two chiplets, they
# have twice the bandwidth that they have on one. So these levels' figures expire.
_SHARED_LEVELS, _SECONDS_VALID = ("L3", "memory"), 60


class _Peak(NamedTuple):
    rate: float
    expires: float

    @property
    def is_valid(self) -> bool:
        return time.time() < self.expires


class Roofline:
    """Figures are per second: operations by the factors' type, and bytes by level and access."""

    def __init__(self, target: Target, open_probes: Callable[[], Probes]) -> None:
        self.target, self._open_probes = target, open_probes
        self._doubted: dict[str, float] = {}

    @cached_property
    def _probes(self) -> Probes:
        return self._open_probes()

    @cached_property
    def _path(self) -> Path:
        machine = detect_machine()
        return entry_path("roofline", ".json", (machine.cpu, machine.host, repr(self.target)))

    def _stored(self) -> dict[str, _Peak]:
        return {
            key: _Peak(*peak) for key, peak in json.loads(read_entry(self._path) or "{}").items()
        }

    @cached_property
    def _peaks(self) -> dict[str, _Peak]:
        return self._stored()

    def rate(self, figure: str) -> float:
        return self._peaks[figure].rate

    def _knows(self, figure: str) -> bool:
        return figure in self._peaks and self._peaks[figure].is_valid

    def _keep(self, peaks: dict[str, _Peak]) -> None:
        """A valid figure is never lowered, since a probe can only have been slowed down."""
        for figure, peak in peaks.items():
            if peak.is_valid and not (self._knows(figure) and self.rate(figure) >= peak.rate):
                self._peaks[figure] = peak

    def store(self) -> None:
        self._keep(stored := self._stored())
        if self._peaks != stored:
            ensure_entry(self._path, lambda out: out.write_text(json.dumps(self._peaks)), True)

    def probe_compute(self, factor_type: str, repeats: int = 1) -> None:
        self._keep({factor_type: _Peak(self._probes.compute_peak(factor_type, repeats), math.inf)})

    def probe_bandwidth(self, level: str, seconds: float = 0) -> None:
        read, copy = self._probes.bandwidth(level, seconds)
        expires = time.time() + _SECONDS_VALID if level in _SHARED_LEVELS else math.inf
        self._keep({f"{level} read": _Peak(read, expires), f"{level} copy": _Peak(copy, expires)})

    def doubt(self, figure: str) -> None:
        """It may have been measured beside other work."""
        if time.monotonic() < self._doubted.get(figure, 0):
            return
        if figure in LEVELS:
            self.probe_bandwidth(figure, _THOROUGH_SECONDS)
        else:
            self.probe_compute(figure, _THOROUGH_REPEATS)
        self._doubted[figure] = time.monotonic() + _SECONDS_BETWEEN_DOUBTS

    def roof(self, problem: Problem, is_cold: bool) -> "Roof":
        level = "memory" if is_cold else level_of(problem.bytes, self.target)
        is_known = self._knows(problem.factor_type)
        self.probe_compute(problem.factor_type, 1 if is_known else _THOROUGH_REPEATS)
        if not (self._knows(f"{level} read") and self._knows(f"{level} copy")):
            self.probe_bandwidth(level, _THOROUGH_SECONDS)
        return Roof(self, problem, level)

    def measure_all(self) -> dict[str, float]:
        has_bf16 = microkernels.find(self.target.isa, "bf16").factors == "bf16"
        types = ["f32", *["bf16"] * has_bf16, "int8", "binary"]
        for factor_type in types:
            self.probe_compute(factor_type, _THOROUGH_REPEATS)
        for level in LEVELS:
            self.probe_bandwidth(level, _THOROUGH_SECONDS)
        self.store()
        accesses = (f"{level} {access}" for level in LEVELS for access in ("read", "copy"))
        return {key: self.rate(key) for key in (*types, *accesses)}


class Roof:
    """Of one problem, whose data fit this level of memory. It is probed in turns with the kernels,
    so a quiet moment that they meet is one that it meets too."""

    def __init__(self, roofline: Roofline, problem: Problem, level: str) -> None:
        self._roofline, self._problem, self._level = roofline, problem, level
        written = sum(spec.bytes for spec in problem.tensors.values() if spec.is_written)
        self._copied_share = min(1, 2 * written / max(1, problem.bytes))
        wait = _MEMORY_PROBE_SECONDS / _BANDWIDTH_SHARE if level == "memory" else 0
        self._bandwidth_due = time.monotonic() + wait

    @property
    def _compute(self) -> float:
        """Without a dot product of bytes, sums in 16 bits spare half of the multiplications."""
        is_doubled = self._problem.has_small_products and not self._roofline.target.isa.has_dot_8
        return self._roofline.rate(self._problem.factor_type) * (1 + is_doubled)

    @property
    def _bandwidth(self) -> float:
        copy, read = (self._roofline.rate(f"{self._level} {each}") for each in ("copy", "read"))
        return 1 / (self._copied_share / copy + (1 - self._copied_share) / read)

    def probe(self) -> bool:
        """Returns whether it used the caches."""
        problem, started = self._problem, time.monotonic()
        if problem.needed_ops / self._compute >= problem.bytes / self._bandwidth:
            self._roofline.probe_compute(problem.factor_type)
        elif started >= self._bandwidth_due:
            self._roofline.probe_bandwidth(self._level)
            self._bandwidth_due = started + (time.monotonic() - started) / _BANDWIDTH_SHARE
            return True
        return False

    def record(self, outcome: Outcome, seconds: float, device_peak: float | None) -> None:
        """A device has a peak of its own, and no measured bandwidth. Where uncounted arithmetic is
        the limit, nothing is known of what can be reached, and there is no roof."""
        problem = self._problem
        if not device_peak and problem.bytes / self._bandwidth > seconds:
            self._roofline.doubt(self._level)
        if not (device_peak or outcome.effective) and problem.needed_ops / self._compute > seconds:
            self._roofline.doubt(problem.factor_type)
        self._roofline.store()
        compute = device_peak or self._compute
        computing = problem.needed_ops / compute
        moving = 0 if device_peak else problem.bytes / self._bandwidth
        if problem.uncounted_ops / compute > max(computing, moving):
            return
        outcome.roofline_fraction = max(computing, moving) / seconds
        outcome.bound = "memory" if moving > computing else "compute"
        outcome.peak_gflops = compute / 1e9
        if not device_peak:
            outcome.peak_gbps, outcome.memory_level = self._bandwidth / 1e9, self._level
