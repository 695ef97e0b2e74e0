"""matmul_gemv: a few rows against weights that are widened in registers; see matmul/gemv.c."""

from functools import cached_property

import numpy as np

from dnnbench.backends.native import cpus, microkernels, units
from dnnbench.backends.native.conv.panels import Panels, Tile
from dnnbench.backends.native.implementation import TUNED_OUT, Knobs
from dnnbench.backends.native.matmul import weights as b
from dnnbench.backends.native.matmul.brgemm import factors_of
from dnnbench.backends.native.matmul.product import Plan, Product, Split
from dnnbench.backends.native.matmul.rows import place_source
from dnnbench.backends.native.program import Program
from dnnbench.core.dtypes import TYPES
from dnnbench.core.values import ceil_div

_MOST_ROWS = 4


class MatmulGemv(Product):
    name, kernel_name = "matmul_gemv", "gemv"

    @cached_property
    def _tile(self) -> Tile:
        """Its sums, a vector of weights and one of offsets for each column, and a few more."""
        isa, rows = self.target.isa, min(self.rows.per_matrix, _MOST_ROWS)
        is_wide = 4 * (rows + 2) < isa.registers and self.columns >= 4 * isa.lanes
        return Tile(rows, 4 if is_wide else 2, isa.lanes)

    def _why_impossible(self) -> str | None:
        problem = self.problem
        if problem.sum_type != "f32":
            return "it sums floats"
        if problem.has_constant_weights:
            return None
        if not self.given_strides or self.given_strides[1] != 1:
            return "the weights' columns are not adjacent"
        splits_byte = TYPES[problem.types[1]].bits == 4 and self.columns % 2
        return (
            "the columns do not fill a tile"
            if self.columns < self._tile.width or splits_byte
            else None
        )

    def why_not(self) -> str | None:
        if reason := self._why_impossible():
            return reason
        problem, reason = self.problem, None
        packed = microkernels.find(self.target.isa, factors_of(problem)).b_type
        if self.rows.per_matrix > cpus.MOST_GEMV_ROWS:
            reason = "with so many rows, packing the weights pays"
        elif problem.has_constant_weights and TYPES[problem.types[1]].bits >= TYPES[packed].bits:
            reason = "the microkernel reads these weights as they are"
        return None if self.target.chosen("gemv", not reason) else reason or TUNED_OUT

    def knobs(self) -> Knobs:
        is_near = self.rows.per_matrix <= 4 * cpus.MOST_GEMV_ROWS
        return {"gemv": (0, 1)} if is_near and not self._why_impossible() else {}

    def plan(self, program: Program) -> Plan:
        problem, tile, columns = self.problem, self._tile, self.columns
        firsts, kc = np.arange(0, columns, tile.width), problem.terms
        if problem.has_constant_weights:
            weights, skipped = b.in_panels(program, problem, firsts, tile.width), firsts * 0
        else:
            # The last panel ends with the last column, and so overlaps the one before.
            skipped = np.maximum(firsts + tile.width - columns, 0)
            firsts = firsts - skipped
            weights = b.in_place(program, problem, firsts)
            kc = min(kc, cpus.GEMV_KC) if len(firsts) > 1 else kc
        channels = np.minimum(columns - firsts, tile.width)
        panels = Panels(firsts, channels, -(-channels // tile.lanes), tile.lanes)
        lanes = np.arange(tile.width)
        if TYPES[weights.dtype].bits == 4:
            lanes = lanes.reshape(-1, tile.lanes, 2).swapaxes(1, 2).ravel()
        work = (
            self.rows.matrices
            * max(self.rows.per_matrix, cpus.FEWEST_ROWS_OF_WORK)
            * len(panels)
            * tile.vectors
            * problem.terms
        )
        ranges = self.wanted_tasks(work)
        if kc < problem.terms:
            # Long stretches of each row suit the prefetcher.
            ranges = min(ranges, ceil_div(self.target.threads, self.rows.matrices))
        return Plan(
            units.matmul_gemv(program.isa, weights.dtype, tile.vectors), tile, panels,
            Split(1, ranges, kc, work), place_source(program, problem, "f32", 1)[0], weights,
            b.plan_parameters(program, problem, True, firsts, lanes), True, skipped=skipped,
        )  # fmt: skip
