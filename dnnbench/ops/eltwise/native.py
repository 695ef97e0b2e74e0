"""An elementary function or its derivative, as a map."""

from dataclasses import replace

from dnnbench.native.doubles import DriverWithDoubles, InDoubles, add_flat_step
from dnnbench.native.loops.map import Op, add_map
from dnnbench.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.native.program import Program
from dnnbench.ops.eltwise.spec import EltwiseProblem


def _kind(problem: EltwiseProblem) -> str:
    """Two functions have the same derivative, whether it is taken from src or from dst."""
    if problem.is_forward:
        return problem.function.kind
    return problem.function.name.replace("relu_dst", "relu").replace("v2_dst", "v2")


class Eltwise(MemoryBound[EltwiseProblem]):
    name = "eltwise"

    def prepare(self, program: Program) -> str:
        problem, layout, function = self.problem, self.spec(0).layout(), self.problem.function
        value = incoming = in_order(program, self.spec(0), layout)
        op = Op(_kind(problem), (), function.alpha, function.beta)
        if not problem.is_forward:
            value = in_order(program, problem.tensors[problem.argument], layout)
            op = replace(op, operands=(incoming,), is_derivative=True)
        with written_as(program, self.spec(1), layout, self.keeps_padding(layout, op)) as result:
            add_map(program, value, [op, *self.finishing(program, result)], result, self.streams)
        return self.detail(function.name)


class EltwiseInDoubles(InDoubles[EltwiseProblem]):
    name = "eltwise"

    def prepare(self, program: Program) -> str:
        problem, function = self.problem, self.problem.function
        fields = {
            "src": self.read(program, "src" if problem.is_forward else problem.argument),
            "diff_dst": 0 if problem.is_forward else self.read(program, "diff_dst"),
            "kind": f"OP_{_kind(problem).upper()}",
            "alpha": function.alpha,
            "beta": function.beta,
        }
        with self.written(program) as result:
            add_flat_step(program, "eltwise", self.layout.size, fields | {"result": result})
        return self.detail(function.name)


DRIVER = DriverWithDoubles(Eltwise, EltwiseInDoubles)
