"""The weights as the kernels read them, B, with their scales and zero points.

Narrow constant weights stay narrow in memory, since a decoder's time goes into fetching them. A
packed block is sized for L2: blocks for L1 read too little of each row at a time.
"""

import math
from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, outer_sum, pack_nibbles, spread
from dnnbench.core.dtypes import NARROW, TYPES, bytes_of
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native.narrow import widened
from dnnbench.native.program import Fields, Place, Program
from dnnbench.native.reorders import reorder
from dnnbench.ops.matmul.spec import MatmulProblem


@dataclass(frozen=True)
class Weights:
    """Offsets count elements. `matrices` and `panels` are where each starts."""

    address: int
    dtype: str
    matrices: Array
    panels: Array
    k_stride: int
    n_stride: int

    @property
    def row_bytes(self) -> int:
        return bytes_of(self.k_stride, self.dtype)


@dataclass(frozen=True)
class Parameters:
    """`fields` are those of matmul_weights. `matrices` and `panels` are where each one's start."""

    fields: Fields
    matrices: Array | int = 0
    panels: Array | int = 0

    @property
    def exist(self) -> bool:
        return "group_stride" in self.fields


def strides_in_place(layout: Layout, dtype: str) -> tuple[int, int] | None:
    """Along k and along n, if the kernels can read weights that lie so."""
    if layout.blocks:
        return None
    *batch, k_stride, n_stride = (
        s if n > 1 else 0 for n, s in zip(layout.dims, layout.strides, strict=True)
    )
    if n_stride == 1 or (n_stride == 0 and k_stride != 1):
        n_stride, others = 1, (*batch, k_stride)
    elif k_stride <= 1:
        k_stride, others = 1, (*batch, n_stride)
    else:
        return None
    splits_bytes = TYPES[dtype].bits == 4 and any(stride % 2 for stride in others)
    return None if splits_bytes else (k_stride, n_stride)


def in_place(
    program: Program, problem: MatmulProblem, firsts: Array, adjacent: int | None = None
) -> Weights:
    """Weights that change from call to call, for panels with these first columns. `adjacent` is 0
    if a kernel needs k to be so, and 1 if it needs the columns."""
    spec = problem.tensors["wei"]
    place, rank = program.place(spec), len(spec.dims)

    def suits(place: Place) -> bool:
        strides = strides_in_place(place.layout, place.dtype)
        return bool(strides and (adjacent is None or strides[adjacent] == 1))

    if not suits(place) and place.dtype in NARROW:
        place = widened(program, "wei", place)
    if not suits(place):
        order = (*range(rank - 2), rank - 1, rank - 2) if adjacent == 0 else tuple(range(rank))
        layout = Layout.from_tag(tuple(spec.dims[dim] for dim in order), "abx").permuted(order)
        given, place = place, program.temporary("the copy of wei", layout, place.dtype)
        reorder(program, "wei", given, place, rank - 1)
    strides = strides_in_place(place.layout, place.dtype)
    assert strides
    matrices = outer_sum([dim_offsets(place.layout, dim) for dim in range(rank - 2)])
    return Weights(place.address, place.dtype, matrices, firsts * strides[1], *strides)


def _stored(program: Program, values: Array, dtype: str) -> int:
    flat = values.reshape(-1)
    return program.constant(
        "wei", pack_nibbles(flat) if TYPES[dtype].bits == 4 else flat, is_weights=True
    )


def _in_panels(values: Array, firsts: Array, width: int) -> Array:
    """From (matrix, row, column) to (matrix, panel, row, lane). Lanes past the last column repeat
    it."""
    columns = np.minimum(firsts[:, None] + np.arange(width), values.shape[-1] - 1)
    return np.ascontiguousarray(values.take(columns, axis=-1).swapaxes(1, 2))


def in_panels(program: Program, problem: MatmulProblem, firsts: Array, width: int) -> Weights:
    """Constant weights in their own type, with each panel's rows one after the other."""
    values, dtype = program.inputs["wei"], problem.types[1]
    bits = values.reshape(-1, *values.shape[-2:]).view(f"u{values.itemsize}")
    panels = _in_panels(bits, firsts, width)
    starts = np.arange(len(panels)) * panels[0].size, np.arange(len(firsts)) * panels[0, 0].size
    return Weights(_stored(program, panels, dtype), dtype, *starts, width, 1)


def transposed(program: Program, problem: MatmulProblem, firsts: Array) -> Weights:
    """Constant weights in their own type, with adjacent k."""
    values, dtype = program.inputs["wei"], problem.types[1]
    *_, terms, count = values.shape
    columns = np.zeros((values.size // (terms * count), count, round_up(terms, 2)), values.dtype)
    columns[..., :terms] = values.reshape(-1, terms, count).swapaxes(1, 2)
    matrices, stride = np.arange(len(columns)) * columns[0].size, columns.shape[-1]
    return Weights(_stored(program, columns, dtype), dtype, matrices, firsts * stride, 1, stride)


def plan_parameters(
    program: Program,
    problem: MatmulProblem,
    with_scales: bool,
    firsts: Array,
    width: int,
    zero_order: Array | slice = slice(None),
) -> Parameters:
    """`zero_order` is that of a panel's columns, for the zeros."""
    names = {"scales": "wei_scale" * with_scales, "zeros": "wei_zero_point"}
    given = {
        field: program.inputs[name] for field, name in names.items() if name in problem.tensors
    }
    if not given:
        return Parameters({"group": problem.terms})
    *batch, terms, count = problem.shape[1]
    groups = math.lcm(*(each.shape[-2] for each in given.values()))
    varies_by_matrix = any(math.prod(each.shape[:-2]) > 1 for each in given.values())
    dims = (*(batch if varies_by_matrix else [1] * len(batch)), groups, count)
    fields = {"group": terms // groups, "group_stride": width}
    for field, values in given.items():
        whole = np.broadcast_to(spread(values.astype(np.float32), dims), dims)
        table = _in_panels(whole.reshape(-1, groups, count), firsts, width)
        table = table[..., zero_order] if field == "zeros" else table
        fields[field] = program.constant(names[field], table, is_weights=True)
    matrices = np.arange(math.prod(batch)) * table[0].size * varies_by_matrix
    return Parameters(fields, matrices, np.arange(len(firsts)) * table[0, 0].size)
