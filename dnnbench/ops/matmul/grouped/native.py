"""matmul_grouped: each group takes the implementation that suits its rows, and the threads share
out the tasks of all groups together."""

from collections import Counter

from dnnbench.native.implementation import Implementation
from dnnbench.native.program import Program
from dnnbench.native.side_by_side import SideBySide
from dnnbench.ops.matmul.grouped.places import laid_out, places_of
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.spec import part_of


class MatmulGrouped(Implementation[GroupedProblem]):
    """For --grouped. Each group is planned as a plain product."""

    name = "matmul_grouped"

    def prepare(self, program: Program) -> str:
        problem, driver, used = self.problem, part_of("matmul", "native").DRIVER, Counter[str]()
        in_memory = (
            s for n, s in problem.tensors.items() if n.startswith("post_op") or s.role != "constant"
        )
        whole, together = (
            {spec.name: program.place(spec) for spec in in_memory},
            SideBySide(program),
        )
        parts = list(problem.parts())
        for part in sorted(parts, key=lambda each: each.rows.start - each.rows.stop):
            places = places_of(problem, part, whole)
            inner = together.branch().view(places, problem.inputs_of(part, program.inputs))
            driver.prepare(laid_out(part, places), inner)
            used[inner.choice.name] += 1
        together.join()
        program.notes[:] = dict.fromkeys(program.notes)
        program.choice.plans += [f"groups on {name}: {count}" for name, count in used.items()]
        return "_".join(dict.fromkeys(problem.types[:2]))
