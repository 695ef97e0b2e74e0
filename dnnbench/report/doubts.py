"""Reasons not to believe a run's times, or its checks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dnnbench.core.result import Result
from dnnbench.report.cells import counted, printable

_NOISY_SPREAD, _MOST_OVERHEAD = 0.25, 0.1
_MOST_NAMED = 3
_LONGEST_MS = 60000
# How far past the roof a true rate can be: by a probe's error; by what Winograd saves; and by data
# that partly stay in a faster cache.
_PROBE_ERROR, _WINOGRAD_GAIN, _CACHE_GAIN = 1.1, 6.25, 4


def _is_unreachable(result: Result) -> bool:
    if not (result.gflops and result.peak_gflops):
        return False
    # Effective operations say little, but the share of the roof is of those that are needed.
    is_too_fast = result.gflops > result.peak_gflops * _PROBE_ERROR
    is_too_fast &= (
        not result.effective or (result.roofline_fraction or 0) > _PROBE_ERROR * _WINOGRAD_GAIN
    )
    moves_too_much = result.unit == "GB/s" and (result.roofline_fraction or 0) > _CACHE_GAIN
    return is_too_fast or moves_too_much


def _is_crowded(result: Result) -> bool:
    return bool(result.samples) and (result.cores_used or 1 << 30) < (result.threads_used or 0)


class Doubts:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._names = defaultdict[str, list[str]](list)
        self._threads = 0
        self._max_ms: float | None = None

    def _note(self, kind: str, name: str) -> None:
        self._counts[kind] += 1
        self._names[kind] = [*self._names[kind], name][:_MOST_NAMED]

    def _named(self, kind: str) -> str:
        return ", ".join(self._names[kind]) + ", ..." * (self._counts[kind] > _MOST_NAMED)

    def add(self, name: str, results: Sequence[Result], max_ms: float | None = None) -> None:
        """`max_ms` is the problem's own budget, if it has one."""
        spreads = [each.time_spread for each in results if each.time_spread is not None]
        self._counts["timed"] += bool(spreads)
        if max(spreads, default=0) > _NOISY_SPREAD:
            self._note("noisy", name)
            self._threads, self._max_ms = results[0].threads, max_ms
        if weakness := next(filter(None, (each.weakness for each in results)), None):
            self._note("weak", f"{name}: {printable(weakness)}")
        for each in results:
            side = f"{name} on {printable(each.backend)}"
            if _is_unreachable(each):
                self._note("unreachable", f"{side} at {each.roofline_fraction:.0%} of the roof")
            if _is_crowded(each):
                self._note("crowded", f"{side} with {each.threads_used} on {each.cores_used}")
            # A layer's profile already says what it takes inside the model.
            overhead_ms = 0 if each.model and each.coverage else each.overhead_ms or 0
            if each.time_min_ms and overhead_ms > _MOST_OVERHEAD * each.time_min_ms:
                self._note("overhead", side)

    def complaints(self, max_ms: float) -> Iterator[str]:
        counts = self._counts
        if counts["weak"]:
            yield (
                f"{counted(counts['weak'], 'weak task')}, which a wrong kernel could pass "
                f"({self._named('weak')}). Give the definition inputs of another range or scale"
            )
        if counts["noisy"]:
            spare = f", or --threads={self._threads - 1} to leave a core free" * (self._threads > 1)
            yield (
                f"{counts['noisy']} of {counts['timed']} timings were noisy, with a spread over "
                f"{_NOISY_SPREAD:.0%} ({self._named('noisy')}). Something else may be using the "
                "cores; try "
                f"--max-ms-per-prb={min(4 * (self._max_ms or max_ms), _LONGEST_MS):g}{spare}"
            )
        if counts["unreachable"]:
            yield (
                f"{counts['unreachable']} rates are more than this machine can reach "
                f"({self._named('unreachable')}). Such a kernel skips work, or needs fewer "
                "operations than are counted; --mode=CP checks the calls that are timed"
            )
        if counts["crowded"]:
            yield (
                f"{counts['crowded']} timings had more threads than cores "
                f"({self._named('crowded')}); "
                "lower --threads, or check OMP_PROC_BIND and OMP_PLACES"
            )
        if counts["overhead"]:
            yield (
                f"calling the runtime is over {_MOST_OVERHEAD:.0%} of the time in "
                f"{counts['overhead']} of the results ({self._named('overhead')}). Inside a "
                "model such layers may take less; -v gives the overhead"
            )
