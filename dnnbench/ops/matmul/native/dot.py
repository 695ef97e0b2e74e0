"""matmul_dot: a few rows or a few columns, with k along the lanes; see matmul/dot.c."""

from functools import partial

from dnnbench.core.dtypes import BYTES, NARROW, c_type
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import MOST_VECTORS, Tile, gemm_panels
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Program
from dnnbench.ops.matmul.native import weights as b
from dnnbench.ops.matmul.native.product import Plan, Product, Split
from dnnbench.ops.matmul.native.rows import Source

_MOST_ROWS = 4


class MatmulDot(Product):
    """For a few rows against transposed weights, or a few columns. K lies along the lanes."""

    name, entry, switch = "matmul_dot", "matmul_dot", "lanewise"

    def why_impossible(self) -> str | None:
        problem, group = self.problem, self.problem.weight_group
        if problem.sum_type == "s32":
            is_plain = problem.types[1] in BYTES and "wei_zero_point" not in problem.tensors
            return None if is_plain else "its integer weights are bytes without zero points"
        is_cut = group < problem.terms and group % self.target.isa.lanes
        return "the groups of k do not fill vectors" if is_cut else None

    def why_slower(self) -> str | None:
        """Costs are for each row, and count vector multiply-adds."""
        lanes, rows = self.target.isa.lanes, self.rows.per_matrix
        terms, kernel = self.problem.terms, self._kernel
        own = self.columns * (ceil_div(terms, lanes * kernel.kr) + cpus.DOT_FOLD_COST / 2)
        if kernel.factors == "int16":
            kernel = microkernels.find(self.target.isa, "int8", in_vectors=True)
        other: float = ceil_div(self.columns, lanes) * ceil_div(terms, kernel.kr)
        if self.given_strides and self.given_strides[1] != 1:
            other += other * cpus.TRANSPOSE_COST / rows
            tile_bytes = _MOST_ROWS * terms // self._kernel.kr * WORD_BYTES
            own *= cpus.DOT_SLOWDOWNS[tile_bytes > self.target.caches.l1 // 2]
        else:
            own *= 2
            own += other * cpus.TRANSPOSE_COST / rows * (not self.problem.has_constant_weights)
        return None if own < other else "broadcasting is faster"

    def knobs(self) -> Knobs:
        return super().knobs() if min(self.rows.per_matrix, self.columns) <= cpus.FEWEST_MC else {}

    @property
    def _kernel(self) -> Microkernel:
        """Nothing is packed, so bytes are widened unless the dot product takes their signs, and
        no zero point must be taken off them."""
        problem, find = self.problem, partial(microkernels.find, self.target.isa, in_vectors=True)
        if problem.sum_type == "s32":
            row = find("int8")
            is_plain = "src_zero_point" not in problem.tensors
            takes = is_plain and (row.a_type, row.b_type) == problem.types[:2]
            return row if takes else find("int16")
        is_scaled = problem.varies_with_k("src_scale") or problem.varies_with_k("wei_scale")
        is_bf16 = problem.types[:2] == ("bf16", "bf16") and not is_scaled
        return find("bf16" if is_bf16 else "f32")

    def plan(self, program: Program) -> Plan:
        problem, isa, columns, count = self.problem, program.isa, self.columns, self.rows.per_matrix
        vectors = ceil_div(columns * self.rows.matrices, isa.lanes * cpus.TASKS_PER_THREAD)
        tile = Tile(_MOST_ROWS, min(MOST_VECTORS, vectors), isa.lanes)
        panels = gemm_panels(1, columns, tile)
        firsts = panels.first
        if problem.has_constant_weights:
            weights = b.transposed(program, problem, firsts)
        else:
            weights = b.in_place(program, problem, firsts, adjacent=0)
        is_scaled = problem.varies_with_k("wei_scale")
        parameters = b.plan_parameters(program, problem, is_scaled, firsts, tile.width)
        steps = ceil_div(problem.terms, isa.lanes) + cpus.DOT_FOLD_COST
        work = self.work(max(columns, 2) * steps)
        wanted = self.wanted_tasks(work)
        ranges = min(len(panels), wanted)
        # A block of rows stays in cache while its columns pass.
        fitting = max(_MOST_ROWS, self.target.caches.l2 // 4 // (WORD_BYTES * problem.terms))
        blocks = max(ceil_div(wanted, ranges), ceil_div(count, min(fitting, cpus.MOST_MC)))
        kernel = self._kernel
        source = Source(problem, kernel.a_type)
        if problem.types[0] not in NARROW and not source.is_dequantized:
            source = Source(problem, problem.types[0])  # The kernel widens it as it loads.
        types = {"source": c_type(source.dtype), "weights": c_type(weights.dtype)}
        unit = kernel.library("matmul/dot.c", isa, **types, has_parameters=parameters.exist)
        split = Split(blocks, ranges, problem.terms, work, count >= columns).as_tuned(self.target)
        return Plan(
            unit, tile, panels, split,
            source, weights, parameters, is_scaled, {"microkernel": {"mr": tile.rows}},
        )  # fmt: skip
