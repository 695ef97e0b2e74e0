"""matmul_gemv: a few rows against weights that are widened in registers; see matmul/gemv.c."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dnnbench.core.dtypes import BYTES, FLOATS, TYPES, c_type
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import MOST_VECTORS, Panels, Tile, gemm_panels
from dnnbench.native.implementation import Knobs
from dnnbench.native.program import Fields, Program
from dnnbench.ops.matmul.native import weights as b
from dnnbench.ops.matmul.native.brgemm import factors_of
from dnnbench.ops.matmul.native.product import Plan, Product, Split
from dnnbench.ops.matmul.native.rows import Source
from dnnbench.toolchain.tree import Unit

_PARAMETERS = ("wei_scale", "wei_zero_point")


def _most_rows(weights: str) -> int:
    if weights in ("s4", "u4"):
        return cpus.MOST_GEMV_ROWS_OF_NIBBLES
    return (
        cpus.MOST_GEMV_ROWS if weights in (*FLOATS, *BYTES) else cpus.MOST_GEMV_ROWS_OF_MINIFLOATS
    )


def _tile_rows(weights: str) -> int:
    """Widening all but floats takes the registers of two rows."""
    return 6 if weights in FLOATS else 4


class MatmulGemv(Product):
    """For up to 32 rows of floats, against narrow weights or weights in place."""

    name, switch = "matmul_gemv", "gemv"

    @cached_property
    def _tile(self) -> Tile:
        """Registers hold its sums, a row of weights, and for narrow ones a row of offsets."""
        isa = self.target.isa
        rows = min(self.rows.per_matrix, _tile_rows(self.problem.types[1]))
        vectors = rows + 1 + (self.problem.types[1] not in FLOATS)
        return Tile(rows, 4 if 4 * vectors < isa.registers else 2, isa.lanes)

    @property
    def _gives_bf16(self) -> bool:
        return bool(self.target.isa.dot_bf16) and self.problem.types[:2] == ("bf16", "bf16")

    def why_impossible(self) -> str | None:
        problem = self.problem
        if problem.sum_type != "f32":
            return "it sums floats"
        is_adjacent = self.given_strides and self.given_strides[1] == 1
        is_readable = problem.has_constant_weights or is_adjacent
        return None if is_readable else "the weights' columns are not adjacent"

    def why_slower(self) -> str | None:
        problem = self.problem
        kernel = microkernels.find(self.target.isa, factors_of(problem))
        packed = kernel.b_type
        is_paired = kernel.kr > kernel.slots and problem.types[1] == packed
        most = cpus.MOST_GEMV_ROWS_OF_PAIRS if is_paired else _most_rows(problem.types[1])
        if self.rows.per_matrix > most:
            return "with this many rows, packing the weights pays"
        if problem.has_constant_weights and TYPES[problem.types[1]].bits >= TYPES[packed].bits:
            return "the microkernel reads these weights as they are"
        lies_as_packed = problem.types[1] == "f32" and self.given_strides == (self._tile.lanes, 1)
        may_pack = lies_as_packed or self.rows.per_matrix > self._tile.rows
        is_narrow = self.columns <= self._tile.lanes and may_pack
        return "its tiles of one vector would wait for their own sums" if is_narrow else None

    def knobs(self) -> Knobs:
        return super().knobs() if self.rows.per_matrix <= 2 * cpus.MOST_GEMV_ROWS else {}

    def _microkernel(self, program: Program, panels: Panels, pairs: int) -> Fields:
        dtype, specs = self.problem.types[1], self.problem.tensors
        parameters = 2 if "wei_zero_point" in specs else int("wei_scale" in specs)
        unit = partial(microkernels.of_floats(program.isa).library, "matmul/gemv.c", program.isa)
        unit = partial(unit, weights=c_type(dtype), has_parameters=parameters)
        unit = partial(unit, source=c_type(dtype) if self._gives_bf16 else None)

        def kernel(vectors: int) -> object:
            """With 16 registers, a wide tile is never higher."""
            rows = 2 if vectors > 2 and program.isa.registers <= 16 else _tile_rows(dtype)
            return program.function(unit(vectors=vectors, rows=rows), "matmul_gemv")

        widths = [round_up(v, pairs) * (v in panels.vectors) for v in range(1, MOST_VECTORS + 1)]
        kernels = [v and kernel(v) for v in widths]
        return {"by_vectors": kernels, "mr": self._tile.rows}

    @property
    def _may_join(self) -> bool:
        """Whether panels of weights in place can go through the kernel together."""
        problem = self.problem
        is_plain = TYPES[problem.types[1]].bits > 4 and problem.tensors.keys().isdisjoint(
            _PARAMETERS
        )
        return is_plain and self.rows.per_matrix <= self._tile.rows

    def _panels_at_once(self, tile: Tile) -> int:
        """As in matmul/gemv.c."""
        fitting = self.target.isa.registers // 2 // (tile.rows * tile.vectors)
        return max(1, min(fitting, self.columns // tile.width)) if self._may_join else 1

    def _walk_in_place(self, tile: Tile, row_bytes: int, is_large: bool) -> tuple[int, int]:
        """The rows of weights in a block of k, and how many bytes ahead they are prefetched."""
        terms, family = self.problem.terms, self.target.family
        weights, room = self.problem.tensors["wei"], self.target.all_l3
        width = tile.width * self._panels_at_once(tile)
        is_wide = width * TYPES[weights.dtype].bits / 8 >= cpus.GEMV_FOLLOWED_BYTES[family]
        if is_wide and weights.bytes <= cpus.L3_SHARE_FOR_PREFETCHES[family] * room:
            return min(terms, cpus.GEMV_FOLLOWED_KC) if is_large else terms, 0
        if not is_large:
            return terms, max(cpus.ALONG_K_AHEAD, cpus.ROWS_AHEAD // 2 * row_bytes)
        # Down a panel, each line would lie in another page. Along a few rows at a time, the
        # weights come as long streams.
        choices = (kc for most, kc in cpus.GEMV_KC[family] if self.rows.per_matrix <= most)
        sharing = min(cpus.MOST_GEMV_KC, cpus.GEMV_BLOCK_BYTES // row_bytes)
        kc = min(terms, max(next(choices), sharing // cpus.KC_GRANULE * cpus.KC_GRANULE))
        is_long = row_bytes >= cpus.SHORTEST_STREAMED_ROW
        return kc, cpus.ALONG_ROW_AHEAD if is_long else kc * row_bytes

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
            is_large = problem.terms * weights.row_bytes > self.target.caches.l2 // 2
            kc, ahead = self._walk_in_place(tile, weights.row_bytes, is_large)
            if is_large:
                ranges = min(ranges, ceil_div(self.target.threads, self.rows.matrices))
            gains = is_large or self._panels_at_once(tile) > 1
            panels = replace(panels, may_join=self._may_join and gains)
        even_then_odd = np.arange(tile.width).reshape(-1, tile.lanes, pairs).swapaxes(1, 2).ravel()
        parameters = b.plan_parameters(
            program, problem, True, panels.first, tile.width, even_then_odd
        )
        fields = {"microkernel": self._microkernel(program, panels, pairs)}
        vectors = int(panels.vectors.sum()) * problem.terms
        blocks = self.whole_rows(tile, vectors, work, cpus.REREAD_COST)
        split = Split(blocks or 1, 1 if blocks else ranges, kc, work).as_tuned(self.target)
        return Plan(
            Unit("matmul/gemm.c"), tile, panels, split, Source(problem, "f32"),
            weights, parameters, has_scaled_weights=True, fields=fields,
            epilogue=microkernels.of_floats(program.isa).epilogue,
            can_be_short=panels.vectors % pairs == 0, ahead=ahead, gives_bf16=self._gives_bf16,
        )  # fmt: skip
