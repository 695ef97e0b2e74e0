"""Plans for the windows of loops/window_api.h."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from dnnbench.backends.native import cpus, units
from dnnbench.backends.native.loops.map import Op
from dnnbench.backends.native.loops.results import add_kernel, is_direct
from dnnbench.backends.native.loops.streaming import task_count
from dnnbench.backends.native.program import Call, Fields, Place, Program
from dnnbench.core.arrays import Array, even_cuts, ranges
from dnnbench.core.dtypes import BYTES, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up

_TAP = np.dtype([("offset", np.int64), ("weight", np.float32), ("number", np.int32)])
_WORD_BYTES, _GROUPS = 4, 4


@dataclass(frozen=True)
class Taps:
    """Along an axis, results[i] takes sources[i], with that weight, as its tap numbers[i]. They are
    in the order of their results. `span` is the number of different numbers."""

    results: Array
    sources: Array
    weights: Array
    numbers: Array
    result_count: int
    source_count: int
    span: int = 1

    def transposed(self) -> "Taps":
        order = np.argsort(self.sources, kind="stable")
        return Taps(
            self.sources[order], self.results[order], self.weights[order], self.numbers[order],
            self.source_count, self.result_count, self.span,
        )  # fmt: skip

    @property
    def counts(self) -> Array:
        return np.bincount(self.results, minlength=self.result_count)

    def crossed(self, inner: "Taps") -> "Taps":
        """Of both axes as one."""
        i, j = np.indices((len(self.results), len(inner.results))).reshape(2, -1)
        order = np.argsort(
            results := self.results[i] * inner.result_count + inner.results[j], kind="stable"
        )
        i, j = i[order], j[order]
        return Taps(
            results[order], self.sources[i] * inner.source_count + inner.sources[j],
            self.weights[i] * inner.weights[j], self.numbers[i] * inner.span + inner.numbers[j],
            self.result_count * inner.result_count, self.source_count * inner.source_count,
            self.span * inner.span,
        )  # fmt: skip


def _identity(count: int) -> Taps:
    each = np.arange(count)
    return Taps(each, each, np.ones(count), 0 * each, count, count)


def pixel_channels(layout: Layout) -> int:
    """The elements of a pixel that lie side by side, or 0 if the layout has no planes of pixels."""
    sizes = [(layout.strides[dim], layout.dims[dim]) for dim in range(2, len(layout.dims))]
    channels = layout.strides[-1]
    for (outer, _), (stride, size) in pairwise(sizes):
        channels *= outer == stride * size
    return channels * all(dim < 2 for dim, _ in layout.blocks)


def windowed_tag(spec: TensorSpec) -> str:
    return spec.tag if pixel_channels(spec.layout()) else "axb"


def _axis_fields(program: Program, name: str, taps: Taps, stride: int, numbers: Array) -> Fields:
    packed = np.zeros(len(taps.results), _TAP)
    packed["offset"], packed["weight"], packed["number"] = (
        taps.sources * stride,
        taps.weights,
        numbers,
    )
    bounds = np.append(0, np.cumsum(taps.counts))
    return {"bounds": bounds, "taps": program.constant(name, packed), "count": taps.result_count}


def _alike(rows: Taps) -> Array:
    """How many rows, from each one on, have the taps of the one before, but a row further on."""
    count, counts = rows.result_count, rows.counts
    taps = np.full((count, int(counts.max(initial=0)), 3), np.inf)
    own = np.stack([rows.sources - rows.results, rows.weights, rows.numbers], 1)
    taps[rows.results, ranges(np.zeros_like(counts), counts)] = own
    ends = np.append(np.flatnonzero((taps[1:] != taps[:-1]).any((1, 2))) + 1, count)
    return np.asarray(
        ends[np.searchsorted(ends, np.arange(count), side="right")] - np.arange(count)
    )


def _pick_tables(program: Program, columns: Taps, channels: int) -> Fields:
    """A vector has as many results as can find each of their taps within two vectors."""
    lanes, counts = program.isa.lanes, columns.counts
    picks, length = int(counts.max(initial=0)), columns.result_count * channels
    # By pick and element of the row: its source, weight and number.
    by_pixel = np.full((3, picks, columns.result_count), -1.0)
    places = ranges(np.zeros_like(counts), counts)
    by_pixel[:, places, columns.results] = (
        columns.sources * channels,
        columns.weights,
        columns.numbers + 1,
    )
    found = by_pixel.repeat(channels, axis=-1)
    found[0] += np.arange(length) % channels * (found[0] >= 0)
    for step in range(lanes, 0, -1):
        tables = np.full((3, picks, ceil_div(length, step), lanes), -1.0)
        tables[:, :, np.arange(length) // step, np.arange(length) % step] = found
        sources = tables[0].astype(np.int32)
        highest = sources.max(-1, keepdims=True, initial=0)
        first = np.where(sources < 0, highest, sources).min(-1, keepdims=True)
        is_beyond = sources >= first + lanes
        second = np.where(is_beyond, sources, highest).min(-1, keepdims=True)
        if (highest - second < lanes).all():
            break
    vectors = (
        np.where(np.arange(lanes) == 0, first, second).astype(np.int32),
        np.where(is_beyond, sources - second + lanes, np.where(sources < 0, -1, sources - first)),
        tables[1].astype(np.float32).view(np.int32), tables[2].clip(0).astype(np.int32),
    )  # fmt: skip
    packed = np.stack(vectors).transpose(2, 1, 0, 3)
    return {"tables": program.constant("the picks", packed), "vector_step": step, "picks": picks}


def window_cuts(program: Program, count: int, each: int, work: int, is_short: bool) -> Array:
    """Of `count` rows or planes with so many results each. `work` counts elements in all."""
    wanted = max(
        task_count(work, program.target), ceil_div(count * each, cpus.BAND_ELEMENTS) * is_short
    )
    return even_cuts(count, min(count, wanted))


def _picking(program: Program, rows: Taps, columns: Taps, channels: int) -> Fields:
    """A group has as many rows as fill their vectors best, while they are few enough for L1."""
    lanes, length = program.isa.lanes, columns.result_count * channels
    longest = max(length, columns.source_count * channels)
    most = min(lanes, max(1, cpus.WINDOW_GROUP_ELEMENTS // longest))
    group = min(range(1, most + 1), key=lambda count: ceil_div(count * length, lanes) / count)
    tables = _pick_tables(program, _identity(group).crossed(columns), channels)
    return {"group_rows": group, "alike": _alike(rows), **tables}


def _is_direct(program: Program, rows: Taps, columns: Taps, channels: int) -> bool:
    """Whether one pass over all taps loads less than two. A joined row beyond L1 costs more."""
    lanes, from_row = program.isa.lanes, columns.source_count * channels
    row_taps, column_taps = (len(each.results) / each.result_count for each in (rows, columns))
    vectors = ceil_div(channels, lanes) * columns.result_count
    is_far = from_row * _WORD_BYTES > program.target.caches.l1 // 3
    first = ceil_div(from_row, lanes) * (row_taps + cpus.WINDOW_PASS_COSTS[is_far])
    # A pixel of less than a quad spends more on its loops than on its loads.
    together = max(vectors, 2 * columns.result_count * (channels != lanes)) * row_taps * column_taps
    return together <= first + vectors * column_taps * (1 + is_far * (column_taps > 2))


def _on_words(kind: str, axes: Sequence[Taps], dtype: str) -> str | None:
    """The kind that needs no conversion of the elements, if there is one."""
    if kind == "max" and dtype in BYTES:
        return f"max_{dtype}"
    is_copy = kind == "sum" and all((a.counts == 1).all() and (a.weights == 1).all() for a in axes)
    return "copy" if is_copy else None


def add_window(
    program: Program,
    kind: str,
    axes: Sequence[Taps],
    src: Place,
    ops: Sequence[Op],
    result: Place,
    streams: bool = False,
    lowest: float = 0,
    chosen: Place | None = None,
) -> str:
    """`kind` is sum, max, argmax or route. Returns what the lanes of its vectors hold."""
    channels, lanes, dtype = pixel_channels(src.layout), program.isa.lanes, src.dtype
    is_sparse = channels < cpus.LEAST_FILLED_PIXEL * round_up(channels, lanes)
    picks = (
        is_sparse
        and kind != "route"
        and axes[-1].result_count * channels <= max(cpus.LONGEST_BAND, axes[-1].result_count)
    )
    *outer, columns = axes if len(axes) > 1 or picks else (*axes, _identity(1))
    rows = reduce(Taps.crossed, outer, _identity(1))
    all_rows = result.layout.size // (columns.result_count * channels)
    words, rest = divmod(channels * item_bytes(dtype), _WORD_BYTES)
    is_plain = not (ops or picks or rest) and result.dtype == dtype
    if is_plain and (plain := _on_words(kind, axes, dtype)):
        kind, channels, dtype, result = plain, words, "f32", replace(result, dtype="f32")
    from_row, to_row = columns.source_count * channels, columns.result_count * channels
    picking = _picking(program, rows, columns, channels) if picks else {}
    is_aligned = to_row % lanes == 0 and picking.get("vector_step", channels) % lanes == 0
    streams = streams and (is_aligned or result.layout.size == all_rows * to_row)
    is_short = not is_direct(dtype, ops, result, streams and not is_aligned)
    cuts = window_cuts(program, all_rows, to_row, src.layout.size + result.layout.size, is_short)
    planes, threads = all_rows // rows.result_count, program.target.threads
    is_direct_pass = _is_direct(program, rows, columns, channels)
    joins_planes = channels == lanes and not is_short and planes >= _GROUPS * threads
    joins_planes &= (is_direct_pass or kind not in ("sum", "max")) and (
        planes % (_GROUPS * threads) == 0 or planes >= 4 * _GROUPS * threads
    )
    if joins_planes:
        fours = ceil_div(planes, _GROUPS)
        cuts = (
            np.minimum(even_cuts(fours, min(fours, len(cuts) - 1)) * _GROUPS, planes)
            * rows.result_count
        )
    work = round_up(from_row * (_GROUPS * picking["group_rows"] if picks else 1), lanes) + 2 * lanes
    far = program.target.threads * program.target.caches.l2 // _WORD_BYTES
    fields = {
        "from": src.address,
        "chosen": chosen.address if chosen else 0,
        "work": program.per_thread("the joined rows", 2 * work * _WORD_BYTES),
        "rows": _axis_fields(
            program, "the rows' taps", rows, from_row, rows.numbers * columns.span
        ),
        "columns": _axis_fields(
            program, "the columns' taps", columns, channels, columns.numbers + 1
        ),
        "cuts": cuts,
        "channels": channels,
        "from_row": from_row,
        "from_plane": from_row * rows.source_count,
        "work_size": work,
        "lowest": lowest,
        "is_direct": is_direct_pass,
        "joins_planes": joins_planes,
        # Results that outnumber their sources are written faster than the CPU fetches their lines.
        "fetches_results": not (streams or is_short)
        and result.layout.size > max(2 * src.layout.size, far),
        **picking,
    }

    def kernel(to_type: str, to: Fields) -> Call:
        unit = units.window(
            program.isa, kind, dtype, to_type, picks, chosen.dtype if chosen else "u8"
        )
        return program.call(unit, "window_rows", "window_args", fields | {"to": to})

    add_kernel(program, kernel, dtype, ops, result, cuts * to_row, streams, is_aligned)
    return "pixels" if picks else "channels"
