"""A convolution and its dw post-op. Each task runs both on a band of rows, so what lies between
them never leaves the thread's cache."""

from dnnbench.backends.base import Run
from dnnbench.backends.native.conv.direct import Feed, Pass, feed, load_family, pass_calls, place_input
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import writable
from dnnbench.core.dtypes import item_bytes
from dnnbench.primitives.conv.bands import plan_bands
from dnnbench.primitives.conv.direct import Source
from dnnbench.primitives.conv.problem import ConvProblem, Fusion
from dnnbench.primitives.conv.route import find_route, staging_layout


def prepare_fused(problem: ConvProblem, fusion: Fusion, program: Program) -> Run:
    first, second, target = fusion.first, fusion.second, program.target
    load_family(program, first)
    load_family(program, second)
    dims, dtype = first.shape.dst_dims, first.types[2]
    between = Source(staging_layout(dims, dims[1], dtype), dtype)
    pixel_bytes = between.layout.strides[-1] * item_bytes(dtype)
    inner, outer = plan_bands(second.shape, pixel_bytes, target)
    local = program.per_thread("the rows before dw", int((inner.end - inner.first).max()) * pixel_bytes)

    given = place_input(program, first, "src")
    route = find_route(first, Source(given.layout, given.dtype), target, inner)
    head = Pass(first, route, program.inputs, dict(problem.tensors))
    tiling = route.plan.tiling
    rows = Place(local["base"], between.layout, dtype, local["thread_stride"])
    written = (tiling.order - inner.first[tiling.block_of_pixel]) * pixel_bytes
    calls = pass_calls(program, head, feed(program, route, given), rows, written)

    route = find_route(second, between, target, outer)
    names = fusion.names.items()
    inputs = {own: program.inputs[name] for own, name in names if name in program.inputs}
    tail = Pass(second, route, inputs, {own: problem.tensors[name] for own, name in names})
    tiling = route.plan.tiling
    read = route.geometry.pixel_bases(between.byte_strides)[tiling.order]
    read -= inner.first[tiling.block_of_pixel] * pixel_bytes
    with writable(program, problem.tensors["dst"], "axb") as dst:
        calls += pass_calls(program, tail, Feed(local, read), dst)
        program.step(calls, len(inner.first))
    program.extras.insert(0, "dw")
    return program.run(problem, head.kernel, head.detail)
