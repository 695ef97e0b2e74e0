"""The answer about a model. Its time comes from the whole runs alone; layers are never summed."""

import math
from collections.abc import Iterator, Mapping, Sequence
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
from dnnbench.report.cells import (
    counted,
    layer_title,
    printable,
    small_number,
    three_digits,
    versions_text,
)
from dnnbench.report.totals import is_unfair
from dnnbench.sets.coverage import percent

_MOST_INPUTS, _MOST_LAYERS, _MOST_KINDS, _SMALLEST_KIND = 4, 3, 6, 0.005
# A gain must be this much of a layer, and of the model, to be more than noise.
_NOTABLE_IN_LAYER, _NOTABLE_IN_MODEL = 0.1, 0.001
_WIDEST_FIRST = ("f64", "f32", "f16", "bf16", "f8", "int8")


def is_of_a_model(result: Result) -> bool:
    return result.driver == WHOLE_MODEL or bool(result.model)


def model_key(result: Result) -> tuple[object, ...]:
    return result.model_problem or result.model, *result.target


def inputs_text(inputs: Mapping[str, str]) -> str:
    shown = [
        f"{name} {text.partition(' ')[0]} ({text.partition(' ')[2]})"
        for name, text in inputs.items()
    ]
    more = [f"and {len(shown) - _MOST_INPUTS} more"] * (len(shown) > _MOST_INPUTS)
    return printable(f"Inputs: {', '.join(shown[:_MOST_INPUTS] + more)}.") if shown else ""


def _narrowness(precision: str | None) -> int:
    types = (precision or "").split("+")
    return max((_WIDEST_FIRST.index(each) for each in types if each in _WIDEST_FIRST), default=0)


def _described(run: Result) -> str:
    text = f"{three_digits(run.time_median_ms)} ms"
    if run.precision:
        text += f" in {run.precision}"
    if run.tokens_per_second:
        text += f", or {three_digits(run.tokens_per_second)} tokens per second"
    if run.output_error is not None:
        text += f", with an output error of {small_number(run.output_error)}"
    return text


