"""What the host prepares for a kernel, outside the timed region: constants and operands."""

import math
from collections.abc import Mapping

import numpy as np

from dnnbench.backends.opencl.forms import Constants, Form, form_constants
from dnnbench.core.arrays import Array, Tensors, blocked_view
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Layout
from dnnbench.core.postops import operand_names
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import round_up
from dnnbench.native.epilogue import Finishing
from dnnbench.ops.conv.native.operands import weights_by_output
from dnnbench.ops.conv.opencl.flow import Flow, has_runs
from dnnbench.ops.conv.opencl.plan import Plan
from dnnbench.ops.conv.opencl.warps import weights_for_warps
from dnnbench.spec.window import Axis

Operands = Mapping[str, tuple[int, Layout]]
"""Where each tensor of the post-ops starts in their common buffer, and its layout."""
# Work-items clear at most this many bytes each.
_LONGEST_RANGE = 256


def float_literal(value: float) -> str:
    return f"as_float({int(np.float32(value).view(np.uint32)):#x}U)"


def _dimension(layout: Layout, dim: int) -> str:
    levels = [level for level, (blocked, _) in enumerate(layout.blocks) if blocked == dim]
    if len(levels) > 1:
        raise Unsupported(f"the OpenCL kernels take one block for a dimension, unlike {layout.tag}")
    if layout.dims[dim] == 1:
        return "{1, 0, 0}"
    inner = math.prod(size for _, size in layout.blocks[levels[0] + 1 :]) if levels else 0
    return f"{{{layout.block(dim)}, {layout.strides[dim]}, {inner}}}"


def _place_stride(layout: Layout) -> int:
    """The distance between an image's pixels, or 0 if they are not evenly spaced."""
    dims, last = layout.dims, layout.strides[-1]
    is_even = all(
        layout.block(dim) == 1 and layout.strides[dim] == last * math.prod(dims[dim + 1 :])
        for dim in range(2, len(dims))
    )
    return last if is_even else 0


def _tensor(layout: Layout, dtype: str, groups: int, width: int, output: Layout | None) -> str:
    """With `output`, the tensor is read at the pixels of that one."""
    stride = _place_stride(layout) if output and output.dims[2:] == layout.dims[2:] else 0
    dims = [_dimension(layout, dim) for dim in range(2 if stride else len(layout.dims))]
    dims[2:2] = ["{1, 0, 0}"] * (5 - len(dims))
    runs = layout.dims[1] > 1 and has_runs(layout, groups, width)
    return f"{{{dtype.upper()}, {int(runs)}, {', '.join(dims)}, {stride}}}"


def _window(flow: Flow) -> Constants:
    problem, constants = flow.problem, Constants()
    axes = (*[Axis(1, 1, 1)] * 2, *problem.shape.axes)[-3:]
    for letter, axis in zip("DHW", axes, strict=True):
        sizes = (axis.input, axis.output)[:: 1 if problem.is_forward else -1]
        values = (*sizes, axis.kernel, axis.stride, axis.padding, axis.dilation + 1)
        names = ("IN", "OUT", "KERNEL", "STRIDE", "PADDING", "SPACING")
        constants |= {f"{name}_{letter}": v for name, v in zip(names, values, strict=True)}
    return {"BACKWARD": int(not problem.is_forward), "IMAGES": problem.shape.mb, **constants}


def _post_ops(flow: Flow, operands: Operands, groups: int, width: int) -> str:
    """Statements for the epilogue, where x is the value."""
    specs: Mapping[str, TensorSpec] = flow.problem.tensors
    statements = []
    for index, op in enumerate(flow.problem.attributes.post_ops):
        arguments = [
            f"OPERAND({operands[name][0]}, "
            f"((tensor){_tensor(operands[name][1], specs[name].dtype, groups, width, flow.dst)}))"
            for name in operand_names(index)
            if name in operands
        ] or [float_literal(op.alpha), float_literal(op.beta)]
        if op.name == "sum":
            old = _tensor(flow.dst, op.dtype or specs["dst"].dtype, groups, width, flow.dst)
            arguments.insert(0, f"OLD_VALUE(((tensor){old}))")
        statements.append(f"x = op_{op.kind}(x, {', '.join(arguments)})")
    return "; ".join(statements)


def channel_row(flow: Flow, form: Form) -> int:
    return round_up(flow.dst.dims[1], form.width) + form.width


def stores_padding(flow: Flow, form: Form, plan: Plan) -> bool:
    """Whether the plan's vectors reach over all of the result's padding, and so can clear it."""
    dims, padded = flow.dst.dims, flow.dst.padded_dims
    is_one_group = flow.groups == 1 or plan.variant == "depthwise"
    is_reached = padded[1] <= plan.channels(form) and plan.variant != "baseline"
    return is_one_group and is_reached and padded == (dims[0], padded[1], *dims[2:])


