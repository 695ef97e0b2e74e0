"""Batch normalization programs."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native.implementation import Implementation, Knobs, NativeDriver
from dnnbench.native.loops.streaming import KNOBS, quad_of, streaming_unit
from dnnbench.native.program import Fields, Place, Prepared, Program
from dnnbench.native.reorders import readable, writable
from dnnbench.ops.bnorm.native.plan import ReducePlan, groups_of, plan_reduce
from dnnbench.ops.bnorm.spec import BnormProblem

Places = Mapping[str, Place]
_FLOAT_BYTES = 4
_PER_CHANNEL = ("mean", "variance", "scale", "shift", "diff_scale", "diff_shift")


def _plan(problem: BnormProblem, layout: Layout, program: Program) -> ReducePlan:
    full = [spec for spec in problem.tensors.values() if len(spec.dims) > 1]
    tensors = (1 if problem.is_forward else 2, sum(spec.shares is None for spec in full))
    item = item_bytes(problem.dtype)
    plan = plan_reduce(layout, item, tensors, problem.needs_sums, program.target)
    # In place, each line is in cache already, and to bypass the cache would only evict it.
    return replace(plan, streams=False) if problem.in_place else plan


def _mask_stride(plan: ReducePlan, program: Program) -> int:
    return round_up(plan.groups.run_length, quad_of(program.target)) // 8


def _add_steps(program: Program, problem: BnormProblem, places: Places, mask: int) -> None:
    plan = _plan(problem, places["src"].layout, program)
    constant, specs = program.tree.ffi.integer_const, problem.tensors
    addresses = {name: place.address for name, place in places.items() if name in specs}
    row_bytes = plan.group_count * plan.groups.period * _FLOAT_BYTES
    work_bytes = constant("BNORM_WORK_ROWS") * plan.width * _FLOAT_BYTES
    fields = {
        **{name: addresses.get(name, 0) for name in ("src", *_PER_CHANNEL)},
        **vars(plan.groups),
        "in": addresses[problem.ends[0]],
        "out": addresses[problem.ends[1]],
        "extra": addresses.get("src_add" if problem.is_forward else "diff_src_add", 0),
        "mask": mask,
        "mask_stride": _mask_stride(plan, program),
        "sums": program.scratch("the sums", 2 * plan.parts * row_bytes),
        "factors": program.scratch("the factors", constant("BNORM_FACTORS") * row_bytes),
        "work": program.per_thread("the repeated factors", work_bytes),
        "channels": problem.shape.dims[1],
        "width": plan.width,
        "parts": plan.parts,
        "epsilon": problem.shape.epsilon,
        "slope": problem.relu_slope or 0,
        "uses_given_statistics": "G" in problem.flags,
        "needs_sums": problem.needs_sums,
        "has_relu": problem.relu_slope is not None,
        "streams": plan.streams,
    }
    kinds: Fields = {"data": c_type(problem.dtype), "backward": not problem.is_forward}
    unit = streaming_unit(program, "bnorm/bnorm.c", specs["src"].bytes, **kinds)
    for stage, tasks in plan.steps:
        call = program.call(unit, f"bnorm_{stage}", "bnorm_args", {**fields, "tasks": tasks})
        program.step([call], len(tasks))


def _make_mask(program: Program, problem: BnormProblem, places: Places, mask: int) -> None:
    """Runs the forward kernel once, outside the timed region."""
    forward = problem.forward_pass
    layout = places["src"].layout
    unused = program.temporary("the forward pass's dst", layout, problem.dtype)
    with program.run_at_once():
        _add_steps(program, forward, {**places, "dst": unused}, mask)


class Bnorm(Implementation[BnormProblem]):
    name = "bnorm"

    def knobs(self) -> Knobs:
        return KNOBS

    def prepare(self, program: Program) -> Prepared:
        problem, specs = self.problem, self.problem.tensors
        layout = specs["src"].layout()
        if groups_of(layout) is None:
            layout = Layout.from_tag(layout.dims, "axb")
        plan, places = _plan(problem, layout, program), {}
        mask_bytes = plan.group_count * plan.groups.runs * _mask_stride(plan, program)
        # Going backward, the mask is an input, and so must last.
        mask = program.scratch("the mask", mask_bytes, zeroed=True) if problem.has_mask else 0
        with ExitStack() as outputs:
            for name, spec in specs.items():
                if name in _PER_CHANNEL:
                    places[name] = program.place(spec)
                elif not spec.is_written:
                    places[name] = readable(program, spec, layout, layout.coincides_with)
                else:
                    writing = writable(program, spec, layout, layout.coincides_with)
                    places[name] = outputs.enter_context(writing)
            if problem.has_mask and not problem.is_forward:
                _make_mask(program, problem, places, mask)
            _add_steps(program, problem, places, mask)
        program.plans.append(
            f"groups of channels: {plan.group_count}, parts of each: {plan.parts}, "
            f"{'streaming' if plan.streams else 'plain'} stores"
        )
        period, channels = plan.groups.period, layout.dims[1]
        form = "abx" if period == 1 else "axb" if period == channels else f"aBx{period}b"
        return Prepared(problem, f"{problem.dtype}:{form}")


DRIVER = NativeDriver(Bnorm)
