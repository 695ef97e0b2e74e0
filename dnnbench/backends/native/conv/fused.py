"""A convolution and its dw post-op. Each task runs both on a band of rows, so what lies between
them never leaves the thread's cache."""

from dnnbench.backends.base import Run
from dnnbench.backends.native.conv.direct import Feed, Pass, load_family
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import writable
from dnnbench.core.dtypes import item_bytes
from dnnbench.primitives.conv.bands import plan_bands
from dnnbench.primitives.conv.problem import ConvProblem, Fusion
from dnnbench.primitives.conv.route import staging_layout


def prepare_fused(
    problem: ConvProblem, fusion: Fusion, program: Program, first_pass: type[Pass] = Pass
) -> Run:
    first, second = fusion.first, fusion.second
    load_family(program, second)
    dims, dtype = first.shape.dst_dims, first.types[2]
    layout = staging_layout(dims, dims[1], dtype)
    pixel_bytes = layout.strides[-1] * item_bytes(dtype)
    inner, outer = plan_bands(second.shape, pixel_bytes, program.target)
    band_bytes = int((inner.end - inner.first).max()) * pixel_bytes
    local = program.per_thread("the rows before dw", band_bytes)
    between = Place(local["base"], layout, dtype, local["thread_stride"])

    given = program.place(first.tensors["src"], "axb")
    head = first_pass.reading(program, first, given, inner)
    tiling = head.route.plan.tiling
    written = (tiling.order - inner.first[tiling.block_of_pixel]) * pixel_bytes
    calls = head.calls(head.feed(given), between, written)

    names, route = fusion.names.items(), Pass.find_route(program, second, between, outer)
    inputs = {own: program.inputs[name] for own, name in names if name in program.inputs}
    tail = Pass(program, second, route, inputs, {own: problem.tensors[name] for own, name in names})
    read = tail.feed(between).pixels - inner.first[route.plan.tiling.block_of_pixel] * pixel_bytes
    with writable(program, problem.tensors["dst"], "axb") as dst:
        program.step([*calls, *tail.calls(Feed(local, read), dst)], len(inner.first))
    program.extras.insert(0, "dw")
    return program.run(problem, head.name, head.detail)
