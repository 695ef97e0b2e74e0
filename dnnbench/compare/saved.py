"""Compares two files of results. They were not timed in turns, so their verdicts are weaker."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from dnnbench.compare.statistics import Estimate
from dnnbench.core.comparison import MEAN, Comparison
from dnnbench.core.result import Result

_Trait = Callable[[Result], object]
# These tell results apart only where a file has several values of them.
_AXES: tuple[_Trait, ...] = (
    lambda result: result.backend.partition(":")[0].lower(),
    lambda result: result.isa,
    lambda result: result.threads,
)
_CONDITIONS = {
    "cpu": "CPU", "device": "device", "isa": "ISA", "threads": "threads", "compiler": "compiler",
}  # fmt: skip


def differences(old: Sequence[Result], new: Sequence[Result]) -> Iterator[str]:
    for field, name in _CONDITIONS.items():
        before, after = (
            ", ".join(sorted({str(getattr(each, field) or "none") for each in results}))
            for results in (old, new)
        )
        if before != after:
            yield f"the runs differ in their {name}: {before}, then {after}"


def _by_key(results: Sequence[Result], axes: Sequence[_Trait]) -> dict[object, Result]:
    """A problem that comes several times is matched in order."""
    seen, keyed = Counter[object](), dict[object, Result]()
    for result in results:
        key = (result.driver, result.problem, *(axis(result) for axis in axes))
        seen[key] += 1
        keyed[key, seen[key]] = result
    return keyed


def _judged(
    comparison: Comparison, estimate: Estimate, threshold: float, strict: bool
) -> Comparison:
    """Without pairs, all that can be asked is that the middle halves of the calls lie apart."""
    assert estimate.low and estimate.high
    verdict = estimate.verdict(threshold, not estimate.low <= 1 <= estimate.high)
    verdict = verdict if estimate.is_beyond(threshold) else "same"
    return replace(
        comparison, verdict=verdict, regressed=strict and verdict == "slower",
        speedup=estimate.speedup, speedup_low=estimate.low, speedup_high=estimate.high,
    )  # fmt: skip


def compare_saved(
    old: Sequence[Result], new: Sequence[Result], threshold: float, strict: bool
) -> list[Comparison]:
    axes = [axis for axis in _AXES if any(len(set(map(axis, each))) > 1 for each in (old, new))]
    typed = [{result.backend for result in each} for each in (old, new)]
    if any(len({name.partition(":")[0] for name in each}) < len(each) for each in typed):
        axes.append(lambda result: result.backend)
    before, after = _by_key(old, axes), _by_key(new, axes)
    comparisons, estimates = [], []
    for key in after | before:
        base, other = before.get(key), after.get(key)
        comparison = Comparison.of_statuses(base, other, paired=False)
        if base and other and comparison.verdict == "untimed":
            comparison.base_ms, comparison.new_ms = base.time_median_ms, other.time_median_ms
            if base.time_median_ms and other.time_median_ms:
                speedup = base.time_median_ms / other.time_median_ms
                noise = (1 + (base.time_spread or 0) / 2) * (1 + (other.time_spread or 0) / 2)
                estimates.append((speedup, speedup / noise, speedup * noise))
                comparison = _judged(comparison, Estimate(*estimates[-1]), threshold, strict)
        comparisons.append(comparison)
    if estimates:
        mean = Comparison(kind="mean", problem=MEAN, verdict="untimed", paired=False)
        overall = Estimate(*map(geometric_mean, zip(*estimates, strict=True)))
        comparisons.append(_judged(mean, overall, threshold, strict))
    return comparisons
