"""matmul_outer: a few terms for each result, written in long rows; see matmul/outer.c."""

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.implementation import TUNED_OUT, Knobs
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Program
from dnnbench.ops.matmul.native import weights as b
from dnnbench.ops.matmul.native.product import Matmul
from dnnbench.ops.matmul.native.rows import as_matrix
from dnnbench.ops.matmul.spec import SLOTS

_ROWS, _VECTORS = 6, 2


class MatmulOuter(Matmul):
    """For a few terms of f32 without attributes, whose time goes into stores."""

    name, switch = "matmul_outer", "outer"

    @property
    def _tiles(self) -> int:
        """Down one matrix."""
        return ceil_div(self.rows.per_matrix, _ROWS)

    @property
    def _wanted_tasks(self) -> int:
        return task_count(self.problem.tensors["dst"].elements, self.target)

    @property
    def _most_terms(self) -> int:
        return cpus.MOST_OUTER_TERMS[self.target.family][self.has_far_result]

    @property
    def _transposes(self) -> bool:
        return bool(self.given_strides and self.given_strides[1] != 1)

    def why_impossible(self) -> str | None:
        problem = self.problem
        is_plain = problem.tensors.keys() <= {*SLOTS, "bias"} and not problem.attributes.post_ops
        if {spec.dtype for spec in problem.tensors.values()} != {"f32"} or not is_plain:
            return "it takes f32, without attributes"
        if (bias := problem.tensors.get("bias")) and not bias.elements == bias.dims[
            -1
        ] == self.columns:
            return "the bias is not one row"
        src, dst = (problem.tensors[name].layout() for name in ("src", "dst"))
        if src.blocks or dst.blocks or dst.strides[-1] != 1:
            return "a layout is blocked, or the result's columns are not adjacent"
        is_narrow = dst.dims[-1] < _VECTORS * self.target.isa.lanes
        return "a row is shorter than two vectors" if is_narrow else None

    def why_slower(self) -> str | None:
        has_rows = self.rows.per_matrix >= (cpus.MOST_MC if self._transposes else cpus.FEWEST_MC)
        if self.problem.terms > (self._most_terms if has_rows else cpus.WRITING_STEPS):
            return "with this many terms, packing the weights pays"
        if self.target.chosen("gemv", 0) or self.target.chosen("lanewise", 0):
            return TUNED_OUT
        tiles = self._tiles * self.rows.matrices
        is_short = tiles < min(self._wanted_tasks, self.target.threads)
        return "this few rows would leave threads idle" if is_short else None

    def knobs(self) -> Knobs:
        return super().knobs() if self.problem.terms <= 2 * self._most_terms else {}

    def _tasks(self, weights: b.Weights) -> Array:
        rows, tiles = self.rows, self._tiles
        blocks = min(tiles, ceil_div(self._wanted_tasks, rows.matrices))
        cuts = np.minimum(even_cuts(tiles, blocks) * _ROWS, rows.per_matrix)
        cuts = cuts + np.arange(rows.matrices)[:, None] * rows.per_matrix
        starts = weights.matrices[:, None] * WORD_BYTES
        return table(first_row=cuts[:, :-1], end_row=cuts[:, 1:], b=starts)

    def prepare(self, program: Program) -> str:
        problem, columns, first = self.problem, self.columns, np.zeros(1, int)
        if problem.has_constant_weights:
            weights = b.in_panels(program, problem, first, columns)
        else:
            weights = b.in_place(program, problem, first, adjacent=1)
        src, dst = (program.place(problem.tensors[name]) for name in ("src", "dst"))
        a_rows, c_rows = (
            self.rows.of(as_matrix(each).in_bytes()[0], each.layout.dims[:-1])
            for each in (src, dst)
        )
        tasks = self._tasks(weights)
        fields = {
            "a": src.address, "b": weights.address, "c": dst.address, "a_rows": a_rows,
            "c_rows": c_rows, "a_step": src.layout.strides[-1] * WORD_BYTES,
            "b_step": weights.row_bytes, "k": problem.terms, "columns": columns, "tasks": tasks,
        }  # fmt: skip
        if "bias" in problem.tensors:
            fields["bias"] = program.constant("the bias", program.inputs["bias"])
        row = microkernels.of_floats(program.isa)
        unit = row.library("matmul/outer.c", program.isa, rows=_ROWS, vectors=_VECTORS)
        call = program.call(unit, self.name, "matmul_outer_args", fields)
        work = problem.tensors["dst"].elements * (problem.terms + 2) / program.isa.lanes
        program.step([call], len(tasks), cpus.claim_grain(len(tasks), work))
        return f"f32:{_ROWS}x{_VECTORS * program.isa.lanes}"
