"""A reorder, as a move of bits between layouts and a map between types."""

from dataclasses import replace

from dnnbench.core.dtypes import FLOATS, TYPES
from dnnbench.core.layout import Layout
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.map import COMMON_TYPES, add_map
from dnnbench.native.loops.results import MemoryBound, as_f32, quantizer_ops, written_as
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import add_move, clear_padding
from dnnbench.ops.reorder.spec import ReorderProblem


def _has_nibbles(place: Place) -> bool:
    return TYPES[place.dtype].bits == 4


class Reorder(MemoryBound[ReorderProblem]):
    name = "reorder"

    def _moved(self, program: Program, src: Place, layout: Layout) -> Place:
        if src.layout.coincides_with(layout):
            return replace(src, layout=layout)
        if _has_nibbles(src):
            flat = replace(src, layout=Layout.from_tag((src.layout.size,), "a"))
            src = replace(as_f32(program, "src", flat), layout=src.layout)
        copy = program.temporary("src in the layout of dst", layout, src.dtype)
        add_move(program, src, copy)
        return copy

    def _convert(self, program: Program, src: Place, result: Place) -> None:
        layout = result.layout
        ops = [*quantizer_ops(program, "src", layout), *self.finishing(program, result)]
        is_narrower = TYPES[result.dtype].bits < TYPES[src.dtype].bits and not _has_nibbles(result)
        is_uniform = src.layout.is_dense and not any(op.operands for op in ops)
        if is_narrower and is_uniform and not src.layout.coincides_with(layout):
            narrow = program.temporary("dst in the layout of src", src.layout, result.dtype)
            add_map(program, src, ops, narrow)
            add_move(program, narrow, result)
            return
        value = self._moved(program, src, layout)
        if _has_nibbles(result) and layout.padded_dims != layout.dims:
            # Half a byte cannot be cleared, so the padding is cleared before it is narrowed.
            wide = program.temporary("dst as f32", layout, "f32")
            add_map(program, value, ops, wide)
            clear_padding(program, wide)
            value, ops = wide, []
        add_map(program, value, ops, result, self.streams)

    def prepare(self, program: Program) -> str:
        specs = self.problem.tensors
        src, dst = program.place(specs["src"]), program.place(specs["dst"])
        is_plain = len(specs) == 2 and not specs["dst"].is_read and not _has_nibbles(dst)
        moves = not (dst.layout.is_dense and src.layout.coincides_with(dst.layout))
        if is_plain and moves and (src.dtype == dst.dtype or {src.dtype, dst.dtype} <= {*FLOATS}):
            add_move(program, src, dst, clears_padding=True)
        elif is_plain and src.dtype == dst.dtype == "s32":
            bits = (replace(each, layout=dst.layout, dtype="f32") for each in (src, dst))
            add_map(program, next(bits), (), next(bits), self.streams)
        elif _has_nibbles(dst):
            self._convert(program, src, dst)
        else:
            layout = operand_layout(dst.layout, dst.layout.dims)
            keeps_padding = is_plain and not moves and {src.dtype, dst.dtype} <= {*COMMON_TYPES}
            with written_as(program, specs["dst"], layout, keeps_padding) as result:
                self._convert(program, src, result)
        return self.detail(dst.dtype)


DRIVER = NativeDriver(Reorder)
