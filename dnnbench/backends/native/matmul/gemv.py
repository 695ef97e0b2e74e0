"""matmul_gemv: a few rows against weights that are widened in registers; see matmul/gemv.c."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dnnbench.backends.native import cpus, microkernels, units
from dnnbench.backends.native.gemm.panels import MOST_VECTORS, Panels, Tile, gemm_panels
from dnnbench.backends.native.implementation import TUNED_OUT, Knobs
from dnnbench.backends.native.matmul import weights as b
from dnnbench.backends.native.matmul.brgemm import factors_of
from dnnbench.backends.native.matmul.product import Plan, Product, Split
from dnnbench.backends.native.matmul.rows import Source
from dnnbench.backends.native.program import Fields, Program
from dnnbench.core.dtypes import BYTES, FLOATS, TYPES
from dnnbench.core.values import ceil_div, round_up


def _most_rows(weights: str) -> int:
    if weights in ("s4", "u4"):
        return cpus.MOST_GEMV_ROWS_OF_NIBBLES
    return (
        cpus.MOST_GEMV_ROWS if weights in (*FLOATS, *BYTES) else cpus.MOST_GEMV_ROWS_OF_MINIFLOATS
    )


class MatmulGemv(Product):
    name, kernel_name = "matmul_gemv", "gemv"

    @cached_property
    def _tile(self) -> Tile:
        """Registers hold its sums, a row of weights, and for narrow ones a row of offsets."""
        isa = self.target.isa
        rows = min(self.rows.per_matrix, units.gemv_rows(self.problem.types[1]))
        vectors = rows + 1 + (self.problem.types[1] not in FLOATS)
        return Tile(rows, 4 if 4 * vectors < isa.registers else 2, isa.lanes)

    def _why_impossible(self) -> str | None:
        problem = self.problem
        if problem.sum_type != "f32":
            return "it sums floats"
        if problem.has_constant_weights:
            return None
        if not self.given_strides or self.given_strides[1] != 1:
            return "the weights' columns are not adjacent"
        return None

    def why_not(self) -> str | None:
        if reason := self._why_impossible():
            return reason
        problem, reason = self.problem, None
        packed = microkernels.find(self.target.isa, factors_of(problem)).b_type
        if self.rows.per_matrix > _most_rows(problem.types[1]):
            reason = "with so many rows, packing the weights pays"
        elif problem.has_constant_weights and TYPES[problem.types[1]].bits >= TYPES[packed].bits:
            reason = "the microkernel reads these weights as they are"
        elif self.columns <= self._tile.lanes and self.rows.per_matrix > self._tile.rows:
            reason = "its tiles of one vector would wait for their own sums"
        return None if self.target.chosen("gemv", not reason) else reason or TUNED_OUT

    def knobs(self) -> Knobs:
        is_near = self.rows.per_matrix <= 2 * cpus.MOST_GEMV_ROWS
        return {"gemv": (0, 1)} if is_near and not self._why_impossible() else {}

    def _microkernel(self, program: Program, panels: Panels, pairs: int) -> Fields:
        dtype, specs = self.problem.types[1], self.problem.tensors
        unit = partial(
            units.matmul_gemv, program.isa, dtype, "wei_scale" in specs, "wei_zero_point" in specs
        )
        widths = [round_up(v, pairs) * (v in panels.vectors) for v in range(1, MOST_VECTORS + 1)]
        kernels = [v and program.function(unit(v), "matmul_gemv") for v in widths]
        return {"by_vectors": kernels, "mr": self._tile.rows}

    def plan(self, program: Program) -> Plan:
        problem, tile, columns = self.problem, self._tile, self.columns
        pairs = 2 if TYPES[problem.types[1]].bits == 4 else 1
        paired = Tile(tile.rows, tile.vectors // pairs, tile.lanes * pairs)
        wide = gemm_panels(
            1, columns, paired, self.target.threads if self.rows.matrices == 1 else 1
        )
        panels = Panels(wide.first, wide.channels, -(-wide.channels // tile.lanes), tile.lanes)
        tile, kc = replace(tile, vectors=int(wide.vectors.max()) * pairs), problem.terms
        work = self.work(int(panels.vectors.sum()) * (kc + 2))
        ranges, ahead = self.wanted_tasks(work), cpus.WEIGHTS_AHEAD
        if problem.has_constant_weights:
            weights = b.in_panels(program, problem, panels.first, tile.width)
        else:
            weights = b.in_place(program, problem, panels.first)
            ahead = max(cpus.ALONG_K_AHEAD, cpus.ROWS_AHEAD // 2 * weights.row_bytes)
            if problem.tensors["wei"].bytes > self.target.caches.l3 * self.rows.matrices * 2 // 3:
                # A few rows at a time and long stretches of each suit the prefetcher.
                kc = min(kc, cpus.GEMV_KC)
                ranges = min(ranges, ceil_div(self.target.threads, self.rows.matrices))
                ahead = kc * weights.row_bytes
        even_then_odd = np.arange(tile.width).reshape(-1, tile.lanes, pairs).swapaxes(1, 2).ravel()
        parameters = b.plan_parameters(
            program, problem, True, panels.first, tile.width, even_then_odd
        )
        fields = {"microkernel": self._microkernel(program, panels, pairs)}
        split = Split(1, ranges, kc, work).as_tuned(self.target)
        return Plan(
            units.MATMUL_GEMM, tile, panels, split, Source(problem, "f32"),
            weights, parameters, has_scaled_weights=True, fields=fields,
            epilogue=microkernels.find(program.isa, "f32", in_vectors=True).epilogue,
            can_be_short=panels.vectors % pairs == 0, ahead=ahead,
        )  # fmt: skip
