"""Reorders that are the problem itself, and so are worth a longer search for the best plan."""

import math

import numpy as np

from dnnbench.core.arrays import even_cuts, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.native.loops.reorder import Matrix, plan_reorder
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import reorder_call

_MOST_INTERLEAVED = 4
_BITS = {1: "u8", 2: "s16", 4: "s32"}


def _interleave(program: Program, source: Place, result: Place, from_planes: bool) -> None:
    (images, channels, *sizes), lanes = source.layout.dims, program.isa.lanes
    pixels = math.prod(sizes)
    order = np.arange(channels * lanes).reshape(channels, lanes).T.ravel()
    vectors = ceil_div(pixels, lanes)
    parts = min(vectors, ceil_div(task_count(source.layout.size, program.target), images))
    cuts = np.minimum(even_cuts(vectors, parts) * lanes, pixels)
    types = [
        each.dtype if source.dtype != result.dtype else _BITS[item_bytes(each.dtype)]
        for each in (source, result)
    ]
    fields = {
        "from": source.address,
        "to": result.address,
        "channels": channels,
        "pixels": pixels,
        "tasks": table(image=np.arange(images)[:, None], first=cuts[:-1], end=cuts[1:]),
        "picks": program.constant(
            "the picks", (order if from_planes else order.argsort()).astype(np.int32)
        ),
        "from_type": c_type(types[0]),
        "to_type": c_type(types[1]),
        "from_planes": from_planes,
    }
    call = program.call(
        program.unit("reorder/interleave.c"), "reorder_interleave", "interleave_args", fields
    )
    program.step([call], images * parts)


def add_move(program: Program, source: Place, result: Place) -> None:
    """Of one type, or between floats. The columns are the dimension that suits it best."""
    dims, ends = source.layout.dims, (source, result)
    if len(dims) > 2 and dims[1] <= _MOST_INTERLEAVED:
        for tags in (("abx", "axb"), ("axb", "abx")):
            if all(
                p.layout.coincides_with(Layout.from_tag(dims, tag))
                for p, tag in zip(ends, tags, strict=True)
            ):
                _interleave(program, source, result, tags[0] == "abx")
                return
    innermost = {min(range(len(dims)), key=each.layout.spacing) for each in ends}
    matrices = (
        [Matrix.of(each.layout, each.dtype, dim) for each in ends] for dim in sorted(innermost)
    )
    plan = min(
        (plan_reorder(a, b, program.target, is_far=True) for a, b in matrices),
        key=lambda plan: plan.moves,
    )
    program.step([reorder_call(program, plan, source.buffer, result.buffer)], plan.tasks)