def conv_constants(
    flow: Flow, form: Form, plan: Plan, operands: Operands, inverse_scale: float, largest: int
) -> Constants:
    """`largest` is the size of the largest buffer, in bytes."""
    problem, specs = flow.problem, flow.problem.tensors
    src_type, dst_type = specs[problem.factors[0]].dtype, specs[problem.result].dtype
    # Depthwise vectors run across groups, so to the kernels all its channels are one group.
    groups = 1 if plan.variant == "depthwise" else flow.groups
    has_factors = not specs.keys().isdisjoint(("src_scale", "wei_scale", "bias"))
    stored = flow.dst.padded_dims if stores_padding(flow, form, plan) else flow.dst.dims
    is_unchanged = len(specs) == 3 and not problem.attributes.post_ops
    return {
        "OFFSET": "uint" if largest < 2**31 else "ulong",
        **form_constants(form, src_type),
        **_window(flow),
        "GROUPS": groups,
        "INPUTS": flow.src.dims[1] // groups,
        "OUTPUTS": flow.dst.dims[1] // groups,
        "STORED_OUTPUTS": stored[1] // groups,
        "SRC": _tensor(flow.src, src_type, groups, form.width, None),
        "DST": _tensor(flow.dst, dst_type, groups, form.width, flow.dst),
        "PIXELS": plan.pixels, "VECTORS": plan.vectors, "ITEMS": plan.items, "TILES": plan.tiles,
        **dict(zip(("LOCAL_ITEMS", "LOCAL_TILES"), plan.local_size(form), strict=True)),
        "STRIPS": plan.strips, "PANEL_SETS": plan.panel_sets, "WORDS": plan.words,
        "SLICES": plan.slices,
        **{name: int(value) for name, value in plan.constants.items()},
        "CHANNEL_ROW": channel_row(flow, form),
        "STORES_SUMS": int(is_unchanged and dst_type == "s32"),
        "HAS_SCALE_OR_BIAS": int(has_factors),
        "HAS_SRC_ZERO_POINT": int("src_zero_point" in specs),
        "HAS_DST_ZERO_POINT": int("dst_zero_point" in specs),
        "INVERSE_DST_SCALE": float_literal(inverse_scale),
        "POST_OPS": _post_ops(flow, operands, groups, form.width),
    }  # fmt: skip


def _padded(values: Array, *dims: int) -> Array:
    return np.pad(values, [(0, to - size) for size, to in zip(values.shape, dims, strict=True)])


def packed_weights(flow: Flow, form: Form, plan: Plan, inputs: Tensors) -> Array:
    """In the order that the head of the plan's kernel file gives."""
    weights = weights_by_output(flow.problem, inputs)
    groups, _, _, taps = weights.shape
    if plan.variant == "baseline":
        return weights.swapaxes(2, 3)
    channels = plan.channels(form)
    if plan.variant == "depthwise":
        blocks = _padded(weights[:, 0, 0], channels, taps).reshape(plan.panel_sets, -1, taps)
        return blocks.swapaxes(1, 2)
    weights = _padded(weights, groups, channels, 4 * plan.words, taps)
    if form.name == "mma":
        return weights_for_warps(weights, form, plan)
    parts = form.operand_bytes // 4
    split = weights.reshape(
        -1, plan.vectors, form.lanes, form.width, plan.words * parts, 4 // parts, taps
    )
    # A block read gives each lane every LANES-th word.
    within_vector = (3, 2) if form.name == "subgroup" else (2, 3)
    return split.transpose(0, 6, 4, 1, *within_vector, 5).astype(f"i{parts}")


def factor_rows(flow: Flow, inputs: Tensors, row: int) -> tuple[Array, float]:
    """Each channel's scale, shift and zero point, and the inverse of the output's scale."""
    finishing = Finishing.of(flow.problem, inputs)
    assert finishing.before and finishing.after
    rows = np.stack([finishing.before.scale, finishing.before.shift, finishing.after.shift])
    return _padded(rows, len(rows), row).astype(np.float32), float(finishing.after.scale[0])


def padding_ranges(layout: Layout, item: int) -> Array:
    """The first byte and the end of each stretch of a blocked layout's padding."""
    is_padding = np.ones(layout.padded_dims, np.int8)
    is_padding[tuple(map(slice, layout.dims))] = 0
    flat = np.zeros(layout.size, np.int8)
    view = blocked_view(flat, layout)
    view[...] = is_padding.reshape(view.shape)
    changes = np.flatnonzero(np.diff(flat, prepend=0, append=0))
    cuts = np.union1d(changes, np.arange(0, layout.size, _LONGEST_RANGE // item))
    is_kept = flat[cuts[:-1]] == 1
    return np.asarray(np.column_stack([cuts[:-1], cuts[1:]])[is_kept] * item)
