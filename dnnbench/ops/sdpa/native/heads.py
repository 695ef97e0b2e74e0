"""What the implementations share: where each head and row lies, and which keys a row sees."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import Implementation
from dnnbench.native.program import Fields, Place, Program
from dnnbench.native.reorders import readable, writable
from dnnbench.ops.sdpa.positions import seen_ranges
from dnnbench.ops.sdpa.spec import SdpaProblem

FLOAT_BYTES = 4
# The dimension of k and of v that counts the keys, and the tag with a line for each.
KEY_DIM, KEY_LINES = {"k": 3, "v": 2}, {"k": "abdc", "v": "abx"}


def is_adjacent(layout: Layout, dim: int = 3) -> bool:
    return not layout.blocks and (layout.strides[dim] == 1 or layout.dims[dim] == 1)


def byte_strides(place: Place) -> list[int]:
    """0 along a dimension that is broadcast."""
    pairs = zip(place.layout.strides, place.layout.dims, strict=True)
    return [stride * item_bytes(place.dtype) * (size > 1) for stride, size in pairs]


class Attention(Implementation[SdpaProblem]):
    @property
    def head_count(self) -> int:
        """Of k and v, in all sequences."""
        return self.problem.sizes.batch * self.problem.sizes.kv_heads

    @property
    def row_count(self) -> int:
        """Of one such head."""
        return self.problem.sizes.queries * self.problem.sizes.group

    @property
    def threads(self) -> int:
        work = self.problem.ops // (2 * self.target.isa.lanes)
        return max(1, min(self.target.threads, work // cpus.LEAST_WORK_PER_THREAD))

    @property
    def types(self) -> dict[str, str]:
        mask = self.problem.mask_type if "mask" in self.problem.tensors else "f32"
        pairs = zip(("q", "k", "v", "dst", "mask"), (*self.problem.types, mask), strict=True)
        return {name: c_type(dtype) for name, dtype in pairs}

    def detail(self, form: str) -> str:
        return f"{'_'.join(dict.fromkeys(self.problem.types[:3]))}:{form}"

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        """Of each row."""
        first, end = seen_ranges(self.problem)
        return first.repeat(self.problem.sizes.group), end.repeat(self.problem.sizes.group)

    def inputs(self, program: Program) -> dict[str, Place]:
        def has_lines(layout: Layout) -> bool:
            return is_adjacent(layout, 2) or is_adjacent(layout, 3)

        specs = self.problem.tensors
        places = {n: readable(program, specs[n], tag, has_lines) for n, tag in KEY_LINES.items()}
        rest = (name for name in ("q", "mask", "diff_dst") if name in specs)
        return places | {name: readable(program, specs[name], "abx", is_adjacent) for name in rest}

    @contextmanager
    def output(self, program: Program, name: str) -> Iterator[Place]:
        with writable(program, self.problem.tensors[name], "abx", is_adjacent) as place:
            yield place

    def head_offsets(self, place: Place, is_shared: bool) -> Array:
        """For each head of k and v, as a column."""
        sizes, (by_batch, by_head, *_) = self.problem.sizes, byte_strides(place)
        batch, head = np.divmod(np.arange(self.head_count), sizes.kv_heads)
        by_head *= 1 if is_shared else sizes.group
        return np.reshape(batch * by_batch + head * by_head, (-1, 1))

    def tasks(self, places: dict[str, Place], **columns: Array | int) -> Array:
        """The columns hold the tasks of one head, or have a row for each head."""
        names = (name for name in ("q", "k", "v", "dst", "mask") if name in places)
        offsets = {name: self.head_offsets(places[name], name in KEY_DIM) for name in names}
        unused = dict[str, Array | int](mask=0, first_row=0, sums=0)
        return table(**unused | offsets | columns)

    def _matrix(self, name: str, place: Place) -> Fields:
        keys, elements = KEY_DIM[name], sum(KEY_DIM.values()) - KEY_DIM[name]
        has_key_lines = is_adjacent(place.layout, elements)
        return {
            "data": place.address,
            "line_bytes": byte_strides(place)[keys if has_key_lines else elements],
            "size": place.layout.dims[elements],
            "has_key_lines": has_key_lines,
        }

    def fields(self, places: dict[str, Place], unit_rows: int) -> Fields:
        """Of sdpa_args, for a kernel that takes the rows in blocks of this size."""
        problem, spare = self.problem, (0, round_up(self.row_count, unit_rows) - self.row_count)
        query, head = np.divmod(np.arange(self.row_count), problem.sizes.group)
        firsts, ends = (np.pad(each, spare).astype(np.int32) for each in self.ranges)
        fields = {"firsts": firsts, "ends": ends, "scale": problem.scale, "cap": problem.softcap}
        for name in places.keys() & {"q", "dst", "mask"}:
            _, by_head, by_query, _ = byte_strides(places[name])
            rows = np.pad(head * by_head + query * by_query, spare, "edge")
            fields |= {name: places[name].address, f"{name}_rows": rows}
        return fields | {name: self._matrix(name, places[name]) for name in KEY_DIM}
