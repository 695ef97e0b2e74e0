"""Lines up stored results by commit or by date, and finds where a time stepped."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import median

from dnnbench.core.history import Point
from dnnbench.core.result import FAILURES, Result
from dnnbench.runner.conditions import backend_essence, stored_conditions

# The level is the median of the latest points, so that one odd run does not move it.
_POINTS_OF_A_LEVEL = 5


def _series_of(result: Result, tells_paths_apart: bool) -> Hashable:
    """Checkouts of our kernels are one backend, unless a run set them side by side."""
    kind = result.backend.partition(":")[0].lower()
    backend = backend_essence(result.backend) if kind == "plugin" or tells_paths_apart else kind
    machine = (result.cpu, result.device, result.isa, result.threads)
    conditions = stored_conditions(result)
    options = (conditions.get(name) for name in ("cold-cache", "impl", "skip-impl"))
    return result.driver, result.problem, result.model, backend, *machine, *options


def _moment_of(result: Result, by_commit: bool) -> Hashable:
    """Changes that were not committed may differ from run to run."""
    is_clean = result.commit and not result.commit.endswith("-dirty")
    when = None if by_commit and is_clean else result.started
    return when, result.commit, result.label, result.backend_version


def _point(series: int, runs: Sequence[Result]) -> Point:
    first = next((each for each in runs if each.status in FAILURES), runs[0])
    timed = [each for each in runs if each.time_min_ms and first.status not in FAILURES]
    return Point(
        series=series, driver=first.driver, name=first.name, problem=first.problem,
        backend=first.backend, isa=first.isa, threads=first.threads, cpu=first.cpu,
        started=runs[0].started, commit=first.commit, label=first.label,
        backend_version=first.backend_version, status=first.status, runs=len(runs),
        time_ms=median(each.time_min_ms or 0 for each in timed) if timed else None,
        time_spread=median(each.time_spread or 0 for each in timed) if timed else None,
    )  # fmt: skip


def _direction(point: Point, level: Sequence[Point], threshold: float) -> int:
    """1 if it is slower than the level, and -1 if faster, by more than the noise of either."""
    noise = max(point.time_spread or 0, median(each.time_spread or 0 for each in level))
    distance = math.log((point.time_ms or 0) / median(each.time_ms or 0 for each in level))
    return int(math.copysign(abs(distance) > math.log1p(max(threshold, noise)), distance))


def _mark_steps(points: Sequence[Point], threshold: float) -> None:
    timed = [each for each in points if each.time_ms]
    level = timed[:1]
    for number, point in enumerate(timed[1:], start=1):
        point.change = (point.time_ms or 0) / median(each.time_ms or 0 for each in level)
        following = timed[min(number + 1, len(timed) - 1)]
        if not (direction := _direction(point, level, threshold)):
            level = [*level, point][-_POINTS_OF_A_LEVEL:]
        elif _direction(following, level, threshold) == direction:
            point.event, level = "slower" if direction > 0 else "faster", [point]
        else:
            point.event = "spike"


def _mark_failures(points: Sequence[Point]) -> None:
    was_failing = False
    for point in (each for each in points if each.status != "SKIPPED"):
        is_failing = point.status in FAILURES
        if is_failing != was_failing:
            point.event = "failing" if is_failing else point.event or "fixed"
        was_failing = is_failing


def history_of(results: Iterable[Result], by_commit: bool, threshold: float) -> list[Point]:
    """Series by series, each in the order of its first runs."""
    ordered = sorted((r for r in results if r.status != "LISTED"), key=lambda r: r.started)
    sides = defaultdict[tuple[str, str], set[int]](set)
    for each in ordered:
        sides[each.started, each.backend.partition(":")[0]].add(each.side)
    paired_kinds = {key[1] for key, found in sides.items() if len(found) > 1}
    series = defaultdict[Hashable, dict[Hashable, list[Result]]](dict)
    for each in ordered:
        moments = series[_series_of(each, each.backend.partition(":")[0] in paired_kinds)]
        moments.setdefault(_moment_of(each, by_commit), []).append(each)
    history = []
    for number, moments in enumerate(series.values()):
        points = [_point(number, runs) for runs in moments.values()]
        _mark_steps(points, threshold)
        _mark_failures(points)
        history += points
    return history
