"""Where the weights' gradient is summed: in copies of f32 panels, one for each slice of pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import reorders
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Program
from dnnbench.native.reorder_plans import Matrix, plan_copy
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import ConvShape

Lanes = Literal["outputs", "inputs", "groups"]
"""What lies along a panel: a group's outputs, its inputs, or the outputs of whole groups."""


def _result_tag(shape: ConvShape, width: int, lanes: Lanes) -> str:
    """The layout that the kernels write: panels, then taps, input channels and a panel's lanes."""
    if lanes == "groups":
        size = shape.group_oc
        return f"ABxc{width // size}a{size}b" if size > 1 else f"Abcx{width}a"
    if lanes == "inputs":
        return f"aCxb{width}c" if shape.has_groups else f"Bxa{width}b"
    return f"aBxc{width}b" if shape.has_groups else f"Axb{width}a"


def _copies(program: Program, name: str, first: int, floats: int, slices: int) -> Fields:
    others = program.scratch(f"the partial {name}", (slices - 1) * floats * WORD_BYTES)
    return {"first": first, "others": others, "floats": floats, "slices": slices}


def merge_copies(program: Program, *sums: Fields) -> None:
    """In one step, where the later tasks of the shorter ones find nothing to do."""
    if several := [each for each in sums if each and each["slices"] > 1]:
        kernel = program.unit("conv/gradient_sums.c"), "bwd_weights_merge", "bwd_weights_copies"
        at_once = program.tree.ffi.integer_const("BWD_WEIGHTS_MERGE_FLOATS")
        tasks = ceil_div(max(each["floats"] for each in several), at_once)
        program.step([program.call(*kernel, each) for each in several], tasks)


def _store_bias(program: Program, spec: TensorSpec, sums: Fields, groups: int, beside: int) -> None:
    """From each group's whole vectors in f32 to the tensor. The first of `beside` tasks does it."""
    result, row = program.place(spec), np.zeros(1, int)
    lanes = np.arange(sums["floats"]).reshape(groups, -1)[:, : spec.elements // groups].ravel()
    ends = (np.arange(beside) == 0).astype(int)
    written = Matrix(row, np.arange(len(lanes)), result.dtype)
    copy = plan_copy(Matrix(row, lanes, "f32"), written, (0 * ends, ends))
    reorders.add_reorder_step(program, copy, {"base": sums["first"]}, result.buffer)


@contextmanager
def gradient_sums(
    program: Program,
    problem: ConvProblem,
    width: int,
    slices: int,
    lanes: Lanes = "outputs",
    tasks: int = 0,
    dtype: str = "f32",
) -> Iterator[Fields]:
    """The fields `weights` and `bias`, for the step that is added inside. With inputs along the
    lanes, the bias has a copy for each of its `tasks`. A single slice may have another `dtype`."""
    shape, specs = problem.shape, problem.tensors
    tag = _result_tag(shape, width, lanes)
    own_layout = Layout.from_tag(shape.wei_dims, tag)
    groups = shape.groups if lanes == "outputs" else 1
    bias: Fields = {}
    if "diff_bias" in specs:
        floats = groups * round_up(shape.oc // groups, width)
        is_in_place = floats == shape.oc and specs["diff_bias"].dtype == "f32"
        if is_in_place:
            sums = program.place(specs["diff_bias"]).address
        else:
            sums = program.scratch("the sums of diff_bias", floats * WORD_BYTES)
        bias = _copies(program, "diff_bias", sums, floats, tasks if lanes == "inputs" else slices)
    output = specs["diff_wei"], tag, own_layout.coincides_with, dtype, own_layout.blocks[-1][0]
    with reorders.writable(program, *output, clears_padding=True) as result:
        weights = _copies(program, "diff_wei", result.address, own_layout.size, slices)
        yield {"weights": weights, "bias": bias}
        merge_copies(program, weights, bias)
        summed = program.step_count
    if bias and not is_in_place:
        # It joins the last step that moves the weights, if there is one.
        moves = program.step_count > summed
        _store_bias(program, specs["diff_bias"], bias, groups, program.last_tasks if moves else 1)
        if moves:
            program.join_steps(program.step_count - 2)
