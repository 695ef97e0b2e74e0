"""Chains of elementwise operations, as the passes of loops/map_api.h."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, outer_sum
from dnnbench.core.dtypes import BYTES, FLOATS, c_type
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.loops.axes import Axis, axes_of
from dnnbench.native.loops.streaming import streaming_unit, task_count
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.toolchain.tree import api_constant

_ELEMENTARY = (
    "elu", "exp", "gelu_erf", "gelu_tanh", "log", "logistic", "mish", "pow", "soft_relu", "swish",
    "tanh",
)  # fmt: skip
_ZERO_AT_ZERO = (
    "abs", "add", "elu", "gelu_erf", "gelu_tanh", "hardswish", "max", "min", "mish", "mul", "prelu",
    "relu", "square", "sub", "swish", "tanh",
)  # fmt: skip
# Any other type has a pass of its own, which only converts it.
COMMON_TYPES = (*FLOATS, *BYTES)
# Whole quads and whole lines of cache, in any type.
_GRANULE = 128


@dataclass(frozen=True)
class Op:
    """`kind` is a post_op_kind's name. Operands lie as `operand_layout` has them. The only operand
    of a derivative is the gradient that comes in."""

    kind: str
    operands: tuple[Place, ...] = ()
    alpha: float = 0.0
    beta: float = 0.0
    is_derivative: bool = False

    @property
    def group(self) -> str:
        if self.is_derivative or self.kind == "load":
            return "DERIVATIVES" if self.is_derivative else "LOADING"
        return "ELEMENTARY" if self.kind in _ELEMENTARY else "ARITHMETIC"

    @property
    def keeps_zero(self) -> bool:
        """Whether it is sure to give plus zero where the value and the operands are that."""
        constants = self.alpha, self.beta
        are_tame = np.isfinite(constants).all() and not np.signbit(constants).any()
        is_sum = self.kind == "sum" and not self.beta
        return (self.kind in _ZERO_AT_ZERO or is_sum) and bool(are_tame)


def aligned_cuts(elements: int, tasks: int) -> Array:
    granules = ceil_div(elements, _GRANULE)
    return (even_cuts(granules, min(tasks, granules)) * _GRANULE).clip(max=elements)


class Chain:
    """The passes that end in `result`, for tasks that take its elements between these cuts."""

    def __init__(self, program: Program, result: Place, cuts: Array, streams: bool = False) -> None:
        self._program, self._result, self._cuts, self._streams = program, result, cuts, streams
        self._scratch: dict[int, Place] = {}
        self.calls: list[Call] = []
        self.tasks = len(cuts) - 1

    def scratch(self, number: int = 0) -> Place:
        """Per thread, in f32. Number 0 holds the value between passes, and the others operands."""
        if number not in self._scratch:
            size = int(np.diff(self._cuts).max()) * WORD_BYTES
            memory = self._program.per_thread(f"scratch {number}", size)
            self._scratch[number] = Place(
                memory["base"], self._result.layout, "f32", memory["thread_stride"]
            )
        return self._scratch[number]

    def tensor(self, place: Place) -> dict[str, Any]:
        """As a task_tensor."""
        cuts = self._cuts if place.thread_stride else 0
        return {"data": place.buffer, "cuts": cuts, "is_narrow": place.dtype != "f32"}

    def _is_cycle(self, values: int, around: Axis) -> bool:
        """Values that do not divide a vector are written out first, which must be repaid."""
        lanes = self._program.isa.lanes
        is_reused = not around.operand_stride and around.size >= cpus.FEWEST_REUSES_OF_LONG_RUNS
        return lanes % values == 0 or (is_reused and values <= api_constant("MAP_LONGEST_CYCLE"))

    def _pattern(self, operand: Place) -> Fields:
        inner, *outer = axes_of(self._result.layout, operand.layout.dims)
        run, cycle = inner.size, int(not inner.operand_stride)
        if not cycle and outer and self._is_cycle(run, outer[0]):
            run, cycle = run * outer.pop(0).size, run
        outer = outer[:-1] if outer and not outer[-1].operand_stride else outer
        offsets = outer_sum([axis.offsets(axis.operand_stride) for axis in reversed(outer)])
        return {"offsets": offsets, "run": run, "period": len(offsets), "cycle": cycle}

    def _pass(self, op: Op, value: Place | None, to: Place) -> None:
        places = (*op.operands, to, value)
        (dtype,) = {each.dtype for each in places if each} - {"f32"} or {"f32"}
        fields = {
            "to": self.tensor(to) | {"streams": self._streams and to is self._result},
            "from": self.tensor(value or to),
            "operands": [self.tensor(each) for each in op.operands],
            "cuts": self._cuts,
            "kind": f"OP_{op.kind.upper()}",
            "alpha": op.alpha,
            "beta": op.beta,
            **self._pattern(op.operands[0] if op.operands else to),
        }
        program, size = self._program, to.layout.size * WORD_BYTES
        unit = streaming_unit(program, "loops/map.c", size, group=op.group, data=c_type(dtype))
        self.calls.append(program.call(unit, "map_pass", "map_args", fields))

    def _loaded(self, place: Place, number: int) -> Place:
        self._pass(Op("load", (place,)), None, self.scratch(number))
        return self.scratch(number)

    def _apply(self, op: Op, value: Place, to: Place) -> Place:
        """One pass has one narrow type and one way of broadcasting. Whatever differs is loaded into
        scratch first. Returns where the result is: in `to`, unless its type differs too."""
        types = (each.dtype for each in (value, *op.operands, to))
        usable = ("f32", next((t for t in types if t in COMMON_TYPES and t != "f32"), "f32"))
        if value.dtype not in usable or value.layout.dims != to.layout.dims:
            value = self._loaded(value, 0)
        is_mixed = len({(p.layout.dims, p.dtype in usable) for p in op.operands}) > 1
        operands = tuple(
            self._loaded(each, number)
            if each.dtype not in usable or (is_mixed and each.layout.dims != to.layout.dims)
            else each
            for number, each in enumerate(op.operands, start=1)
        )
        to = to if to.dtype in usable else self.scratch()
        self._pass(replace(op, operands=operands), value, to)
        return to

    def add(self, value: Place, ops: Sequence[Op], to: Place | None = None) -> None:
        """Takes `value` through the operations, into the result unless `to` is given."""
        to = to or self._result
        for number, op in enumerate(ops, start=1):
            is_between = number < len(ops) and to is self._result
            value = self._apply(op, value, self.scratch() if is_between else to)
        if value is not to:
            if "f32" not in (value.dtype, to.dtype) and value.dtype != to.dtype:
                value = self._loaded(value, 0)
            self._pass(Op("load", (value,)), None, to)


def add_step(
    program: Program, result: Place, build: Callable[[Chain], None], streams: bool = False
) -> None:
    """A map in a step of its own. One of several passes has short tasks, which keep its scratch in
    cache."""
    elements = result.layout.size
    wanted = task_count(elements, program.target)

    def chain_of(tasks: int) -> Chain:
        chain = Chain(program, result, aligned_cuts(elements, tasks), streams)
        build(chain)
        return chain

    chain = chain_of(max(wanted, ceil_div(elements, cpus.SCRATCH_ELEMENTS)))
    if len(chain.calls) == 1:
        chain = chain_of(wanted)
    program.step(chain.calls, chain.tasks, grain=chain.tasks // wanted or 1)


def add_map(
    program: Program, value: Place, ops: Sequence[Op], result: Place, streams: bool = False
) -> None:
    add_step(program, result, lambda chain: chain.add(value, ops), streams)
