"""matmul_brgemm: any product, as loops around the microkernel."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, numpy_type, spread, starts_of, widened
from dnnbench.core.dtypes import INTEGER_RANGES, TYPES, c_type, item_bytes
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import gives_f32
from dnnbench.native.gemm import (
    Factor,
    Panels,
    ResultRows,
    Tile,
    choose_tile,
    cut_for_matrix_unit,
    gemm_panels,
    in_steps,
    k_block_bytes,
    microkernel_fields,
    pack_weights,
)
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Fields, Program
from dnnbench.ops.matmul.native import weights as b
from dnnbench.ops.matmul.native.product import PARTS, Plan, Product, Split
from dnnbench.ops.matmul.native.rows import Source
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.toolchain.tree import Unit


def _fits_bf16(problem: MatmulProblem, name: str) -> bool:
    """Whether the factor does, less its zero point and times a scale that varies along k."""
    dtype, zero = problem.tensors[name].dtype, problem.quantizers.get(f"{name}_zero_point")
    if problem.varies_with_k(f"{name}_scale") and problem.tensors[f"{name}_scale"].dtype != "e8m0":
        return False
    if zero:
        zeros = (zero.value,) if zero.is_single else INTEGER_RANGES[zero.dtype]
        return all(abs(end - each) <= 256 for end in INTEGER_RANGES[dtype] for each in zeros)
    return dtype not in ("f32", "f16")


def factors_of(problem: MatmulProblem) -> str:
    """The narrowest kind that holds both factors, or that the problem lets them be rounded to."""
    specs = problem.tensors
    if problem.sum_type == "s32":
        has_many_offsets = "src_zero_point" in specs and specs["src_zero_point"].elements > 1
        is_wide = has_many_offsets or problem.types[1] == "u8" or "wei_zero_point" in specs
        return "int16" if is_wide else "int7" if problem.attributes.reduces_range else "int8"
    may_round = problem.attributes.fpmath in ("bf16", "any")
    is_exact = problem.factor_type == "bf16" and all(
        _fits_bf16(problem, name) for name in problem.factors
    )
    return "bf16" if may_round or is_exact else "f32"


class MatmulBrgemm(Product):
    """For any other product. Weights that change, or are narrow, are packed a block at a time."""

    name = "matmul_brgemm"

    def knobs(self) -> Knobs:
        vectors = tuple(range(len(self.kernel.heights), 1, -1))
        sizes: Knobs = {"vectors": vectors, "chunk_kib": (16, 32, 64, 128, 256, 512)}
        return sizes | {"blocks": PARTS, "ranges": PARTS}

    @cached_property
    def kernel(self) -> Microkernel:
        problem, sizes = self.problem, (self.rows.per_matrix, self.problem.terms)
        return microkernels.fastest(self.target.isa, factors_of(problem), problem.types[0], *sizes)

    @property
    def _has_scaled_weights(self) -> bool:
        """A scale that is multiplied in on packing saves the results a second pass."""
        problem = self.problem
        is_free = self.kernel.b_type == "f32" and problem.types[1] != "f32"
        return problem.varies_with_k("wei_scale") or is_free

    @property
    def _stays_narrow(self) -> bool:
        """Constant weights that the packed type would make larger are widened in each call. But
        bytes by many rows are not bound by fetching them, even as 16 bits."""
        dtype, packed = self.problem.types[1], self.kernel.b_type
        is_affordable = (dtype, packed) == ("s8", "s16") and self.rows.per_matrix >= cpus.FEWEST_MC
        return TYPES[dtype].bits < TYPES[packed].bits and not is_affordable

    def _packed_once(self, program: Program, panels: Panels) -> tuple[b.Weights, Array]:
        """Also returns the values, as (matrix, k, n)."""
        problem, kernel, inputs = self.problem, self.kernel, program.inputs
        values, dims = widened(inputs["wei"]), problem.shape[1]
        if "wei_zero_point" in problem.tensors:
            values = values - spread(inputs["wei_zero_point"], dims).astype(np.int32)
        if "wei_scale" in problem.tensors and self._has_scaled_weights:
            values = values * spread(inputs["wei_scale"].astype(np.float32), dims)
        values = values.reshape(-1, *dims[-2:])
        steps = in_steps(values.swapaxes(1, 2), kernel)
        matrices = steps.reshape(*steps.shape[:2], -1)
        packed = np.stack([pack_weights(panels, each, kernel.groups_together) for each in matrices])
        per_vector = kernel.lanes * round_up(problem.terms, kernel.kr)
        matrices = np.arange(len(packed)) * per_vector * int(panels.vectors.sum())
        starts = starts_of(panels.vectors) * per_vector
        address = program.constant("wei", packed, is_weights=True)
        return b.Weights(address, kernel.b_type, matrices, starts, 0, 0), values

    def _lies_as_packed(self, weights: b.Weights, panels: Panels) -> bool:
        kernel, width = self.kernel, int(panels.vectors[0]) * self.kernel.lanes
        is_plain = weights.dtype == kernel.b_type == "f32" and kernel.kr == 1
        is_one_panel = (weights.k_stride, weights.n_stride, self.columns) == (width, 1, width)
        is_scaled = "wei_scale" in self.problem.tensors and self._has_scaled_weights
        return is_plain and is_one_panel and not is_scaled

    def _goes_along_rows(self, tile: Tile) -> bool:
        """Whether to pack low blocks of weights, side by side. If a panel is narrower than a line
        of cache, a tall block's lines may evict each other before the next panel reads them."""
        weights, strides = self.problem.tensors["wei"], self.given_strides
        if not strides or strides[1] != 1 or self.rows.per_matrix > cpus.MOST_GEMV_ROWS:
            return False
        bits = TYPES[weights.dtype].bits
        crowded = self.problem.terms * math.gcd(strides[0] * bits // 8, cpus.PAGE_BYTES)
        is_far = weights.bytes // self.rows.matrices > 2 * self.target.all_l2
        is_narrow = tile.width * bits // 8 < cpus.CACHE_LINE
        return is_narrow and is_far and crowded > 2 * self.target.caches.l2

    @property
    def _result_rows(self) -> ResultRows:
        return ResultRows(len(self.rows.order), self.columns, self.problem.types[2])

    @property
    def _goes_across(self) -> bool:
        dst, steps = self.problem.tensors["dst"], ceil_div(self.problem.terms, self.kernel.kr)
        has_rows = dst.layout().strides[-1] == 1
        return has_rows and self._result_rows.goes_across(self.kernel, steps, self.target)

    def _results_ahead(self, tile: Tile, across: bool) -> int:
        dtype = self.problem.types[2]
        if across:
            return self._result_rows.ahead_across(tile, self.target)
        return (
            cpus.RESULT_PANELS_AHEAD * tile.width * TYPES[dtype].bits // 8 * self._waits_for_memory
        )

    def _kc(self, tile: Tile, takes_k_whole: bool) -> int:
        kernel, steps = self.kernel, ceil_div(self.problem.terms, self.kernel.kr)
        size = steps * tile.vectors * kernel.step_bytes
        blocks = 1 if takes_k_whole else max(1, round(size / k_block_bytes(self.target)))
        return min(steps, round_up(ceil_div(steps, blocks), cpus.KC_GRANULE)) * kernel.kr

    @property
    def _waits_for_memory(self) -> bool:
        """For the lines of its result."""
        steps = ceil_div(self.problem.terms, self.kernel.kr)
        return self.has_far_result and steps <= cpus.FAR_WRITING_STEPS[self.target.family]

    def _split(self, tile: Tile, panels: Panels, kc: int, packs: bool) -> Split:
        count, terms, kernel = self.rows.per_matrix, self.problem.terms, self.kernel
        threads, l2, steps = self.target.threads, self.target.caches.l2, ceil_div(terms, kernel.kr)
        work = self.work(
            int(panels.vectors.sum()) * (steps * kernel.step_cost(self.target.isa) + 2)
        )
        wanted, row_bytes = self.wanted_tasks(work), kc // kernel.kr * kernel.a_bytes
        if panels.may_join and kernel.is_matrix_unit:
            rows = Factor(count, steps * kernel.a_bytes)
            weights = Factor(len(panels), steps * tile.vectors * kernel.step_bytes)
            blocks, ranges, by_rows = cut_for_matrix_unit(self.target, rows, weights, wanted, packs)
            return Split(blocks, ranges, kc, work, by_rows)
        fewest = cpus.FEWEST_PACKING_MC if packs else 2 * cpus.FEWEST_MC
        if self._waits_for_memory and count // fewest >= min(threads, wanted):
            return Split(round_up(count // fewest, min(threads, wanted)), 1, kc, work)
        vectors = int(panels.vectors.sum()) * steps
        if blocks := self.whole_rows(
            tile, vectors, work, cpus.PACK_COST if packs else cpus.REREAD_COST
        ):
            return Split(blocks, 1, kc, work)
        # Each block of rows packs B again, or else fetches it again.
        mc = cpus.MOST_PACKING_MC if packs else max(cpus.FEWEST_MC, l2 // 2 // row_bytes)
        blocks, fewest = ceil_div(count, mc), cpus.FEWEST_PACKING_MC if packs else cpus.FEWEST_MC
        sum_bytes = ceil_div(count, blocks) * len(panels) * tile.width * WORD_BYTES * (kc < terms)
        ranges = min(len(panels), max(ceil_div(wanted, blocks), ceil_div(sum_bytes, l2 // 4)))
        blocks = max(blocks, min(count // fewest, ceil_div(wanted, ranges)))
        tasks = blocks * ranges
        if self.rows.matrices * tasks % threads and tasks <= wanted // 2:
            blocks = round_up(blocks, threads)
        # Threads split the larger operand between them, and all read the smaller.
        has_larger_a = count * kernel.a_bytes >= self.columns * kernel.b_bytes
        return Split(blocks, ranges, kc, work, has_larger_a)

    def _packing(self, program: Program, unit: Unit, vectors: int, kc: int, offset: int) -> Fields:
        kernel = self.kernel
        size = kc // kernel.kr * vectors * kernel.step_bytes
        fields = {
            "pack": program.function(unit, "matmul_pack"),
            "packed": program.per_thread("the packed weights", size),
        }
        if offset:
            ones = np.ones(kc, numpy_type(kernel.a_type))
            fields |= {"ones": program.constant("a row of ones", ones), "a_offset": offset}
        return fields

    def plan(self, program: Program) -> Plan:
        problem, kernel, target = self.problem, self.kernel, self.target
        tile = choose_tile(kernel, self.columns, target.chosen("vectors", 0))
        is_split_by_panels = (
            self.rows.matrices == 1 and self.rows.per_matrix < cpus.FEWEST_MC * target.threads
        )
        panels = gemm_panels(1, self.columns, tile, target.threads if is_split_by_panels else 1)
        tile = replace(tile, vectors=int(panels.vectors.max()))
        has_tail = kernel.takes_tails(problem.terms)
        source = Source(problem, kernel.a_type, kernel.kr, has_tail)
        offset, initial = source.offset(program), None
        if not problem.has_constant_weights:
            weights = b.in_place(program, problem, panels.first)
            packs = not self._lies_as_packed(weights, panels)
        elif packs := self._stays_narrow:
            weights = b.in_panels(program, problem, panels.first, tile.width)
        else:
            weights, values = self._packed_once(program, panels)
            if offset:
                initial = (-offset * values.sum(axis=1, dtype=np.int64)).astype(np.int32)
        compensates = packs and bool(offset)
        across = len(panels) > 1 and not compensates and self._goes_across
        takes_all_rows = kernel.is_matrix_unit and not compensates
        panels = replace(panels, may_join=across or takes_all_rows)
        kc = self._kc(tile, takes_k_whole=compensates or across)
        along_rows = packs and not (compensates or across) and self._goes_along_rows(tile)
        kc = min(kc, cpus.MOST_GEMV_KC) if along_rows else kc
        split = self._split(tile, panels, kc, packs)
        ahead_of_packing = max(cpus.ROWS_AHEAD * weights.row_bytes, cpus.ALONG_K_AHEAD)
        if along_rows:
            split = replace(split, ranges=min(split.ranges, target.threads))
            ahead_of_packing = cpus.ALONG_ROW_AHEAD
        split = split.as_tuned(target)
        microkernel = microkernel_fields(program, kernel, panels, False, gives_f32(problem), across)
        is_whole = kc >= problem.terms and (weights.n_stride != 1 or len(panels) == 1)
        is_adjacent = problem.has_constant_weights or not packs or is_whole
        are_far = panels.need_prefetching(problem.tensors["wei"].bytes, target.caches)
        fields = {
            "microkernel": {
                **microkernel,
                "mr": self.rows.per_matrix if takes_all_rows else tile.rows,
            },
            "tail": problem.terms % kernel.kr * item_bytes(kernel.a_type) * has_tail,
            "is_packed": not packs,
            "fetches_weights": is_adjacent and are_far,
            "fetches_results": problem.tensors["dst"].bytes > target.all_l2,
            "results_ahead": self._results_ahead(tile, across),
        }
        parameters = b.Parameters({"group": problem.terms})
        if packs:
            parameters = b.plan_parameters(
                program, problem, self._has_scaled_weights, panels.first, tile.width
            )
            unit = program.unit(
                "matmul/pack.c",
                weights=c_type(weights.dtype),
                packed=c_type(kernel.b_type),
                group_words=kernel.b_group_bytes // WORD_BYTES,
                transposes=weights.n_stride != 1,
                has_parameters=parameters.exist,
            )
            at_once = ceil_div(len(panels), split.ranges) if panels.may_join else 1
            fields |= self._packing(program, unit, at_once * tile.vectors, kc, offset)
            program.notes.append(f"The time includes packing the weights as {kernel.b_type}.")
        return Plan(
            Unit("matmul/gemm.c"), tile, panels, split, source, weights,
            parameters, self._has_scaled_weights, fields, initial, epilogue=kernel.epilogue,
            ahead=ahead_of_packing,
        )  # fmt: skip
