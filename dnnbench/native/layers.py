"""What the layers with weights share: conv, deconv and ip."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from dnnbench.core.arrays import numpy_type
from dnnbench.core.dtypes import MINIFLOATS
from dnnbench.native.narrow import as_f32, wide_float, widened
from dnnbench.native.program import Place, Prepared, Program
from dnnbench.spec.layer import LayerProblem

Layer = TypeVar("Layer", bound=LayerProblem)


def with_minifloats_widened(
    problem: Layer, program: Program, prepare: Callable[[Layer, Program], Prepared]
) -> Prepared:
    """Prepares the problem in wider types, between the steps that convert its tensors."""
    specs, stand_ins, inputs = problem.tensors, dict[str, Place](), dict(program.inputs)
    if not any(spec.dtype in MINIFLOATS for spec in specs.values()):
        return prepare(problem, program)
    types, tags, bias = list(problem.types), list(problem.tags), problem.bias_option
    with ExitStack() as outputs:
        for slot, base in enumerate(("src", "wei", "dst")):
            spec = specs.get(base) or specs[f"diff_{base}"]
            if spec.dtype not in MINIFLOATS:
                continue
            if not spec.is_written and spec.name not in problem.activations:
                types[slot] = wide_float(program)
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
        layer: Any = problem
        with program.view(stand_ins, inputs) as inner:
            prepared = prepare(
                replace(layer, types=tuple(types), tags=tuple(tags), bias_option=bias), inner
            )
    narrow: Any = prepared.problem
    return prepared._replace(
        problem=replace(
            narrow, types=problem.types, tags=problem.tags, bias_option=problem.bias_option
        )
    )
