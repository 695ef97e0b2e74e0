"""A rotary embedding in one pass; see rope/rope_api.h."""

import numpy as np

from dnnbench.core.arrays import even_cuts, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.native.loops.streaming import fetch_distance, task_count
from dnnbench.native.program import Program
from dnnbench.ops.rope.spec import RopeProblem
from dnnbench.ops.rope.tables import tables

_FLOAT_BYTES, _BYTES_AHEAD = 4, 2048


class Rope(MemoryBound[RopeProblem]):
    name = "rope"

    def _layout(self) -> Layout:
        given = self.spec(0).layout()
        return given if not given.blocks and given.strides[3] == 1 else self.spec(0).laid_out("abx")

    def _can_stream(self, lanes: int) -> bool:
        problem = self.problem
        run = problem.turned if problem.is_adjacent else problem.turned // 2
        return problem.dtype == "f32" and not (run % lanes or problem.shape[3] % lanes)

    def prepare(self, program: Program) -> str:
        problem, layout, lanes = self.problem, self._layout(), program.isa.lanes
        (batch, heads, tokens, size), line = problem.shape, problem.turned * _FLOAT_BYTES
        by_batch, by_head, by_token, _ = (n * item_bytes(problem.dtype) for n in layout.strides)
        wanted = ceil_div(task_count(layout.size, self.target), batch)
        is_by_token = by_token < by_head
        # The tokens of a task keep their lines of the table in L2.
        fewest = ceil_div(tokens * line, self.target.caches.l2 // 4)
        spans = min(tokens, max(fewest, ceil_div(wanted, heads) if is_by_token else wanted))
        token_cuts = even_cuts(tokens, spans)[:, None]
        head_cuts = even_cuts(heads, min(heads, ceil_div(wanted, spans)))
        counts = np.diff(head_cuts), np.diff(token_cuts, axis=0)
        strides = {"data": by_head, "table": 0}, {"data": by_token, "table": line}
        outer, inner = (0, 1) if is_by_token else (1, 0)
        starts = token_cuts[:-1] * by_token + head_cuts[:-1] * by_head
        tasks = table(
            data=np.arange(batch)[:, None, None] * by_batch + starts, table=token_cuts[:-1] * line,
            outer=counts[outer], inner=counts[inner],
        )  # fmt: skip
        both = np.stack(tables(problem), 2 if problem.is_adjacent else 1).ravel()
        is_cached = problem.bytes < self.target.caches.l2
        fields = {
            "from": in_order(program, self.spec(0), layout).address,
            "table": program.constant("the table", np.pad(both, (0, cpus.CACHE_LINE))),
            "tasks": tasks, "outer": strides[outer], "inner": strides[inner], "size": size,
            "turned": problem.turned,
            "ahead": fetch_distance(_BYTES_AHEAD, self.spec(0).bytes, is_cached),
        }  # fmt: skip
        unit = program.unit(
            "rope/rope.c", data=c_type(problem.dtype), adjacent=problem.is_adjacent,
            streams=self.streams and self._can_stream(lanes),
        )  # fmt: skip
        with written_as(program, self.spec(1), layout) as result:
            fields["to"] = result.address
            program.launch(unit, "rope_heads", "rope_args", fields, len(tasks))
        return self.detail(problem.pairs)


DRIVER = NativeDriver(Rope)
