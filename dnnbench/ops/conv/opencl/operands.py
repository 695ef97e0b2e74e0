"""What the host prepares for a kernel, outside the timed region."""

import numpy as np

from dnnbench.backends.opencl.forms import Form
from dnnbench.core.arrays import Array, Tensors, blocked_view
from dnnbench.core.layout import Layout
from dnnbench.native.epilogue import Finishing
from dnnbench.ops.conv.native.operands import weights_by_output
from dnnbench.ops.conv.opencl.flow import Flow
from dnnbench.ops.conv.opencl.plan import Plan

# Work-items clear at most this many bytes each.
_LONGEST_RANGE = 256


def _padded(values: Array, *dims: int) -> Array:
    return np.pad(values, [(0, to - size) for size, to in zip(values.shape, dims, strict=True)])


def packed_weights(flow: Flow, form: Form, plan: Plan, inputs: Tensors) -> Array:
    """In the order that the head of the plan's kernel file gives."""
    weights = weights_by_output(flow.problem, inputs)
    groups, _, _, taps = weights.shape
    if plan.variant == "baseline":
        return weights.swapaxes(2, 3)
    channels = plan.panel_sets * plan.items * plan.vectors * form.width
    if plan.variant == "depthwise":
        blocks = _padded(weights[:, 0, 0], channels, taps).reshape(plan.panel_sets, -1, taps)
        return blocks.swapaxes(1, 2)
    parts = form.operand_bytes // 4
    split = _padded(weights, groups, channels, 4 * plan.words, taps).reshape(
        -1, plan.vectors, form.lanes, form.width, plan.words * parts, 4 // parts, taps
    )
    # A block read gives each lane every LANES-th word.
    within_vector = (3, 2) if form.name == "subgroup" else (2, 3)
    return split.transpose(0, 6, 4, 1, *within_vector, 5).astype(f"i{parts}")


def factor_rows(flow: Flow, inputs: Tensors, row: int) -> tuple[Array, float]:
    """Each channel's scale, shift and zero point, and the inverse of the output's scale."""
    finishing = Finishing.of(flow.problem, flow.problem.tensors, inputs)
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
