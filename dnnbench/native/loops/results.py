"""How a memory-bound kernel gets its data, and what becomes of its results.

A kernel stores f32, or the type that it read. For any other type, and for post-ops, it fills
scratch memory, and a map does the rest. Padding is computed like any channel, and is cleared
only if an operation may make something else of zero, or an operand is broadcast over it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dnnbench.core.arrays import Array, blocked_view, spread
from dnnbench.core.layout import Layout
from dnnbench.core.postops import operand_names
from dnnbench.core.tensor import TensorSpec
from dnnbench.native import cpus
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.map import COMMON_TYPES, Chain, Op, add_map
from dnnbench.native.loops.streaming import outgrows_cache, typed_unit
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.native.reorders import readable, writable
from dnnbench.spec.memory_bound import MemoryBoundProblem

P = TypeVar("P", bound=MemoryBoundProblem)
Kernel = Callable[[str, Fields], Call]
"""Gives a kernel's call, from the type of its results and where they go."""


def in_order(program: Program, spec: TensorSpec, data: Layout) -> Place:
    """An input in the order of this layout, over which it may be broadcast."""
    layout = operand_layout(data, spec.dims)
    return replace(readable(program, spec, layout, layout.coincides_with), layout=layout)


@contextmanager
def written_as(
    program: Program, spec: TensorSpec, layout: Layout, clears_padding: bool = False
) -> Iterator[Place]:
    suits = layout.coincides_with
    with writable(program, spec, layout, suits, clears_padding=clears_padding) as place:
        yield replace(place, layout=layout)


def as_f32(program: Program, name: str, place: Place) -> Place:
    if place.dtype == "f32":
        return place
    copy = program.temporary(f"{name} as f32", place.layout, "f32")
    add_map(program, place, (), copy)
    program.notes.append(f"The time includes converting {name} to f32.")
    return copy


def of_one_type(program: Program, specs: Sequence[TensorSpec], layout: Layout) -> list[Place]:
    """A kernel's data, which are all f32 unless they have one of the common types."""
    places = [in_order(program, spec, layout) for spec in specs]
    if len(types := {spec.dtype for spec in specs}) == 1 and types <= {*COMMON_TYPES}:
        return places
    return [as_f32(program, spec.name, place) for spec, place in zip(specs, places, strict=True)]


def _with_constants(program: Program, kind: str, name: str, values: Array, data: Layout) -> Op:
    if values.size == 1:
        # Adding minus zero keeps the sign of a zero, which a division would show.
        scale, shift = (values.item(), -0.0) if kind == "mul" else (1, values.item())
        return Op("linear", alpha=scale, beta=shift)
    values = spread(values, data.dims)
    layout = operand_layout(data, values.shape)
    padded, memory = np.zeros(layout.padded_dims), np.zeros(layout.size, np.float32)
    padded[tuple(map(slice, layout.dims))] = values
    view = blocked_view(memory, layout)
    view[...] = padded.reshape(view.shape)
    return Op(kind, (Place(program.constant(name, memory), layout, "f32"),))


def quantizer_ops(program: Program, tensor: str, data: Layout) -> list[Op]:
    """The scale and zero point of a tensor, as they apply to dst on the way out, and to any other
    on the way in."""
    scale, zero = (program.inputs.get(f"{tensor}_{what}") for what in ("scale", "zero_point"))
    is_dst = tensor == "dst"
    scaling = [] if scale is None else [("mul", scale.astype(float) ** (-1 if is_dst else 1))]
    shifting = [] if zero is None else [("add", zero.astype(float) * (1 if is_dst else -1))]
    ops = [
        _with_constants(program, kind, f"the constants of {tensor}", values, data)
        for kind, values in (scaling + shifting if is_dst else shifting + scaling)
    ]
    if is_dst and [op.kind for op in ops] == ["linear", "linear"]:
        return [replace(ops[0], beta=ops[1].beta)]
    return ops


