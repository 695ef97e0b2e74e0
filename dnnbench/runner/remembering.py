"""Finds a kernel that is faster because it has seen its inputs before.

A challenge is one call on changed inputs, made at a random moment between the timed ones. Its
control is the same call, with the inputs left as they were. If a challenge is about as fast as
the timed calls, the kernel is cleared. Otherwise they go on in pairs, in random order.
Challenges that convict change only the last digits, which keeps signs and orders. A kernel that
is fast on those alone has its outputs for them checked against the reference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

import numpy as np
from numpy.random import Generator

from dnnbench.backends.base import Run
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import KernelError
from dnnbench.runner.fresh_inputs import moved, nudged, touched
from dnnbench.runner.measure import MOST_SAMPLES_PER_SLICE, SLICE_SECONDS
from dnnbench.runner.timing import Timing

# A call is clearly slower than another if it takes this much longer, and its slack besides.
_MARGIN = 1.1
_SLACK, _SLACK_PER_PATCH = 0.5e-6, 0.15e-6
_MOST_PATCHES, _ELEMENTS_PER_PATCH = 64, 16
# The controls that must each be clearly faster than every challenge. A coin orders each pair, so
# the chance of that is below 2^-16 if the two are alike.
_CONVICTING, _SUSPICIOUS = 16, 4
# A kernel is cleared after three controls, and four more for each that was clearly faster.
_FEWEST_CONTROLS, _CONTROLS_PER_DOUBT = 3, 4
# With more rounds than this, the first controls are made between them.
_FEW_ROUNDS = 16
# A kernel may only begin to remember after many calls. So a control counts if the calls before it
# were as fast as the timed ones, or if they did not become so in this many seconds.
_AS_FAST, _WARM_UP_TIMEOUT = 1.25, 0.1
# Right outputs of one challenge do not vouch for another that is this many times as fast.
_AS_THOROUGH = 2

Confirm = Callable[[Tensors], None]
"""Raises KernelError unless the outputs of the last call are right for these activations."""


@dataclass
class _Challenge(ABC):
    """`times` are those on changed inputs. `controls` has each with that of the calls before it."""

    run: Run
    activations: Tensors
    cold_cache: str
    random: Generator
    confirm: Confirm | None
    times: list[float] = field(default_factory=list)
    controls: list[tuple[float, float]] = field(default_factory=list)
    _confirmed_time: float = np.inf

    @abstractmethod
    def _changed(self) -> Tensors: ...

    @abstractmethod
    def _timed_on(self, activations: Tensors) -> float: ...

    @property
    def _slack(self) -> float:
        return _SLACK

    def make(self, is_control: bool, before: float) -> None:
        # Both kinds of call come after the same work.
        changed = self._changed()
        if is_control:
            self.controls.append(
                (self._timed_on({n: self.activations[n] for n in changed}), before)
            )
            return
        self.times.append(self._timed_on(changed))
        if self.confirm and self.times[-1] * _AS_THOROUGH < self._confirmed_time:
            self._confirmed_time = self.times[-1]
            self.confirm(self.activations | changed)
        self.run.reset(self.activations, poisons=False)

    def _is_beaten_by(self, seconds: float) -> bool:
        return min(self.times) > _MARGIN * seconds + self._slack

    def _make_pair(self, timed: float) -> None:
        for is_control in self.random.permutation([True, False]):
            deadline = monotonic() + _WARM_UP_TIMEOUT * is_control
            while self._slice() > _AS_FAST * timed and monotonic() < deadline:
                pass
            self.make(is_control, timed)

    def _slice(self) -> float:
        calls = self.run.sample(1, SLICE_SECONDS, MOST_SAMPLES_PER_SLICE, self.cold_cache)
        return float(np.median(calls))

    def beating_controls(self, timing: Timing, enough: int) -> list[float]:
        """Goes on until it has `enough`, or has cleared the kernel and gives none."""
        timed, fast = np.nanquantile(timing.medians(drops_stalls=True), (0.5, 0.25))
        if not self.times:
            self.make(False, timed)
        while self._is_beaten_by(fast):
            controls = [each for each, before in self.controls if before <= _AS_FAST * timed]
            beating = list(filter(self._is_beaten_by, controls))
            if len(beating) >= enough:
                return beating
            if len(controls) >= _FEWEST_CONTROLS + _CONTROLS_PER_DOUBT * len(beating):
                break
            self._make_pair(timed)
        return []

    def judge(self, timing: Timing, occasion: str) -> None:
        if beating := self.beating_controls(timing, _CONVICTING):
            changed, same = (np.median(each) * 1e3 for each in (self.times, beating))
            raise KernelError(
                f"it remembers results: a call takes {changed:.3g} ms {occasion}, "
                f"and {same:.3g} ms on those that it has seen"
            )


class _Nudged(_Challenge):
    """A CPU learns the branches that a kernel takes on small inputs. These keep them."""

    def _changed(self) -> Tensors:
        return nudged(self.run.problem, self.activations, self.random)

    def _timed_on(self, activations: Tensors) -> float:
        self.run.reset(activations, poisons=False)
        return float(self.run.sample(1, 0, 1, self.cold_cache)[0])


class _WhollyNew(_Nudged):
    def _changed(self) -> Tensors:
        return moved(self.run.problem, super()._changed(), self.random)


class _Patched(_Challenge):
    """A few values change between two calls of the timing loop, so no pause gives it away."""

    def _counts(self) -> dict[str, int]:
        kept = (name for name in self.activations if name not in self.run.problem.overwritten)
        sizes = {name: self.activations[name].size // _ELEMENTS_PER_PATCH for name in kept}
        return {name: min(max(size, 1), _MOST_PATCHES) for name, size in sizes.items()}

    @property
    def _slack(self) -> float:
        return _SLACK + _SLACK_PER_PATCH * sum(self._counts().values())

    def _changed(self) -> Tensors:
        counts = self._counts().items()
        return {name: touched(self.activations[name], n, self.random) for name, n in counts}

    def _timed_on(self, activations: Tensors) -> float:
        return self.run.sample_patched(activations, SLICE_SECONDS, self.cold_cache)


class Challenger:
    """For one run, whose timed calls have these activations."""

    def __init__(
        self, run: Run, activations: Tensors, cold_cache: str, seed: int, confirm: Confirm | None
    ) -> None:
        self._random = np.random.default_rng(seed)
        common = run, activations, cold_cache, self._random
        self._new, self._nudged = _WhollyNew(*common, confirm), _Nudged(*common, None)
        # What a call overwrites has changed again and again by the time of the patch.
        self._patched = _Patched(*common, None if run.problem.overwritten else confirm)
        self._due: list[tuple[_Challenge, bool]] | None = None

    def _plan(self, rounds: float) -> list[tuple[_Challenge, bool]]:
        """Long calls have few rounds, and seldom need a control since the caches matter little."""
        calls = [(self._new, False), (self._patched, False)]
        if rounds > _FEW_ROUNDS:
            calls += [(self._new, False), *[(self._new, True)] * _FEWEST_CONTROLS]
        return [calls[each] for each in self._random.permutation(len(calls))]

    def interlude(self, seconds: float, rounds_left: float) -> bool:
        """After a slice whose calls took `seconds` each. Returns whether it made a call."""
        self._due = self._plan(rounds_left) if self._due is None else self._due
        if not self._due or self._random.random() * rounds_left > len(self._due):
            return False
        challenge, is_control = self._due.pop()
        challenge.make(is_control, seconds)
        return True

    def judge(self, timing: Timing) -> bool:
        """Raises KernelError if it remembers. Returns whether nudged inputs alone have cleared it,
        which they also do for a kernel that takes them for the old ones."""
        if is_suspect := bool(self._new.beating_controls(timing, _SUSPICIOUS)):
            self._nudged.judge(timing, "on new inputs")
        self._patched.judge(timing, "if a few inputs have changed")
        return is_suspect
