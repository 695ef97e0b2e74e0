"""What the backends for ONNX Runtime, OpenVINO and PyTorch share."""

import os
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dnnbench.backends.base import FILTERED_OUT, Backend, Facts, Run, Schedule, refuse_f64
from dnnbench.backends.memory import HostRun, Memory
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.environment import ISA_CAP
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.isa import Isa
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.normalization import NormProblem
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Launcher

if TYPE_CHECKING:
    from dnnbench.backends.timer import Timer

_OVERHEAD_CALLS, _OVERHEAD_SECONDS, _OVERHEAD_SAMPLES = 4, 0.01, 500


def has_vnni(isa: Isa) -> bool:
    return not isa.name.endswith(("sse41", "avx2", "avx512_core"))


class RuntimeRun(HostRun):
    """`check` raises what went wrong in the calls so far. `cold` makes what is timed in a mode of
    --cold-cache, from the time of a warm call."""

    def __init__(
        self,
        problem: Problem,
        facts: Facts,
        launcher: Launcher,
        memory: Memory,
        check: Callable[[], None],
        cold: "Callable[[str, float], Timer] | None" = None,
    ) -> None:
        super().__init__(problem, facts, launcher, memory)
        self._check, self._cold, self._timers = check, cold, dict[str, "Timer"]()
        facts.may_remember = False

    def tried(self) -> "RuntimeRun":
        """Some operators look at their arguments only once they run."""
        tensors = self._memory.tensors
        before = {name: tensors[name].read().copy() for name in self.problem.overwritten}
        try:
            self.execute()
        except KernelError as error:
            raise Unsupported(str(error)) from None
        self.reset(before, poisons=True)
        return self

    def execute(self, schedule: Schedule = "usual") -> None:
        super().execute()
        self._check()

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        has_weights = "wei" in self.problem.tensors and cold_cache != "none"
        if self._cold and (has_weights or cold_cache == "all"):
            if cold_cache not in self._timers:
                warm = float(self.sample(1, _OVERHEAD_SECONDS, _OVERHEAD_CALLS, "none").min())
                self._timers[cold_cache] = self._cold(cold_cache, warm)
            return self._timers[cold_cache].sample(calls, seconds, most)
        samples = super().sample(calls, seconds, most, cold_cache)
        self._check()
        return samples

    def fault(self) -> str | None:
        """The padding of a runtime's own layout is not checked."""
        return next(filter(None, (each.fault() for each in self._memory.buffers)), None)


class RuntimeBackend(Backend):
    def __init__(self, target: Target) -> None:
        self.has_vnni = has_vnni(target.isa)
        self._overheads_ms: dict[bool, float] = {}

    @abstractmethod
    def prepare_operator(self, problem: Problem, inputs: Tensors) -> Run: ...

    def _overhead_ms(self, is_forward: bool) -> float:
        """The time of a call that has next to nothing to do."""
        if is_forward not in self._overheads_ms:
            direction = "FWD_I" if is_forward else "BWD_D"
            problem = parse_problem("eltwise", f"--dir={direction} --alg=relu 1x1")
            inputs = dict.fromkeys(problem.activations, np.ones((1, 1), np.float32))
            run = self.prepare_operator(problem, inputs)
            samples = run.sample(_OVERHEAD_CALLS, _OVERHEAD_SECONDS, _OVERHEAD_SAMPLES, "none")
            self._overheads_ms[is_forward] = float(samples.min()) * 1e3
        return self._overheads_ms[is_forward]

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        refuse_f64(problem)
        if problem.is_empty:
            raise Unsupported("an empty problem is mapped to no operator")
        overhead_ms = self._overhead_ms(problem.is_forward) if self.has_overhead(problem) else None
        run = self.prepare_operator(problem, inputs)
        if not wanted.accepts(run.facts.impl):
            raise Unsupported(FILTERED_OUT)
        # It may use instructions that our probes do not: for f16, or beyond a cap.
        has_halves = any(spec.dtype == "f16" for spec in problem.tensors.values())
        run.facts.has_roof = not has_halves and ISA_CAP[0] not in os.environ
        run.facts.overhead_ms = overhead_ms
        return run

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        types = {spec.dtype for spec in problem.tensors.values()}
        may_saturate = not self.has_vnni and not problem.attributes.reduces_range
        if (
            problem.factor_type == "int8"
            and fill != "exact"
            and may_saturate
            and not problem.rounds_activations
        ):
            return "without VNNI, int8 sums saturate in 16 bits; try --reduce-range"
        if not problem.is_forward and types & {"bf16", "f16"}:
            return "it rounds the terms or the partial sums of a gradient to 16 bits"
        # Only with given statistics is that all that can go wrong.
        if isinstance(problem, NormProblem) and "G" in problem.flags:
            return "it folds the mean into the shift, which loses digits where the two cancel"
        return None

    def has_overhead(self, problem: Problem) -> bool:
        """Whether it would run the problem, and time whole calls."""
        return problem.is_forward
