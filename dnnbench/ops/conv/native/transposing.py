"""A convolution into abx. Each task transposes its own results, while they are in its cache."""

import math

import numpy as np

from dnnbench.core.arrays import even_cuts, ranges
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Dims
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.gemm.operands import packed_layout
from dnnbench.native.loops.reorder import Matrix, plan_transpose
from dnnbench.native.program import Call, Place, Program
from dnnbench.native.reorders import reorder_call
from dnnbench.ops.conv.native.packing import is_nchw
from dnnbench.ops.conv.native.tiling import Bands
from dnnbench.ops.conv.spec import ConvProblem


def bands_for(problem: ConvProblem, target: Target) -> Bands | None:
    """None if the result is not abx, or so small that bands would leave threads idle."""
    data, result = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
    if result.is_any or not is_nchw(result.layout()):
        return None
    dims, pixel_bytes = result.dims, sum(s.dims[1] * item_bytes(s.dtype) for s in (data, result))
    plane = math.prod(dims[2:])
    units = ceil_div(plane, cpus.BAND_PIXELS)
    fitting = target.chosen("pixels", target.caches.l2 // 4 // pixel_bytes)
    wanted = ceil_div(8 * target.threads, dims[0]) if target.threads > 1 else 1
    count = min(units, max(ceil_div(plane, max(fitting, 1)), wanted))
    if plane < cpus.BAND_PIXELS or count * dims[0] < 4 * target.threads:
        return None
    cuts = np.minimum(even_cuts(units, count) * cpus.BAND_PIXELS, plane)
    starts = np.arange(dims[0])[:, None] * plane
    return Bands((starts + cuts[:-1]).ravel(), (starts + cuts[1:]).ravel())


def band_of_results(program: Program, dims: Dims, dtype: str, bands: Bands) -> Place:
    """Room in each thread for the largest band."""
    layout = packed_layout(dims, dims[1], dtype)
    size = int((bands.end - bands.first).max()) * layout.strides[-1] * item_bytes(dtype)
    scratch = program.per_thread("a band of results", size)
    return Place(scratch["base"], layout, dtype, scratch["thread_stride"])


def add_step(
    program: Program, spec: TensorSpec, bands: Bands, local: Place, calls: list[Call]
) -> None:
    """Runs the calls, which write to `local`, and moves its values from and to the output."""
    dst, lanes, sizes = program.place(spec), program.isa.lanes, bands.end - bands.first
    whole, cuts = Matrix.of(dst.layout, spec.dtype), np.append(bands.first, bands.end[-1])
    within_band = ranges(np.zeros_like(sizes), sizes) * local.layout.strides[-1]
    band = Matrix(within_band, np.arange(spec.dims[1]), spec.dtype)
    if spec.role == "state":
        fetching = plan_transpose(whole, band, lanes, row_cuts=cuts)
        calls = [reorder_call(program, fetching, dst.buffer, local.buffer), *calls]
    storing = plan_transpose(band.transposed(), whole.transposed(), lanes, column_cuts=cuts)
    program.note_reorder(spec.name, local.layout, dst.layout)
    program.step([*calls, reorder_call(program, storing, local.buffer, dst.buffer)], len(sizes))
