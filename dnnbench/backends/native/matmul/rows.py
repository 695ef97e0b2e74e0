"""The rows of all batches, and src as the kernels read it: A."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dnnbench.backends.native import cpus, units
from dnnbench.backends.native.conv.packing import packed_layout
from dnnbench.backends.native.loops.reorder import Matrix, plan_reorder
from dnnbench.backends.native.narrow import widened
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import reorder_call
from dnnbench.core.arrays import Array, dim_offsets
from dnnbench.core.dtypes import INTEGER_RANGES, NARROW, item_bytes
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.primitives.matmul.parameters import spread
from dnnbench.primitives.matmul.problem import MatmulProblem


def has_adjacent(layout: Layout, dim: int) -> bool:
    return bool((np.diff(dim_offsets(layout, dim % len(layout.dims))) == 1).all())


@dataclass(frozen=True)
class Rows:
    """Those of dst, numbered so that the ones that share a matrix of weights are side by side."""

    dims: Dims
    weights_batch: Dims

    @property
    def matrices(self) -> int:
        return math.prod(self.weights_batch)

    @property
    def per_matrix(self) -> int:
        return math.prod(self.dims) // self.matrices

    @cached_property
    def order(self) -> Array:
        matrices = np.arange(self.matrices).reshape(*self.weights_batch, 1)
        return np.argsort(np.broadcast_to(matrices, self.dims).ravel(), kind="stable")

    def of(self, values: Array, dims: Dims) -> Array:
        """For each row, from a value for each row of a tensor that is broadcast to dst."""
        return np.asarray(np.broadcast_to(values.reshape(dims), self.dims).ravel()[self.order])


def takes_zero_point_off(problem: MatmulProblem, a_type: str) -> bool:
    """Otherwise a single one stays in A, and the starting sums make up for it."""
    return "src_zero_point" in problem.tensors and a_type not in ("u8", "s8")


def needs_dequantizing(problem: MatmulProblem, a_type: str) -> bool:
    changes_kind = (problem.types[0] in INTEGER_RANGES) != (a_type in INTEGER_RANGES)
    return (
        changes_kind or takes_zero_point_off(problem, a_type) or problem.varies_with_k("src_scale")
    )


def _copy(program: Program, given: Place, dtype: str, kr: int, shift: int = 0) -> Place:
    """With adjacent k, in whole steps."""
    source, terms = (
        Matrix.of(given.layout, given.dtype, len(given.layout.dims) - 1),
        given.layout.dims[-1],
    )
    copy = _room(program, given.layout.dims, dtype, kr)
    plan = plan_reorder(
        source, Matrix.of(copy.layout, dtype, len(given.layout.dims) - 1), program.target
    )
    program.step([reorder_call(program, plan, given.buffer, copy.buffer, shift)], plan.tasks)
    if has_adjacent(given.layout, -1):
        why = f"into whole steps of {kr}" if terms % kr and dtype == given.dtype else f"as {dtype}"
        program.notes.append(f"The time includes a copy of src {why}.")
    else:
        program.note_reorder("src", given.layout, copy.layout)
    return copy


def _room(program: Program, dims: Dims, dtype: str, kr: int) -> Place:
    *outer, terms = dims
    stride = packed_layout((1, 1), round_up(terms, kr), dtype).strides[0]
    layout = replace(Layout.from_tag((*outer, stride), "abx"), dims=dims)
    size = math.prod(outer) * stride * item_bytes(dtype)
    # What only fills a step meets zero weights, which would not make a NaN harmless.
    return Place(program.scratch("the packed source", size, zeroed=terms % kr > 0), layout, dtype)


def row_offsets(place: Place) -> Array:
    """In bytes."""
    return Matrix.of(place.layout, place.dtype, len(place.layout.dims) - 1).in_bytes()[0]


def _dequantized(
    program: Program, problem: MatmulProblem, given: Place, dtype: str, kr: int
) -> Place:
    dims, inputs, none = given.layout.dims, program.inputs, np.zeros((1,) * len(given.layout.dims))
    scales = inputs["src_scale"] if problem.varies_with_k("src_scale") else none + 1
    zeros = inputs.get("src_zero_point", none)
    groups = math.lcm(scales.shape[-1], zeros.shape[-1])
    scales, zeros = np.broadcast_arrays(
        *(spread(each.astype(np.float32), (*dims[:-1], groups)) for each in (scales, zeros))
    )
    firsts = np.arange(0, scales.size, groups).reshape(scales.shape[:-1])
    copy, rows = _room(program, dims, dtype, kr), math.prod(dims[:-1])
    fields = {
        "from": given.address, "to": copy.address,
        "from_type": units.c_type(given.dtype), "to_type": units.c_type(dtype),
        "from_rows": row_offsets(given), "parameter_rows": np.broadcast_to(firsts, dims[:-1]).ravel(),
        "scales": program.constant("src_scale", scales),
        "zeros": program.constant("src_zero_point", zeros),
        "rows": rows, "rows_per_task": (per_task := ceil_div(cpus.REORDER_TASK, dims[-1])),
        "to_stride": copy.layout.strides[-2] * item_bytes(dtype),
        "k": dims[-1], "group": dims[-1] // groups,
    }  # fmt: skip
    call = program.call(
        units.dequantize(program.isa), "matmul_dequantize", "dequantize_args", fields
    )
    program.step([call], ceil_div(rows, per_task))
    program.notes.append(f"The time includes dequantizing src to {dtype}.")
    return copy


def place_source(
    program: Program, problem: MatmulProblem, a_type: str, kr: int
) -> tuple[Place, int]:
    """Also returns how much too large each element is."""
    given = program.place(problem.tensors["src"])
    if given.dtype in NARROW:
        given = widened(program, "src", given)
    is_adjacent = has_adjacent(given.layout, -1)
    if needs_dequantizing(problem, a_type):
        given = given if is_adjacent else _copy(program, given, given.dtype, 1)
        return _dequantized(program, problem, given, a_type, kr), 0
    zero = (
        int(program.inputs["src_zero_point"].item()) if "src_zero_point" in problem.tensors else 0
    )
    if is_adjacent and given.dtype == a_type and problem.terms % kr == 0:
        return given, zero
    shift = {("s8", "u8"): 128, ("u8", "s8"): -128}.get((given.dtype, a_type), 0)
    return _copy(program, given, a_type, kr, shift), zero + shift