def _are_tied(first: Result, second: Result) -> bool:
    (low, high), (other_low, other_high) = first.speedup_range, second.speedup_range
    return low <= other_high and other_low <= high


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
        threads = counted(first.threads, "thread")
        return printable(", ".join([name, *(sizes or shapes), *others, threads]))

    def inputs(self) -> str | None:
        return inputs_text(self._first.inputs or {}) or None

    @property
    def runs(self) -> list[tuple[str, Result]]:
        """The whole runs that have a time, with their runtimes, the fastest first."""
        pairs = zip(self.backends, self.whole, strict=False)
        timed = [(name, run) for name, run in pairs if run.time_median_ms]
        return sorted(timed, key=lambda pair: pair[1].time_median_ms or 0)

    def verdict(self) -> str:
        if not self.whole:
            return (
                "The model was not run whole, so its time is not known: layers alone do not add up "
                "to it. 'dnnbench model' times it."
            )
        if not self.runs:
            ran = any(each.status in ("PASSED", "EXECUTED", "INITIALIZED") for each in self.whole)
            errors = (
                f" On {name} its output error is {small_number(each.output_error)}."
                for name, each in zip(self.backends, self.whole, strict=True)
                if each.output_error is not None
            )
            return "It was not timed." + "".join(errors) if ran else "No runtime could run it."
        (name, fastest), *others = self.runs
        if not others:
            return printable(f"{name} takes {_described(fastest)}.")
        claim, (second_name, second) = "is fastest", others[0]
        if _are_tied(fastest, second):
            claim = f"ties with {second_name}, within the noise"
        if (fastest.output_error or 0) > FAR_OUTPUT_ERROR:
            claim += ", but its outputs are far off"
        sentences = [f"{name} {claim}: {_described(fastest)}."]
        for other, run in others:
            ratio = (run.time_median_ms or 0) / (fastest.time_median_ms or 0)
            sentences.append(f"{other} takes {ratio:.2f} times as long: {_described(run)}.")
        return printable(" ".join(sentences))

    def caveats(self) -> Iterator[str]:
        for name, each in zip(self.backends, self.whole, strict=False):
            if each.reason and each.reason != ONLY_ON_RUNTIMES:
                status = f"{each.status}: " * (each.status != "EXECUTED")
                yield printable(f"{name} is {status}{each.reason.rstrip('.')}.")
        is_far = any((each.output_error or 0) > FAR_OUTPUT_ERROR for each in self.whole)
        if is_far and any("made up" in each for each in (self._first.inputs or {}).values()):
            yield "Made-up inputs can cause that; give real ones with --inputs."
        types = [set((run.precision or "").split("+")) for _, run in self.runs]
        if types and "bf16" in types[0] and any("bf16" not in each for each in types):
            yield "--attr-fpmath strict compares them without bf16."

    def kinds(self) -> list[str]:
        """The kinds of layer in any runtime's profile."""
        return list(dict.fromkeys(kind for _, run in self.runs for kind in run.time_by_kind or ()))

    def _times_by_kind(self) -> Iterator[str]:
        for name, run in self.runs:
            shares = (run.time_by_kind or {}).items()
            if kinds := [f"{kind} {part:.0%}" for kind, part in shares if part >= _SMALLEST_KIND]:
                yield printable(f"Time on {name}: {', '.join(kinds[:_MOST_KINDS])}.")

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
            needed = best[0]
            for problem, count in (own.fused or {}).items():
                other = self._best(by_problem.get(problem, ()), own)
                needed += count * other[0] if other else math.inf
            inside = own.in_model_ms or 0
            gain = (min(inside, own.time_median_ms or 0) - needed) / inside
            share = gain * (own.in_model_share or 0)
            if gain > _NOTABLE_IN_LAYER and share > _NOTABLE_IN_MODEL:
                found.append(Headroom(own, self.backends[best[1]], needed, share))
        return sorted(found, key=lambda each: -each.share)

    def profiled_sides(self) -> list[int]:
        """The runtimes whose profiles the layers were found in, the fastest first."""
        times = {side: run.time_median_ms for side, run in enumerate(self.whole)}
        sides = sorted(range(len(self.backends)), key=lambda side: times.get(side) or math.inf)
        return [side for side in sides if any(each[side].in_model_share for each in self.layers)]

    def layers_by_share(self) -> list[Sequence[Result]]:
        """On the fastest runtime with a profile."""
        if not (sides := self.profiled_sides()):
            return self.layers
        return sorted(self.layers, key=lambda results: -(results[sides[0]].in_model_share or 0))

    def agreement(self, side: int) -> str:
        own = [results[side] for results in self.layers]
        held = sum(each.in_model_share or 0 for each in own)
        agreeing = sum(each.in_model_share or 0 for each in own if is_like_inside(each))
        return (
            f"The layers hold {held:.0%} of the time on {self.backends[side]}. For {agreeing:.0%} "
            f"the time alone is within {AGREEMENT:g} times of that inside; only those count here."
        )

    def mean_speedups(self) -> str | None:
        """Only where no profile gives shares to weight the layers by."""
        fair = [results for results in self.layers if not is_unfair(results)]
        parts = [
            f"{name} {geometric_mean(ratios):.2f}x"
            for side, name in enumerate(self.backends)
            if (ratios := [ratio for each in fair if (ratio := each[side].speedup)])
        ]
        text = f"Layers alone against {self.backends[-1]}, as geometric means: {', '.join(parts)}."
        return text if parts and not self.profiled_sides() else None

    def uncovered(self) -> Iterator[str]:
        for first in (results[0] for results in self.layers[:1]):
            if first.coverage is not None and not self.profiled_sides():
                yield f"The imported layers hold {percent(first.coverage)} of the model's time."
            if first.left_out:
                yield f"Left out: {printable(first.left_out)}."

    def versions(self) -> str | None:
        return versions_text(zip(self.backends, self.whole or self.layers[0], strict=True))

    def _headroom_lines(self, side: int) -> Iterator[str]:
        name, found = self.backends[side], self.headroom(side)
        if not found:
            yield f"No other backend here beats a layer of {name} at its precision."
            return
        yield f"Most headroom on {name}, {percent(sum(each.share for each in found))} in all:"
        for each in found[:_MOST_LAYERS]:
            yield (
                f"- {percent(each.share)} in {layer_title(each.layer)}: "
                f"{three_digits(each.layer.in_model_ms)} ms inside, "
                f"{three_digits(each.best_ms)} on {each.best}"
            )

    def in_brief(self) -> list[str]:
        """What follows the title."""
        sides = self.profiled_sides()
        lines = [self.inputs(), self.verdict(), *self.caveats(), *self._times_by_kind()]
        lines += (line for side in sides for line in self._headroom_lines(side))
        lines += [*map(self.agreement, sides), self.mean_speedups(), *self.uncovered()]
        return list(filter(None, [*lines, self.versions()]))
