"""What all trials share: backends that drop out one by one, and their times."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dnnbench.backends.base import Facts, Timed
from dnnbench.core.errors import (
    BadDefinition,
    Crashed,
    KernelError,
    Spoiled,
    Unsupported,
    Unusable,
    UserError,
)
from dnnbench.core.result import Status
from dnnbench.runner.jobs import Job, Outcome
from dnnbench.runner.status import WorkerStatus, during
from dnnbench.runner.timing import Timing, paired_speedup, quantile


class Trial(ABC):
    """`_going` are the backends that have not dropped out, and `_timed` what is timed of them."""

    def __init__(self, job: Job, worker_status: WorkerStatus) -> None:
        self._job, self._settings, self._worker_status = job, job.settings, worker_status
        mode = job.settings.mode
        is_judged = job.settings.checks or mode == "B"
        status: Status = "PASSED" if is_judged else "INITIALIZED" if mode == "I" else "EXECUTED"
        self.outcomes = {position: Outcome(status) for position in job.remaining}
        self._going = list(job.remaining)
        self._timed: dict[int, Timed] = {}

    @abstractmethod
    def run(self) -> None: ...

    def _folder(self, position: int) -> Path:
        assert self._job.scratch
        return self._job.scratch / str(position)

    def _stop(self, position: int, status: Status, reason: str, fill: str | None = None) -> None:
        outcome = self.outcomes[position]
        outcome.status, outcome.reason, outcome.fill = status, reason, fill
        self._going = [each for each in self._going if each != position]
        self._timed.pop(position, None)

    @contextmanager
    def _attempt(self, position: int, fill: str) -> Iterator[None]:
        """What goes wrong inside ends this backend's part, and no other's. A model has no fill."""
        try:
            with self._worker_status.running(position, fill):
                yield
        except Unsupported as reason:
            self._stop(position, "SKIPPED", str(reason))
            self.outcomes[position].spoils_worker = isinstance(reason, Spoiled)
        except Unusable as error:
            self._stop(position, "FAILED", str(error))
        except KernelError as error:
            self._stop(position, "FAILED", f"{fill} fill: " * bool(fill) + str(error), fill)
        except Crashed as death:
            self._stop(position, "CRASHED", f"the worker {death.reason(during(fill))}", fill)
            self.outcomes[position].details = death.stack
            self.outcomes[position].spoils_worker = True
        except (UserError, MemoryError, BadDefinition):
            raise
        except Exception as error:
            traceback.print_exc()
            self._stop(position, "CRASHED", f"a fault in dnnbench: {error!r}", fill)

    def _take_facts(self, position: int, facts: Facts) -> None:
        names = "impl device plan backend_isa threads_used cores_used overhead_ms precision"
        for name in names.split():
            setattr(self.outcomes[position], name, getattr(facts, name))

    def _note(self, position: int, sentence: str) -> None:
        outcome = self.outcomes[position]
        outcome.notes = f"{outcome.notes or ''} {sentence}".lstrip()

    def _record_times(self, timings: Mapping[int, Timing], baseline: int) -> None:
        for position, timing in timings.items():
            outcome, samples = self.outcomes[position], timing.samples
            best, median = max(float(samples[0]), 1e-9), max(timing.median, 1e-9)
            outcome.time_min_ms, outcome.time_median_ms = best * 1e3, median * 1e3
            outcome.time_mean_ms = float(samples.mean()) * 1e3
            outcome.time_spread = (quantile(samples, 0.75) - quantile(samples, 0.25)) / median
            outcome.time_max_ms = float(samples[-1]) * 1e3
            outcome.samples = len(samples)
            if position != baseline and baseline in timings:
                speedup = paired_speedup(timing, timings[baseline])
                outcome.speedup, outcome.speedup_low, outcome.speedup_high = speedup
