"""Softmax programs; see softmax/softmax_api.h.

Each element takes one exponential, which is kept until the sum is known. If there are too few
rows for the threads, each part of a row has its own maximum, and a second step scales it.
"""

from typing import Any

from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.doubles import DriverWithDoubles, InDoubles
from dnnbench.native.loops.lines import Lines, plan_lines, reducible
from dnnbench.native.loops.results import (
    Kernel,
    MemoryBound,
    add_kernel,
    is_direct,
    of_one_type,
    typed_kernel,
    written_as,
)
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Place, Program
from dnnbench.ops.softmax.spec import SoftmaxProblem


class Softmax(MemoryBound[SoftmaxProblem]):
    name = "softmax"

    def _work(self, program: Program, lines: Lines, result: Place, is_final: bool) -> Fields:
        """Long rows work in dst, if that is where they end up."""
        is_row = lines.is_row and len(lines.segments) == 1
        is_long = lines.length >= cpus.SHORTEST_ROW_IN_DST and not self.streams
        if is_row and is_final and (lines.parts > 1 or is_long):
            return {"work": result.buffer}
        if lines.parts > 1:
            return {"work": program.temporary("the exponentials", result.layout, "f32").buffer}
        segments = len(lines.segments)
        each = segments * round_up(lines.span // segments, program.isa.lanes)
        work = program.per_thread("the exponentials", lines.batch * each * WORD_BYTES)
        return {"work": work, "span_work": each}

    def prepare(self, program: Program) -> str:
        problem, axis, is_forward = self.problem, [self.problem.axis], self.problem.is_forward
        layout = reducible(self.spec(0), axis)
        names = ("src",) if is_forward else ("dst", "diff_dst")
        src, *gradient = of_one_type(program, [problem.tensors[name] for name in names], layout)
        with written_as(program, self.spec(1), layout) as result:
            ops = self.finishing(program, result, scales_result=True)
            direct = is_direct(src.dtype, ops, result)
            may_split = "rows" if is_forward else "columns"
            longest = 0 if direct else cpus.SCRATCH_ELEMENTS
            lines = plan_lines(layout, axis, self.target, may_split, longest)
            fields: dict[str, Any] = {
                "lines": lines.fields,
                "src": src.address,
                "diff_dst": gradient[0].address if gradient else 0,
                "zeroes_empty_rows": problem.algorithm == "SOFTMAX_INF_AS_ZERO",
            }
            if is_forward:
                fields |= self._work(program, lines, result, direct and result.dtype == "f32")
            direction = "forward" if is_forward else "backward"
            file, macros = f"softmax/{direction}", {**lines.flags, "log": problem.is_log}

            def stage(name: str) -> Kernel:
                return typed_kernel(
                    program, file, name, "softmax_args", src.dtype, fields, **macros
                )

            kernel = stage(f"softmax_{direction}")
            if lines.parts > 1:
                size = 2 * lines.parts * lines.kept.size * WORD_BYTES
                fields["statistics"] = program.scratch("the parts' sums", size)
                program.step([kernel(result.dtype if direct else "f32", {})], len(lines.tasks))
                kernel = stage("softmax_merge")
            is_aligned = lines.length % program.isa.lanes == 0
            add_kernel(
                program, kernel, src.dtype, ops, result, lines.data_cuts, self.streams, is_aligned
            )
        return self.detail(lines.form)


class SoftmaxInDoubles(InDoubles[SoftmaxProblem]):
    name = "softmax"

    def prepare(self, program: Program) -> str:
        problem, unit = self.problem, program.unit("doubles/softmax.c")
        lines = plan_lines(self.layout, [problem.axis], self.target)
        fields = {
            "lines": lines.fields,
            "src": self.read(program, "src" if problem.is_forward else "dst"),
            "diff_dst": 0 if problem.is_forward else self.read(program, "diff_dst"),
            "is_row": lines.is_row,
            "is_log": problem.is_log,
            "zeroes_empty_rows": problem.algorithm == "SOFTMAX_INF_AS_ZERO",
        }
        with self.written(program) as result:
            fields["result"] = result
            program.launch(
                unit, "doubles_softmax", "doubles_softmax_args", fields, len(lines.tasks)
            )
        return self.detail(lines.form)


DRIVER = DriverWithDoubles(Softmax, SoftmaxInDoubles)
