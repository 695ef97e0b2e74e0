"""Where the weights' gradient is summed: in copies of f32 panels, one for each slice of pixels."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dnnbench.backends.native import reorders, units
from dnnbench.backends.native.loops.reorder import Matrix, plan_copy
from dnnbench.backends.native.microkernels import WORD_BYTES
from dnnbench.backends.native.program import Fields, Program
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.shape import ConvShape


def _result_tag(shape: ConvShape, width: int) -> str:
    """The layout that the kernels write: panels, then taps, input channels and a panel's lanes."""
    if shape.is_depthwise:
        return f"Abcx{width}a"
    return f"aBxc{width}b" if shape.has_groups else f"Axb{width}a"


def _copies(program: Program, name: str, first: int, floats: int, slices: int) -> Fields:
    others = program.scratch(f"the partial {name}", (slices - 1) * floats * WORD_BYTES)
    return {"first": first, "others": others, "floats": floats, "slices": slices}


def _merge(program: Program, weights: Fields, bias: Fields) -> None:
    """In one step: the bias is the shorter, and its later tasks find nothing to do."""
    if weights["slices"] > 1:
        kernel = units.merge(program.isa), "bwd_weights_merge", "bwd_weights_copies"
        calls = [program.call(*kernel, copies) for copies in (weights, bias) if copies]
        at_once = program.tree.ffi.integer_const("BWD_WEIGHTS_MERGE_FLOATS")
        program.step(calls, ceil_div(weights["floats"], at_once))


def _store_bias(program: Program, problem: ConvProblem, sums: Fields) -> None:
    """From whole panels in f32 to the tensor."""
    shape, result = problem.shape, program.place(problem.tensors["diff_bias"])
    groups, row = 1 if shape.is_depthwise else shape.groups, np.zeros(1, int)
    lanes = np.arange(sums["floats"]).reshape(groups, -1)[:, : shape.oc // groups].ravel()
    copy = plan_copy(Matrix(row, lanes, "f32"), Matrix(row, np.arange(shape.oc), result.dtype))
    call = reorders.reorder_call(program, copy, {"base": sums["first"]}, result.buffer)
    program.step([call], copy.tasks)


@contextmanager
def gradient_sums(
    program: Program, problem: ConvProblem, width: int, panels: int, slices: int
) -> Iterator[Fields]:
    """The fields `weights` and `bias`, for the step that is added inside."""
    shape, specs, tag = problem.shape, problem.tensors, _result_tag(problem.shape, width)
    own_layout = Layout.from_tag(shape.wei_dims, tag)
    bias: Fields = {}
    if "diff_bias" in specs:
        floats = panels * width
        is_in_place = floats == shape.oc and specs["diff_bias"].dtype == "f32"
        if is_in_place:
            sums = program.place(specs["diff_bias"]).address
        else:
            sums = program.scratch("the sums of diff_bias", floats * WORD_BYTES)
        bias = _copies(program, "diff_bias", sums, floats, slices)
    output = specs["diff_wei"], tag, own_layout.coincides_with, "f32", own_layout.blocks[0][0]
    with reorders.writable(program, *output, clears_padding=True) as result:
        weights = _copies(program, "diff_wei", result.address, own_layout.size, slices)
        yield {"weights": weights, "bias": bias}
        _merge(program, weights, bias)
    if bias and not is_in_place:
        _store_bias(program, problem, bias)
