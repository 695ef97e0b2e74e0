"""Timed steps between the 8-bit and 4-bit types and those that kernels compute in."""

from collections.abc import Iterator
from contextlib import contextmanager

from dnnbench.core.dtypes import MINIFLOATS, c_type
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import microkernels
from dnnbench.native.program import Place, Program


def _convert(program: Program, narrow: Place, wide: Place, widens: bool) -> None:
    fields = {
        "narrow": narrow.address, "wide": wide.address, "elements": narrow.layout.size,
        "wide_type": c_type(wide.dtype), "widens": widens,
    }  # fmt: skip
    unit = program.unit("reorder/narrow.c", narrow=c_type(narrow.dtype))
    call = program.call(unit, "reorder_narrow", "narrow_args", fields)
    program.step(
        [call], ceil_div(narrow.layout.size, program.tree.ffi.integer_const("NARROW_TASK_ELEMENTS"))
    )


def wide_float(program: Program) -> str:
    """The type in which fp8 and fp4 are multiplied."""
    return microkernels.find(program.isa, "bf16").a_type


def widened(program: Program, name: str, given: Place) -> Place:
    """A copy in the same layout, of a type that holds every value."""
    dtype = wide_float(program) if given.dtype in MINIFLOATS else "s8"
    copy = program.temporary(f"the wide copy of {name}", given.layout, dtype)
    _convert(program, given, copy, widens=True)
    program.notes.append(f"The time includes widening {name} to {dtype}.")
    return copy


@contextmanager
def as_f32(program: Program, spec: TensorSpec, given: Place) -> Iterator[Place]:
    """Where the steps that are added inside should write an output of fp8 or fp4."""
    copy = program.temporary(f"the wide copy of {spec.name}", given.layout, "f32")
    if spec.role == "state":
        _convert(program, given, copy, widens=True)
    yield copy
    _convert(program, given, copy, widens=False)
    program.notes.append(f"The time includes narrowing {spec.name} from f32.")
