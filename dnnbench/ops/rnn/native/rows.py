"""The rows that the cells work on, and the moves between them and a problem's tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, outer_sum, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.program import Fields, Program


class Lines(NamedTuple):
    """Rows of adjacent values, at these offsets in bytes."""

    address: int
    offsets: Array
    dtype: str

    def from_column(self, column: int) -> "Lines":
        return self._replace(address=self.address + column * item_bytes(self.dtype))


def lines_of(program: Program, spec: TensorSpec, *leading: int) -> Lines:
    """Of a tensor, or of its part at these first indices."""
    place = program.place(spec)
    offsets = [dim_offsets(place.layout, dim) for dim in range(len(spec.dims) - 1)]
    offsets[: len(leading)] = (each[n : n + 1] for each, n in zip(offsets, leading, strict=False))
    return Lines(place.address, outer_sum(offsets) * item_bytes(spec.dtype), spec.dtype)


@dataclass(frozen=True)
class Rows:
    """An rnn_rows, with `count` rows in each slot."""

    address: int
    dtype: str
    count: int
    row_stride: int
    slot_stride: int

    @staticmethod
    def made(
        program: Program, name: str, slots: int, count: int, width: int, dtype: str = "f32"
    ) -> "Rows":
        """They start as zeros, and are an odd number of lines apart, to use all cache sets."""
        stride = round_up(width * item_bytes(dtype), cpus.CACHE_LINE)
        stride += cpus.CACHE_LINE * (count > 1 and stride % (2 * cpus.CACHE_LINE) == 0)
        address = program.scratch(name, slots * count * stride, zeroed=True)
        return Rows(address, dtype, count, stride, count * stride * (slots > 1))

    @property
    def fields(self) -> Fields:
        return {
            "data": self.address,
            "row_stride": self.row_stride,
            "slot_stride": self.slot_stride,
        }

    def from_slot(self, slot: int) -> "Rows":
        return replace(self, address=self.address + slot * self.slot_stride)

    def lines(self, first: int, slots: int = 1) -> Lines:
        offsets = np.arange(slots * self.count) * self.row_stride
        return Lines(self.from_slot(first).address, offsets, self.dtype)


class Moves:
    """Collects those of one step."""

    def __init__(self, program: Program) -> None:
        self._program, self._moves, self._tasks = program, list[Fields](), list[Array]()

    def add(self, sources: Sequence[Lines], to: Lines, columns: int, **numbers: float) -> None:
        """The sum of up to two sources. `numbers` are further fields of an rnn_move."""
        fields: dict[str, Any] = {"scale": 1.0, "lowest": -math.inf, "highest": math.inf, **numbers}
        for name, each in (*zip(("first", "second"), sources, strict=False), ("to", to)):
            fields |= {
                name: each.address,
                f"{name}_rows": each.offsets,
                f"{name}_type": c_type(each.dtype),
            }
        rows = len(to.offsets)
        cuts = even_cuts(rows, min(rows, ceil_div(rows * columns, cpus.LEAST_TASK)))
        self._tasks.append(table(move=len(self._moves), first_row=cuts[:-1], end_row=cuts[1:]))
        self._moves.append(fields | {"columns": columns})

    def launch(self) -> None:
        tasks = np.concatenate(self._tasks)
        fields = {"moves": self._moves, "tasks": tasks}
        elements = sum(len(each["to_rows"]) * each["columns"] for each in self._moves)
        if elements < cpus.LEAST_TASK:
            # One task, so that they alone wake no other thread.
            unit = self._program.unit("rnn/moves.c")
            parts = ({**fields, "tasks": tasks[n : n + 1]} for n in range(len(tasks)))
            self._program.step(
                [self._program.call(unit, "rnn_moves", "rnn_move_args", e) for e in parts], 1
            )
        else:
            self._program.launch("rnn/moves.c", "rnn_moves", "rnn_move_args", fields, len(tasks))
