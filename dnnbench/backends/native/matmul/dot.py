"""matmul_dot: a few rows or a few columns, with k along the lanes; see matmul/dot.c."""

import numpy as np

from dnnbench.backends.native import cpus, microkernels, units
from dnnbench.backends.native.conv.panels import Panels, Tile
from dnnbench.backends.native.implementation import TUNED_OUT, Knobs
from dnnbench.backends.native.matmul import weights as b
from dnnbench.backends.native.matmul.product import Plan, Product, Split
from dnnbench.backends.native.matmul.rows import needs_dequantizing, place_source
from dnnbench.backends.native.program import Program
from dnnbench.core.dtypes import BYTES, NARROW
from dnnbench.core.values import ceil_div

_MOST_ROWS = 4


class MatmulDot(Product):
    name, kernel_name = "matmul_dot", "dot"

    def _why_impossible(self) -> str | None:
        problem, group = self.problem, b.group_size(self.problem)
        if problem.sum_type == "s32":
            is_plain = problem.types[1] in BYTES and "wei_zero_point" not in problem.tensors
            return None if is_plain else "its integer weights are bytes without zero points"
        is_cut = group < problem.terms and group % self.target.isa.lanes
        return "the groups of k do not fill vectors" if is_cut else None

    def _why_slower(self) -> str | None:
        """Costs are for each row, and count vector multiply-adds."""
        terms, lanes, rows = self.problem.terms, self.target.isa.lanes, self.rows.per_matrix
        own = self.columns * (ceil_div(terms, lanes) + cpus.DOT_FOLD_COST / 2)
        other = ceil_div(self.columns, lanes) * terms
        if self.given_strides and self.given_strides[1] != 1:
            other += other * cpus.TRANSPOSE_COST / rows
            own *= cpus.DOT_SLOWDOWN
        else:
            own *= 2
            own += other * cpus.TRANSPOSE_COST / rows * (not self.problem.has_constant_weights)
        return None if own < other else "broadcasting is faster"

    def why_not(self) -> str | None:
        if reason := self._why_impossible():
            return reason
        reason = self._why_slower()
        return None if self.target.chosen("lanewise", not reason) else reason or TUNED_OUT

    def knobs(self) -> Knobs:
        is_near = min(self.rows.per_matrix, self.columns) <= cpus.FEWEST_MC
        return {"lanewise": (0, 1)} if is_near and not self._why_impossible() else {}

    def plan(self, program: Program) -> Plan:
        problem, isa, columns, count = self.problem, program.isa, self.columns, self.rows.per_matrix
        is_float, dtype = problem.sum_type == "f32", problem.types[0]
        kernel = microkernels.find(isa, "f32" if is_float else "int16", in_vectors=True)
        if (
            dtype in NARROW
            or "src_zero_point" in problem.tensors
            or needs_dequantizing(problem, kernel.a_type)
        ):
            dtype = kernel.a_type
        tile, firsts = Tile(_MOST_ROWS, 1, isa.lanes), np.arange(0, columns, isa.lanes)
        panels = Panels(
            firsts, np.minimum(columns - firsts, isa.lanes), np.ones_like(firsts), isa.lanes
        )
        if problem.has_constant_weights:
            weights = b.transposed(program, problem, firsts)
        else:
            weights = b.in_place(program, problem, firsts, adjacent_k=True)
        is_scaled = problem.varies_with_k("wei_scale")
        parameters = b.plan_parameters(program, problem, is_scaled, firsts, np.arange(isa.lanes))
        has_parameters = "group_stride" in parameters.fields
        steps = ceil_div(problem.terms, isa.lanes) + cpus.DOT_FOLD_COST
        work = self.rows.matrices * max(count, cpus.FEWEST_ROWS_OF_WORK) * max(columns, 2) * steps
        wanted = self.wanted_tasks(work)
        ranges = min(len(panels), wanted)
        # A block of rows stays in cache while its columns pass.
        fitting = max(_MOST_ROWS, self.target.caches.l2 // 4 // (4 * problem.terms))
        blocks = max(ceil_div(wanted, ranges), ceil_div(count, min(fitting, cpus.MOST_MC)))
        return Plan(
            units.matmul_dot(isa, kernel, dtype, weights.dtype, has_parameters), tile, panels,
            Split(blocks, ranges, problem.terms, work, count >= columns),
            place_source(program, problem, dtype, 1)[0], weights, parameters, is_scaled,
            initial=None if is_float else np.zeros((1, columns), np.int32),
        )  # fmt: skip
