"""PReLU programs."""

from typing import Any

import numpy as np

from dnnbench.core.arrays import outer_sum, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.implementation import Implementation, Knobs, NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.reorder import Matrix, plan_copy, span_starts
from dnnbench.native.loops.streaming import KNOBS, streaming_unit
from dnnbench.native.program import Place, Prepared, Program
from dnnbench.native.reorders import readable, reorder_call, writable
from dnnbench.ops.prelu.native.plan import BroadcastPlan, plan_broadcast
from dnnbench.ops.prelu.spec import PreluProblem
from dnnbench.toolchain.tree import Unit

_FLOAT_BYTES = 4


def _written_out(program: Program, plan: BroadcastPlan, slopes: Place) -> int:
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


def _merge(program: Program, unit: Unit, plan: BroadcastPlan, sums: int, result: Place) -> None:
    assert plan.copies is not None
    places = outer_sum([np.arange(len(plan.tables["units"])) * plan.slope_stride, plan.places])
    starts = span_starts(program.isa.lanes, places)
    lanes = np.diff(starts, append=len(places))
    at_once = ceil_div(cpus.SUMS_PER_TASK, len(plan.copies))
    fields = {
        "sums": sums,
        "diff_slopes": result.address,
        "pieces": table(sums=places[starts], result=starts, lanes=lanes),
        "copies": plan.copies,
        "piece_count": len(starts),
        "pieces_per_task": at_once,
        "copy_count": len(plan.copies),
    }
    call = program.call(unit, "prelu_merge", "prelu_merge_args", fields)
    program.step([call], ceil_div(len(starts), at_once))


class Prelu(Implementation[PreluProblem]):
    name = "prelu"

    def knobs(self) -> Knobs:
        return KNOBS

    def prepare(self, program: Program) -> Prepared:
        problem, specs = self.problem, self.problem.tensors
        types = dict(zip(("data", "slopes"), map(c_type, problem.types), strict=True))
        unit = streaming_unit(program, "prelu/prelu.c", specs["src"].bytes, **types)
        src = program.place(specs["src"])
        out = program.place(specs["dst" if problem.is_forward else "diff_src"])
        layout = operand_layout(src.layout, problem.shape[1])
        items = (item_bytes(problem.types[0]), item_bytes(problem.types[1]))
        plan = plan_broadcast(
            src.layout, problem.shape[1], items, problem.is_forward, program.target
        )
        slopes = readable(program, specs["wei"], layout, layout.coincides_with)
        fields: dict[str, Any] = {
            "src": src.address,
            "out": out.address,
            "slopes": _written_out(program, plan, slopes),
            "period": plan.period,
            "slope_stride": plan.slope_stride,
            "streams": plan.streams,
            **plan.tables,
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
        return Prepared(problem, f"{src.dtype}:{form}")


DRIVER = NativeDriver(Prelu)
