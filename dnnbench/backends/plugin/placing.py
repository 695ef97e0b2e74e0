"""Puts the tensors where a plug-in wants them. Another layout costs it a timed reorder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dnnbench.core.dtypes import NARROW
from dnnbench.core.errors import InputError, KernelError, Unsupported
from dnnbench.core.layout import Layout
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import clear_padding, reorder
from dnnbench.spec.problem import Problem


def _in_fixed_layout(program: Program, spec: TensorSpec) -> Place:
    if spec.dtype != "bin":
        return program.place(replace(spec, tag="abx", strides=()))
    dims = spec.dump_dims or spec.dims
    if not spec.is_written:
        program.inputs[spec.name] = program.inputs[spec.name].reshape(dims)
    return program.place(replace(spec, dims=dims, tag="axb"))


def _wanted_layout(spec: TensorSpec, tag: str) -> Layout:
    if tag == ANY:
        return spec.laid_out("abx") if spec.layout().blocks else spec.layout()
    try:
        return Layout.from_tag(spec.dims, parse_tag(tag))
    except InputError as error:
        raise KernelError(f"the plan's layout: {error}") from None


@contextmanager
def placed(program: Program, problem: Problem, tag: str) -> Iterator[dict[str, Place]]:
    """The plug-in's step is added inside."""
    places, results = {}, {}
    for name, spec in problem.tensors.items():
        if not (spec.is_data or name in problem.activations) or spec.dtype == "bin":
            places[name] = _in_fixed_layout(program, spec)
            continue
        layout = _wanted_layout(spec, tag if spec.is_data else "abx")
        given = places[name] = program.place(spec, layout)
        if not layout.coincides_with(given.layout):
            if spec.dtype in NARROW:
                raise Unsupported(f"{name} in {spec.dtype} reaches a plug-in only as {layout.tag}")
            places[name] = Place(program.memory.copy(spec, layout).address, layout, spec.dtype)
            if spec.is_read:
                reorder(program, name, given, places[name])
        if spec.is_written:
            results[name] = given
    yield places
    for name, given in results.items():
        if places[name] is not given:
            reorder(program, name, places[name], given)
            clear_padding(program, given)
