"""Picks the kernel of a convolution, and has it planned within a device's limits.

The variants are `depthwise`; `first`, for up to 4 input channels; `minibatch`, for ABx32a32b
with a minibatch that 16 divides; `nhwc`, for channels last; and otherwise `width`.
"""

from dataclasses import replace

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.values import ceil_div
from dnnbench.ops.conv.opencl.depthwise import plan_depthwise
from dnnbench.ops.conv.opencl.flow import Flow
from dnnbench.ops.conv.opencl.plan import USUAL_WORK_GROUP, Plan
from dnnbench.ops.conv.opencl.sliced import plan_sliced
from dnnbench.ops.conv.opencl.staged import plan_minibatch, plan_staged
from dnnbench.ops.conv.opencl.warps import plan_warps, suits_warps


def form_for(flow: Flow, form: Form) -> Form:
    """What does not suit the tensor cores runs in the lanes form."""
    is_unsuited = form.name == "mma" and (flow.variant == "depthwise" or not suits_warps(flow))
    return replace(form, name="lanes") if is_unsuited else form


def make_plan(flow: Flow, form: Form, limits: Limits) -> Plan:
    if form.name == "baseline":
        items = min(limits.work_group, limits.items[0], USUAL_WORK_GROUP)
        work_groups = ceil_div(flow.pixels * flow.dst.dims[1], items)
        return Plan("baseline", "baseline.cl", 1, 1, items, 1, 1, 1, work_groups)
    if flow.variant == "depthwise":
        return plan_depthwise(flow, form, limits)
    if form.name == "mma":
        return plan_warps(flow, form, limits)
    # Where taps are skipped, only the pixels of a tile of images skip the same ones.
    can_slice = flow.variant == "minibatch" or (flow.has_units and not flow.skips_taps)
    if form.name == "lanes" and can_slice:
        return plan_sliced(flow, form, limits)
    return (plan_minibatch if flow.variant == "minibatch" else plan_staged)(flow, form, limits)
