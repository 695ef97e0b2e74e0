"""Plans for sliced.cl. A layer with few pixels has too few tiles for a GPU, so there work-items
share a tile in slices."""

import itertools
import math
from collections.abc import Iterator

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.values import ceil_div
from dnnbench.ops.conv.opencl.flow import UNIT_WORDS, Flow
from dnnbench.ops.conv.opencl.plan import SCHEDULERS, WARP, Plan, fitting, plan_in_slices

# Without a dot product each byte takes a register, and the largest tile would spill.
_LARGEST_TILE, _OTHER_TILES = (8, 2), ((4, 2), (8, 1), (4, 1), (2, 2), (2, 1))
_PANELS, _COUNTS, _TAP_SLICES = (1, 2, 4), (1, 2, 4, 8, 16), (1, 3, 9)

_REGISTERS_PER_SUM, _OTHER_REGISTERS = 2, 36

# Fitted to timings on an H200. A scheduler's cycles for a dot product and a load; for a warp, a
# pixel's place under a tap, a vector of results, and one whose slices meet.
_DOT, _LOAD, _START, _ADDRESS, _FINISH, _MEETING = 2, 0.48, 29, 11, 6.3, 5.1
# A warp's waits: for a step's loads, at its two ends, and for each vector of results.
_STEP_WAIT, _END_WAIT, _RESULT_WAIT = 350, 180, 88


def _sliced_plans(flow: Flow, form: Form) -> Iterator[Plan]:
    variant, units = flow.variant, ceil_div(flow.inputs, 4 * UNIT_WORDS)
    by_images, images = variant == "minibatch", flow.dst.dims[0]
    for (pixels, vectors), panels, tiles, channel_slices, tap_slices in itertools.product(
        _OTHER_TILES if form.dot == "plain" else (_LARGEST_TILE, *_OTHER_TILES),
        _PANELS,
        _COUNTS,
        [count for count in _COUNTS if count <= units],
        [count for count in _TAP_SLICES if count <= flow.problem.shape.taps],
    ):
        yield plan_in_slices(
            flow, form, "sliced.cl", pixels=pixels, vectors=vectors, panels=panels, tiles=tiles,
            slices=channel_slices * tap_slices, words=units * UNIT_WORDS,
            constants={
                "BY_IMAGES": by_images, "CHANNEL_SLICES": channel_slices, "TAP_SLICES": tap_slices,
                "INTERLEAVED": math.gcd(tiles, images // pixels) if by_images else tiles,
            },
        )  # fmt: skip


def _cycles(plan: Plan, flow: Flow, form: Form, limits: Limits) -> float:
    """On a GPU: the work of the busiest scheduler, and the waits of each round of work-groups."""
    work_groups = ceil_div(plan.work_groups, limits.compute_units)
    warps = ceil_div(work_groups * ceil_div(plan.work_items, WARP), SCHEDULERS)
    taps = ceil_div(flow.problem.shape.taps, plan.constants["TAP_SLICES"])
    steps = taps * ceil_div(plan.words // UNIT_WORDS, plan.constants["CHANNEL_SLICES"])
    vectors, loads = plan.pixels * plan.vectors, plan.pixels + UNIT_WORDS * plan.vectors
    step = vectors * form.width * UNIT_WORDS * _DOT + loads * _LOAD
    finish = _FINISH + _MEETING * (plan.slices > 1)
    around = _START + taps * plan.pixels * _ADDRESS + vectors * finish
    wait = steps * _STEP_WAIT + _END_WAIT + vectors * _RESULT_WAIT
    registers = vectors * form.width * _REGISTERS_PER_SUM + _OTHER_REGISTERS
    return warps * (steps * step + around) + wait * plan.rounds(registers, limits)


def plan_sliced(flow: Flow, form: Form, limits: Limits) -> Plan:
    """Of equally fast plans, that with the largest work-groups, whose tiles share cached lines."""
    plans = fitting(_sliced_plans(flow, form), form, limits)
    return min(plans, key=lambda plan: (_cycles(plan, flow, form, limits), -plan.work_items))
