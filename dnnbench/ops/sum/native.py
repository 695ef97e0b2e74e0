"""A sum, in one pass over all its inputs."""

from dnnbench.core.dtypes import c_type
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.map import aligned_cuts
from dnnbench.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.native.loops.streaming import streaming_unit, task_count
from dnnbench.native.program import Program
from dnnbench.ops.sum.spec import SumProblem


class Sum(MemoryBound[SumProblem]):
    name = "sum"

    def prepare(self, program: Program) -> str:
        layout = self.spec(1).layout()
        terms = [
            {
                "data": in_order(program, spec, layout).address,
                "type": c_type(spec.dtype),
                "scale": x,
            }
            for spec, x in zip(self.problem.sources, self.problem.factors, strict=True)
        ]
        cuts = aligned_cuts(layout.size, task_count(layout.size, self.target))
        fields = {"terms": terms, "term_count": len(terms), "cuts": cuts, "streams": self.streams}
        with written_as(program, self.spec(1), layout, clears_padding=True) as result:
            unit = streaming_unit(
                program, "sum/sum.c", self.problem.bytes, result=c_type(result.dtype)
            )
            program.launch(
                unit, "sum_terms", "sum_args", fields | {"to": result.address}, len(cuts) - 1
            )
        return self.detail(str(len(terms)))


DRIVER = NativeDriver(Sum)
