"""PReLU programs."""

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.backends.native import units
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import empty_run, readable, reorder_call, writable
from dnnbench.core.arrays import outer_sum, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.values import ceil_div
from dnnbench.primitives.prelu.plan import PreluPlan, plan_prelu, slope_layout
from dnnbench.primitives.prelu.problem import PreluProblem
from dnnbench.primitives.reorder import Matrix, plan_copy, span_starts
from dnnbench.toolchain.tree import Unit

_FLOAT_BYTES = 4
_SUMS_PER_TASK = 2048


def _written_out(program: Program, plan: PreluPlan, slopes: Place) -> int:
    """The slopes, repeated to a period that fills the vectors."""
    if plan.pattern is None:
        return slopes.address
    unit = np.arange(len(plan.tables["units"]))
    source = Matrix(unit * plan.unit_slopes, plan.pattern, slopes.dtype)
    result = Matrix(unit * plan.period, np.arange(plan.period), slopes.dtype)
    address = program.scratch(
        "the repeated slopes", len(unit) * plan.period * item_bytes(slopes.dtype)
    )
    copy = plan_copy(source, result)
    program.step([reorder_call(program, copy, slopes.buffer, {"base": address})], copy.tasks)
    return address


def _merge(program: Program, unit: Unit, plan: PreluPlan, sums: int, result: Place) -> None:
    assert plan.copies is not None
    places = outer_sum([np.arange(len(plan.tables["units"])) * plan.slope_stride, plan.places])
    starts = span_starts(program.isa.lanes, places)
    at_once = ceil_div(_SUMS_PER_TASK, len(plan.copies))
    fields = {
        "sums": sums,
        "diff_slopes": result.address,
        "pieces": program.table(table(places[starts], starts, np.diff(starts, append=len(places)))),
        "copies": program.table(plan.copies),
        "piece_count": len(starts),
        "pieces_per_task": at_once,
        "copy_count": len(plan.copies),
    }
    call = program.call(unit, "prelu_merge", "prelu_merge_args", fields)
    program.step([call], ceil_div(len(starts), at_once))


def prepare(problem: PreluProblem, program: Program) -> Run:
    specs, unit = problem.tensors, units.prelu(program.isa, *problem.types)
    if specs["src"].elements == 0:
        return empty_run(program, problem)
    program.tree.load(unit, units.reorder(program.isa))
    src, out = (
        program.place(specs["src"]),
        program.place(specs["dst" if problem.is_forward else "diff_src"]),
    )
    layout = slope_layout(src.layout, problem.dims[1])
    items = (item_bytes(problem.types[0]), item_bytes(problem.types[1]))
    plan = plan_prelu(src.layout, problem.dims[1], items, problem.is_forward, program.target)
    slopes = readable(program, specs["wei"], layout, layout.coincides_with)
    fields = {
        "src": src.address,
        "out": out.address,
        "slopes": _written_out(program, plan, slopes),
        "period": plan.period,
        "slope_stride": plan.slope_stride,
        "streams": plan.streams,
        **program.tables(plan.tables),
    }
    tasks = len(plan.tables["tasks"])
    if problem.is_forward:
        program.step([program.call(unit, "prelu_forward", "prelu_args", fields)], tasks)
    else:
        fields["diff_dst"] = program.place(specs["diff_dst"]).address
        with writable(program, specs["diff_wei"], layout, layout.coincides_with) as result:
            if plan.copies is None:
                fields["diff_slopes"] = result.address
            else:
                fields["sums"] = program.scratch("the sums", plan.sum_count * _FLOAT_BYTES)
            program.step([program.call(unit, "prelu_backward", "prelu_args", fields)], tasks)
            if plan.copies is not None:
                _merge(program, unit, plan, fields["sums"], result)
    stores = "streaming" if plan.streams else "plain"
    program.plans.append(f"slopes repeat every {plan.period or 1} values, {stores} stores")
    form = "one" if plan.period == 0 else "full" if layout.size == src.layout.size else "cycle"
    return program.run(
        problem, "prelu" if problem.is_forward else "prelu_bwd", f"{src.dtype}:{form}"
    )