class MemoryBound(Implementation[P]):
    def knobs(self) -> Knobs:
        return {"streams": (0, 1), "tasks": (1, 2, 4, 8, 16, 32), "fetch_source": (0, 1)}

    def spec(self, end: int) -> TensorSpec:
        return self.problem.tensors[self.problem.ends[end]]

    @property
    def mostly_reads(self) -> bool:
        return False

    @property
    def streams(self) -> bool:
        """In place, each line is in cache already, and to bypass the cache would only evict it."""
        is_read = self.problem.in_place or self.spec(1).role == "state"
        return not is_read and outgrows_cache(self.problem.bytes, self.target, self.mostly_reads)

    def keeps_padding(self, layout: Layout, *own: Op) -> bool:
        """Whether the zeros in the inputs' padding come through these operations and the post-ops,
        which spares a step that clears the result's. An input that is broadcast there has none."""
        attributes = self.problem.attributes
        ops = (*own, *(Op(op.kind, (), op.alpha, op.beta) for op in attributes.post_ops))
        if attributes.scales or not all(op.keeps_zero for op in ops):
            return False
        padded = [dim for dim, size in enumerate(layout.dims) if size != layout.padded_dims[dim]]
        specs = self.problem.tensors.values()
        return all(spec.dims[dim] == layout.dims[dim] for spec in specs for dim in padded)

    def finishing(self, program: Program, result: Place, scales_result: bool = False) -> list[Op]:
        """The post-ops, and the scales before and after them."""
        specs, layout = self.problem.tensors, result.layout
        ops = quantizer_ops(program, "src", layout) if scales_result else []
        for index, op in enumerate(self.problem.attributes.post_ops):
            operands = [
                in_order(program, specs[n], layout) for n in operand_names(index) if n in specs
            ]
            operands += [replace(result, dtype=op.dtype or result.dtype)] * (op.name == "sum")
            ops.append(Op(op.kind, tuple(operands), op.alpha, op.beta))
        return ops + quantizer_ops(program, "dst", layout)

    def detail(self, form: str) -> str:
        return f"{self.spec(0).dtype}:{form}"


def typed_kernel(
    program: Program,
    file: str,
    name: str,
    ctype: str,
    source: str,
    fields: Fields,
    **macros: str | int,
) -> Kernel:
    """A kernel that is built for the type of its `source` and for that of its results."""

    def kernel(result: str, to: Fields) -> Call:
        unit = typed_unit(program, file, source, result, **macros)
        return program.call(unit, name, ctype, {**fields, "to": to})

    return kernel


def is_direct(
    source_type: str, ops: Sequence[Op], result: Place, must_stream: bool = False
) -> bool:
    """Whether a kernel stores its results itself. With `must_stream`, it cannot do so as needed."""
    return not (ops or must_stream) and result.dtype in ("f32", source_type)


def add_kernel(
    program: Program,
    kernel: Kernel,
    source_type: str,
    ops: Sequence[Op],
    result: Place,
    tasks: int | Array,
    streams: bool = False,
    is_aligned: bool = False,
) -> None:
    """A kernel's step, and the operations on its results. `tasks` is their number, or better the
    cuts between the results of each, which lets those stay in cache. A kernel itself can bypass
    the caches only with f32 vectors that `is_aligned` promises to be so."""
    count = tasks if isinstance(tasks, int) else len(tasks) - 1
    longest = math.inf if isinstance(tasks, int) else np.diff(tasks).max()
    must_stream = streams and not is_aligned and longest <= cpus.LONGEST_SCRATCH
    if is_direct(source_type, ops, result, must_stream):
        to = {"data": result.buffer, "streams": streams and is_aligned and result.dtype == "f32"}
        program.step([kernel(result.dtype, to)], count)
    elif isinstance(tasks, int) or longest > cpus.LONGEST_SCRATCH * 4:
        whole = program.temporary("the results as f32", result.layout, "f32")
        program.step([kernel("f32", {"data": whole.buffer})], count)
        add_map(program, whole, ops, result, streams)
    else:
        chain = Chain(program, result, tasks, streams)
        first = kernel("f32", chain.tensor(chain.scratch()))
        chain.add(chain.scratch(), ops)
        program.step([first, *chain.calls], count)
