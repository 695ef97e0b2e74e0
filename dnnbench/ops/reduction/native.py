"""A reduction, and the map that makes a mean or a norm of it."""

import math

from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.lines import add_reduction, reducible
from dnnbench.native.loops.map import Op
from dnnbench.native.loops.results import MemoryBound, of_one_type, written_as
from dnnbench.native.program import Program
from dnnbench.ops.reduction.spec import ReductionProblem


class Reduction(MemoryBound[ReductionProblem]):
    name = "reduction"

    def _kind_and_ops(self) -> tuple[str, list[Op]]:
        problem, algorithm, power = self.problem, self.problem.algorithm, self.problem.p
        if algorithm == "mean":
            return "sum", [Op("linear", alpha=self.spec(1).elements / self.spec(0).elements)]
        if not problem.is_norm:
            return algorithm, []
        if algorithm.endswith("max"):
            ops = [Op("clip", alpha=problem.epsilon, beta=math.inf)]
        else:
            ops = [Op("linear", alpha=1, beta=problem.epsilon)]
        if "power" not in algorithm and power != 1:
            ops.append(Op("sqrt") if power == 2 else Op("pow", alpha=1, beta=1 / power))
        return {1.0: "abs", 2.0: "squares"}.get(power, "powers"), ops

    def prepare(self, program: Program) -> str:
        problem, (kind, ops) = self.problem, self._kind_and_ops()
        layout = reducible(self.spec(0), problem.reduced)
        (src,) = of_one_type(program, [self.spec(0)], layout)
        with written_as(program, self.spec(1), operand_layout(layout, problem.shape[1])) as result:
            ops += self.finishing(program, result)
            lines = add_reduction(program, kind, src, problem.reduced, ops, result, problem.p)
        return self.detail(lines.form)


DRIVER = NativeDriver(Reduction)
