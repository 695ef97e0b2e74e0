"""The rows of all batches, and src as the kernels read it: A."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, ranges, spread
from dnnbench.core.dtypes import INTEGER_RANGES, NARROW, c_type, item_bytes
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm import Feed, packed_layout, sign_shift
from dnnbench.native.narrow import widened
from dnnbench.native.program import Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_by_task, plan_reorder
from dnnbench.native.reorders import add_reorder_step, reorder, reorder_call
from dnnbench.ops.matmul.spec import MatmulProblem

_NAME = "the packed source"


class Rows:
    """Those of dst, numbered so that the ones that share a matrix of weights are side by side."""

    def __init__(self, problem: MatmulProblem) -> None:
        self.dims, self.weights_batch = problem.dst_dims[:-1], problem.shape[1][:-2]
        self.matrices = math.prod(self.weights_batch)
        self.per_matrix = math.prod(self.dims) // self.matrices

    @cached_property
    def order(self) -> Array:
        matrices = np.arange(self.matrices).reshape(*self.weights_batch, 1)
        return np.argsort(np.broadcast_to(matrices, self.dims).ravel(), kind="stable")

    def of(self, values: Array, dims: Dims) -> Array:
        """For each row, from a value for each row of a tensor that is broadcast to dst."""
        return np.asarray(np.broadcast_to(values.reshape(dims), self.dims).ravel()[self.order])


def as_matrix(place: Place) -> Matrix:
    return Matrix.of(place.layout, place.dtype, len(place.layout.dims) - 1)


def _has_adjacent_k(layout: Layout) -> bool:
    return bool((np.diff(dim_offsets(layout, len(layout.dims) - 1)) == 1).all())


def with_adjacent_k(program: Program, src: Place) -> Place:
    if _has_adjacent_k(src.layout):
        return src
    dims = src.layout.dims
    plain = program.temporary("the copy of src", Layout.from_tag(dims, "abx"), src.dtype)
    reorder(program, "src", src, plain, len(dims) - 1)
    return plain


@dataclass(frozen=True)
class Source:
    """src in rows of this type, with adjacent k in whole steps of `kr`, or else `has_tail`."""

    problem: MatmulProblem
    dtype: str
    kr: int = 1
    has_tail: bool = False

    @property
    def is_dequantized(self) -> bool:
        """Otherwise a single zero point stays in A, and the starting sums make up for it."""
        problem = self.problem
        changes_kind = (problem.types[0] in INTEGER_RANGES) != (self.dtype in INTEGER_RANGES)
        is_centred = "src_zero_point" in problem.tensors and self.dtype not in ("u8", "s8")
        return changes_kind or is_centred or problem.varies_with_k("src_scale")

    @property
    def _shift(self) -> int:
        """Nibbles are widened to s8 first."""
        given = "s8" if self.problem.types[0] in ("s4", "u4") else self.problem.types[0]
        return sign_shift(given, self.dtype)

    def offset(self, program: Program) -> int:
        """How much too large each element of A is."""
        if self.is_dequantized:
            return 0
        has_zero_point = "src_zero_point" in self.problem.tensors
        return self._shift + (int(program.inputs["src_zero_point"].item()) if has_zero_point else 0)

    @property
    def _stride(self) -> int:
        return packed_layout((1, 1), round_up(self.problem.terms, self.kr), self.dtype).strides[0]

    @property
    def _is_padded(self) -> bool:
        """What only fills a step meets zero weights, which would not make a NaN harmless."""
        return self.problem.terms % self.kr > 0 and not self.has_tail

    def _copy_of(self, rows: Array) -> Matrix:
        return Matrix(rows * self._stride, np.arange(self.problem.terms), self.dtype)

    def _room(self, program: Program, rows: int) -> int:
        return program.scratch(_NAME, rows * self._stride * item_bytes(self.dtype), self._is_padded)

    def _dequantized(self, program: Program, given: Place) -> int:
        """Returns where the copy is."""
        dims, inputs = given.layout.dims, program.inputs
        given = with_adjacent_k(program, given)
        none, rows = np.zeros((1,) * len(dims)), math.prod(dims[:-1])
        scales = inputs["src_scale"] if self.problem.varies_with_k("src_scale") else none + 1
        zeros = inputs.get("src_zero_point", none)
        groups = math.lcm(scales.shape[-1], zeros.shape[-1])
        per_task = ceil_div(cpus.REORDER_TASK, dims[-1])
        scales, zeros = np.broadcast_arrays(
            *(spread(each.astype(np.float32), (*dims[:-1], groups)) for each in (scales, zeros))
        )
        firsts = np.arange(0, scales.size, groups).reshape(scales.shape[:-1])
        copy = self._room(program, rows)
        fields = {
            "from": given.address,
            "to": copy,
            "from_type": c_type(given.dtype),
            "to_type": c_type(self.dtype),
            "from_rows": as_matrix(given).in_bytes()[0],
            "parameter_rows": np.broadcast_to(firsts, dims[:-1]).ravel(),
            "scales": program.constant("src_scale", scales),
            "zeros": program.constant("src_zero_point", zeros),
            "rows": rows,
            "rows_per_task": per_task,
            "to_stride": self._stride * item_bytes(self.dtype),
            "k": dims[-1],
            "group": dims[-1] // groups,
        }
        program.launch(
            "matmul/dequantize.c",
            "matmul_dequantize",
            "dequantize_args",
            fields,
            ceil_div(rows, per_task),
        )
        program.notes.append(f"The time includes dequantizing src to {self.dtype}.")
        return copy

    def _copied_by_task(self, program: Program, given: Place, read: Matrix, tasks: Array) -> Feed:
        """Each task finds its rows in its own cache."""
        firsts, counts = tasks["first_row"], tasks["rows"]
        sizes = np.diff(np.unique(firsts), append=len(read.rows))
        written = self._copy_of(ranges(np.zeros_like(sizes), sizes))
        transposes = not _has_adjacent_k(given.layout)
        plan = plan_by_task(read, written, firsts, counts, program.isa.lanes, transposes)
        size = int(counts.max()) * self._stride * item_bytes(self.dtype)
        own = program.per_thread(_NAME, size, self._is_padded)
        call = reorder_call(program, plan, given.buffer, own, self._shift)
        return Feed(own, written.in_bytes()[0], (call,))

    def feed(self, program: Program, rows: Rows, tasks: Array) -> Feed:
        """Adds the steps that must come before these tasks."""
        given, dims = program.place(self.problem.tensors["src"]), self.problem.shape[0][:-1]
        given = widened(program, "src", given) if given.dtype in NARROW else given
        read, written = as_matrix(given), self._copy_of(np.arange(math.prod(dims)))
        packed_rows = rows.of(written.in_bytes()[0], dims)
        if self.is_dequantized:
            return Feed({"base": self._dequantized(program, given)}, packed_rows)
        if not _has_adjacent_k(given.layout):
            program.note_reorder("src", given.layout, Layout.from_tag(given.layout.dims, "abx"))
        elif given.dtype != self.dtype or self._is_padded:
            program.notes.append(f"The time includes copying src into whole steps of {self.dtype}.")
        else:
            return Feed(given.buffer, rows.of(read.in_bytes()[0], dims))
        # Tasks that share a few rows copy them sooner than they would wait for a step that does.
        repeated = tasks["rows"].sum() - len(rows.order)
        if repeated and not _has_adjacent_k(given.layout):
            repeated *= round_up(rows.per_matrix, program.isa.lanes) / rows.per_matrix
        each = repeated * self.problem.terms / program.isa.lanes / program.target.threads
        if len(rows.order) == len(read.rows) and each * cpus.PACK_COST < cpus.STEP_COST:
            return self._copied_by_task(program, given, read.with_rows(rows.order), tasks)
        copy = {"base": self._room(program, len(read.rows))}
        plan = plan_reorder(read, written, program.target)
        add_reorder_step(program, plan, given.buffer, copy, self._shift)
        return Feed(copy, packed_rows)
