"""The answer about a model. Its time comes from the whole runs alone; layers are never summed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from dnnbench.core.result import (
    AGREEMENT,
    FAR_OUTPUT_ERROR,
    ONLY_ON_RUNTIMES,
    WHOLE_MODEL,
    Result,
    is_like_inside,
)
from dnnbench.report.cells import layer_title, printable, short_commit, small_number, three_digits
from dnnbench.report.totals import is_unfair
from dnnbench.sets.coverage import percent

_MOST_INPUTS, _MOST_KINDS, _SMALLEST_KIND = 4, 6, 0.005
# A gain must be this much of a layer, and of the model, to be more than noise.
_NOTABLE_IN_LAYER, _NOTABLE_IN_MODEL = 0.1, 0.001
_WIDEST_FIRST = ("f64", "f32", "f16", "bf16", "f8", "int8")


def is_of_a_model(result: Result) -> bool:
    return result.driver == WHOLE_MODEL or bool(result.model)


def model_key(result: Result) -> tuple[object, ...]:
    return result.model_problem or result.model, result.cpu, result.isa, result.threads


def _narrowness(precision: str | None) -> int:
    types = (precision or "").split("+")
    return max((_WIDEST_FIRST.index(each) for each in types if each in _WIDEST_FIRST), default=0)


@dataclass(frozen=True)
class Headroom:
    """What a layer of a runtime would save at the speed of the backend `best`. The times are of one
    occurrence, and `share` is of the model."""

    layer: Result
    best: str
    best_ms: float
    share: float


@dataclass
class ModelSummary:
    """One file at one shape, on one target. Each of its lists has a result for every backend."""

    backends: Sequence[str]
    whole: Sequence[Result] = ()
    layers: list[Sequence[Result]] = field(default_factory=list)

    def add(self, results: Sequence[Result]) -> None:
        if results[0].driver == WHOLE_MODEL:
            self.whole = results
        else:
            self.layers.append(results)

    @property
    def _first(self) -> Result:
        return (self.whole or self.layers[0])[0]

    def title(self) -> str:
        first = self._first
        words = (first.model_problem or "").split()[:-1]
        shapes = [word.removeprefix("--shape=") for word in words if word.startswith("--shape=")]
        sizes = [f"{name}={size}" for name, size in ((self.whole and first.dims) or {}).items()]
        name = first.name if self.whole else Path(first.model or "").name
        others = [word for word in words if word.startswith("--attr")]
        threads = f"{first.threads} thread{'s' * (first.threads != 1)}"
        return printable(", ".join([name, *(sizes or shapes), *others, threads]))

    def inputs(self) -> str | None:
        shown = [
            f"{name} {text.partition(' ')[0]} ({text.partition(' ')[2]})"
            for name, text in (self._first.inputs or {}).items()
        ]
        more = [f"and {len(shown) - _MOST_INPUTS} more"] * (len(shown) > _MOST_INPUTS)
        return printable(f"Inputs: {', '.join(shown[:_MOST_INPUTS] + more)}.") if shown else None

    def ranked(self) -> list[int]:
        """The runtimes with a time, the fastest first."""
        times = {n: each.time_median_ms for n, each in enumerate(self.whole) if each.time_median_ms}
        return sorted(times, key=times.__getitem__)

    def _described(self, side: int) -> str:
        result = self.whole[side]
        text = f"{three_digits(result.time_median_ms)} ms"
        text += f" in {result.precision}" * bool(result.precision)
        if result.output_error is not None:
            text += f", with an output error of {small_number(result.output_error)}"
        return text

    def _are_tied(self, first: int, second: int) -> bool:
        """Each one's interval is against the last."""
        spans = (
            (each.speedup_low or each.speedup or 1, each.speedup_high or each.speedup or 1)
            for each in (self.whole[first], self.whole[second])
        )
        (low, high), (other_low, other_high) = spans
        return low <= other_high and other_low <= high

    def verdict(self) -> str:
        if not self.whole:
            return (
                "The model was not run whole, so its time is not known: layers alone do not add up "
                "to it. 'dnnbench model' times it."
            )
        if not (ranked := self.ranked()):
            ran = any(each.status in ("PASSED", "EXECUTED", "INITIALIZED") for each in self.whole)
            errors = (
                f" On {name} its output error is {small_number(each.output_error)}."
                for name, each in zip(self.backends, self.whole, strict=True)
                if each.output_error is not None
            )
            return "It was not timed." + "".join(errors) if ran else "No runtime could run it."
        first, *others = ranked
        name, own = self.backends[first], self.whole[first].time_median_ms or 0
        times = {side: self.whole[side].time_median_ms or 0 for side in others}
        if not others:
            return printable(f"{name} takes {self._described(first)}.")
        is_tie = self._are_tied(first, others[0])
        claim = (
            f"ties with {self.backends[others[0]]}, within the noise" if is_tie else "is fastest"
        )
        if (self.whole[first].output_error or 0) > FAR_OUTPUT_ERROR:
            claim += ", but its outputs are far off"
        rest = (
            f"{self.backends[side]} takes {times[side] / own:.2f} times as long: "
            f"{self._described(side)}."
            for side in others
        )
        return printable(" ".join([f"{name} {claim}: {self._described(first)}.", *rest]))

    def caveats(self) -> Iterator[str]:
        for name, each in zip(self.backends, self.whole, strict=False):
            if each.reason and each.reason != ONLY_ON_RUNTIMES:
                status = f"{each.status}: " * (each.status != "EXECUTED")
                yield printable(f"{name} is {status}{each.reason.rstrip('.')}.")
        is_far = any((each.output_error or 0) > FAR_OUTPUT_ERROR for each in self.whole)
        if is_far and any("made up" in each for each in (self._first.inputs or {}).values()):
            yield "Made-up inputs can cause that; give real ones with --inputs."
        types = [set((self.whole[side].precision or "").split("+")) for side in self.ranked()]
        if types and "bf16" in types[0] and any("bf16" not in each for each in types):
            yield "--attr-fpmath strict compares them without bf16."

    def time_by_kind(self, side: int) -> str | None:
        shares = (self.whole[side].time_by_kind or {}).items()
        kinds = [f"{kind} {share:.0%}" for kind, share in shares if share >= _SMALLEST_KIND]
        text = f"Time on {self.backends[side]}: {', '.join(kinds[:_MOST_KINDS])}."
        return printable(text) if kinds else None

    def _best(self, results: Sequence[Result], own: Result) -> tuple[float, int] | None:
        """The quickest on this CPU that gives up no precision, and whose time can be believed."""
        return min(
            (
                (each.time_median_ms, side)
                for side, each in enumerate(results)
                if each.time_median_ms and each is not own and not each.device
                and _narrowness(each.precision) <= _narrowness(own.precision)
                and is_like_inside(each) is not False
            ),
            default=None,
        )  # fmt: skip

    def headroom(self, side: int) -> list[Headroom]:
        """The most first. Another backend must beat the runtime both inside and alone, and must
        also do the work of the layers that the runtime has fused into this one."""
        by_problem = {f"{each[0].driver} {each[0].problem}": each for each in self.layers}
        found = []
        for results in self.layers:
            own = results[side]
            if not is_like_inside(own) or not (best := self._best(results, own)):
                continue
            needed, is_known = best[0], True
            for problem, count in (own.fused or {}).items():
                other = self._best(by_problem.get(problem, ()), own)
                needed, is_known = (
                    needed + count * (other[0] if other else 0),
                    is_known and bool(other),
                )
            inside = own.in_model_ms or 0
            gain = (min(inside, own.time_median_ms or 0) - needed) / inside
            share = gain * (own.in_model_share or 0)
            if is_known and gain > _NOTABLE_IN_LAYER and share > _NOTABLE_IN_MODEL:
                found.append(Headroom(own, self.backends[best[1]], needed, share))
        return sorted(found, key=lambda each: -each.share)

    def placed_sides(self) -> list[int]:
        """The runtimes whose profiles the layers were found in, the fastest first."""
        sides = dict.fromkeys([*self.ranked(), *range(len(self.backends))])
        return [side for side in sides if any(each[side].in_model_share for each in self.layers)]

    def agreement(self, side: int) -> str:
        own = [results[side] for results in self.layers]
        held = sum(each.in_model_share or 0 for each in own)
        agreeing = sum(each.in_model_share or 0 for each in own if is_like_inside(each))
        return (
            f"The layers hold {held:.0%} of the time on {self.backends[side]}. For {agreeing:.0%} "
            f"the time alone is within {AGREEMENT:g} times of that inside; only those count here."
        )

    def mean_speedups(self) -> str | None:
        """For want of shares to weigh the layers by."""
        fair = [results for results in self.layers if not is_unfair(results)]
        parts = [
            f"{name} {geometric_mean(ratios):.2f}x"
            for side, name in enumerate(self.backends)
            if (ratios := [ratio for each in fair if (ratio := each[side].speedup)])
        ]
        text = f"Layers alone against {self.backends[-1]}, as geometric means: {', '.join(parts)}."
        return text if parts and not self.placed_sides() else None

    def uncovered(self) -> Iterator[str]:
        for first in (results[0] for results in self.layers[:1]):
            if first.coverage is not None and not self.placed_sides():
                yield f"The imported layers hold {percent(first.coverage)} of the model's time."
            if first.left_out:
                yield f"Left out: {printable(first.left_out)}."

    def versions(self) -> str | None:
        known = []
        for name, each in zip(self.backends, (self.whole or self.layers[0]), strict=True):
            commit = f"at {short_commit(each.commit)}" if each.commit else None
            if version := " ".join(filter(None, (each.backend_version, commit))):
                known.append(f"{name} {version}")
        return printable(f"Versions: {', '.join(known)}.") if known else None

    def _headroom_lines(self, side: int, most: int) -> Iterator[str]:
        name, found = self.backends[side], self.headroom(side)
        if not found:
            yield f"No other backend here beats a layer of {name} at its precision."
            return
        yield f"Most headroom on {name}, {percent(sum(each.share for each in found))} in all:"
        for each in found[:most]:
            yield (
                f"- {percent(each.share)} in {layer_title(each.layer)}: "
                f"{three_digits(each.layer.in_model_ms)} ms inside, "
                f"{three_digits(each.best_ms)} on {each.best}"
            )

    def in_brief(self, most_layers: int = 3) -> list[str]:
        """What follows the title."""
        sides = self.placed_sides()
        lines = [self.inputs(), self.verdict(), *self.caveats()]
        lines += map(self.time_by_kind, self.ranked())
        lines += (line for side in sides for line in self._headroom_lines(side, most_layers))
        lines += [*map(self.agreement, sides), self.mean_speedups(), *self.uncovered()]
        return list(filter(None, [*lines, self.versions()]))


class ModelSummaries:
    def __init__(self) -> None:
        self._by_key: dict[object, ModelSummary] = {}

    def add(self, results: Sequence[Result], backends: Sequence[str]) -> bool:
        """Returns whether they are of a model."""
        if is_of_a_model(first := results[0]) and first.status != "LISTED":
            self._by_key.setdefault(model_key(first), ModelSummary(backends)).add(results)
        return is_of_a_model(first)

    def __iter__(self) -> Iterator[ModelSummary]:
        return iter(self._by_key.values())
