"""Timed steps between the 8-bit and 4-bit types and those that kernels compute in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from dnnbench.core.arrays import numpy_type
from dnnbench.core.dtypes import MINIFLOATS, c_type
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import microkernels
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.program import Place, Program
from dnnbench.spec.layer import LayerProblem

Layer = TypeVar("Layer", bound=LayerProblem)


def _convert(program: Program, narrow: Place, wide: Place, widens: bool) -> None:
    fields = {
        "narrow": narrow.address, "wide": wide.address, "elements": narrow.layout.size,
        "wide_type": c_type(wide.dtype), "widens": widens,
    }  # fmt: skip
    unit = program.unit("reorder/narrow.c", narrow=c_type(narrow.dtype))
    program.launch(
        unit,
        "reorder_narrow",
        "narrow_args",
        fields,
        ceil_div(narrow.layout.size, program.tree.ffi.integer_const("NARROW_TASK_ELEMENTS")),
    )


def _wide_float(program: Program) -> str:
    """The type in which fp8 and fp4 are multiplied."""
    return microkernels.find(program.isa, "bf16").a_type


def widened(program: Program, name: str, given: Place) -> Place:
    """A copy in the same layout, of a type that holds every value."""
    dtype = _wide_float(program) if given.dtype in MINIFLOATS else "s8"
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


class LayerDriver(NativeDriver[Layer]):
    """For conv, deconv and ip, which compute fp8 and fp4 in wider types."""

    def prepare_wide(self, problem: Layer, program: Program) -> str:
        """Prepares a problem that has no such tensor."""
        return super().prepare(problem, program)

    def prepare(self, problem: Layer, program: Program) -> str:
        specs, stand_ins, inputs = problem.tensors, dict[str, Place](), dict(program.inputs)
        if not any(spec.dtype in MINIFLOATS for spec in specs.values()):
            return self.prepare_wide(problem, program)
        types, tags, bias = list(problem.types), list(problem.tags), problem.bias_option
        with ExitStack() as outputs:
            for slot, base in enumerate(problem.slots):
                spec = specs.get(base) or specs[f"diff_{base}"]
                if spec.dtype not in MINIFLOATS:
                    continue
                if not spec.is_written and spec.name not in problem.activations:
                    types[slot] = _wide_float(program)
                    inputs[spec.name] = inputs[spec.name].astype(numpy_type(types[slot]))
                    continue
                tags[slot] = "axb" if spec.is_any else spec.tag
                given = program.place(spec, "axb")
                if not spec.is_written:
                    stand_ins[spec.name] = widened(program, spec.name, given)
                else:
                    stand_ins[spec.name] = outputs.enter_context(as_f32(program, spec, given))
                types[slot] = stand_ins[spec.name].dtype
            if (gradient := specs.get("diff_bias")) and gradient.dtype in MINIFLOATS:
                summed = as_f32(program, gradient, program.place(gradient))
                stand_ins["diff_bias"], bias = outputs.enter_context(summed), "f32"
            wide = problem.but(types=tuple(types), tags=tuple(tags), bias_option=bias)
            return self.prepare_wide(wide, program.view(stand_ins, inputs))
