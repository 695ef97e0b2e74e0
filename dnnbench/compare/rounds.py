"""The rounds of a gate, each in processes of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from dnnbench.compare.gate import Pair
from dnnbench.core.result import Result
from dnnbench.runner.request import Item, Request, Sweep
from dnnbench.runner.session import Executor

_BRIEF_MS = 10


def _with_inverse(result: Result, other: Result) -> Result:
    """The last backend has no speed-up of its own."""
    ratios = (other.speedup, other.speedup_high, other.speedup_low)
    speedup, low, high = (each and 1 / each for each in ratios)
    return replace(result, speedup=speedup, speedup_low=low, speedup_high=high)


@dataclass(frozen=True)
class Rounds:
    """The request's backends are the base and the new one."""

    request: Request
    sweep: Sweep
    open_executor: Callable[[Request], Executor]

    def _request(self, number: int) -> Request:
        settings = self.request.settings
        if number == 0:
            # A brief timing, so that the calls after it are checked.
            mode = "R" if settings.times and not settings.checks else settings.mode
            brief = replace(settings, mode=mode, max_ms=_BRIEF_MS, fix_times=0, finds_roof=False)
            return replace(self.request, settings=brief, modes=frozenset([mode]))
        mode, seed = settings.mode.replace("C", ""), settings.seed + number
        timed = replace(settings, mode=mode, seed=seed, dump=None, finds_roof=False)
        # Once is enough to find a kernel that remembers.
        timed = replace(timed, challenges=number == 1 and not settings.checks)
        # Whichever side is prepared first gets other addresses, so they take turns at that.
        backends = self.request.backends[:: -1 if number % 2 else 1]
        return replace(self.request, settings=timed, modes=frozenset([mode]), backends=backends)

    def __call__(self, number: int, items: Sequence[Item]) -> Iterator[Pair]:
        with closing(self.open_executor(self._request(number))) as executor:
            executor.begin(self.sweep)
            for _, (first, last) in executor.run(items):
                if number % 2:
                    yield last, first
                else:
                    yield first, _with_inverse(last, first)
