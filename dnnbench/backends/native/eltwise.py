"""An elementary function or its derivative, as a map."""

from dataclasses import replace

from dnnbench.backends.native.implementation import NativeDriver
from dnnbench.backends.native.loops.map import Op, add_map
from dnnbench.backends.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.backends.native.program import Prepared, Program
from dnnbench.primitives.eltwise.driver import EltwiseProblem


class Eltwise(MemoryBound[EltwiseProblem]):
    name = "eltwise"

    def prepare(self, program: Program) -> Prepared:
        problem, layout, function = self.problem, self.spec(0).layout(), self.problem.function
        value = incoming = in_order(program, self.spec(0), layout)
        op = Op(function.kind, (), function.alpha, function.beta)
        if not problem.is_forward:
            value = in_order(program, problem.tensors[problem.argument], layout)
            # These two have the same derivative, whether it is taken from src or from dst.
            kind = function.name.replace("relu_dst", "relu").replace("v2_dst", "v2")
            op = replace(op, kind=kind, operands=(incoming,), is_derivative=True)
        with written_as(program, self.spec(1), layout) as result:
            add_map(program, value, [op, *self.finishing(program, result)], result, self.streams)
        return self.prepared(function.name)


DRIVER = NativeDriver(Eltwise)
