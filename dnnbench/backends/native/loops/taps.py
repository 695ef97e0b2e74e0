"""Plans for the windows of loops/window_api.h."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
_WORD_BYTES, _ROWS_AT_ONCE = 4, 4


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
        columns = (each[order] for each in (self.sources, self.results, self.weights, self.numbers))
        return Taps(*columns, self.source_count, self.result_count, self.span)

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


_ONE_TAP = Taps(*np.zeros((2, 1), int), np.ones(1), np.zeros(1, int), 1, 1)


def pixel_channels(layout: Layout) -> int:
    """The elements of a pixel that lie side by side, or 0 if the layout has no planes of pixels."""
    sizes = [(layout.strides[dim], layout.dims[dim]) for dim in range(2, len(layout.dims))]
    channels = layout.strides[-1]
    for (outer, _), (stride, size) in zip(sizes, sizes[1:], strict=False):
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
        if (highest - first < 2 * lanes).all():
            break
    vectors = (
        np.broadcast_to(first, sources.shape), np.where(sources < 0, -1, sources - first),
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
    channels, lanes = pixel_channels(src.layout), program.isa.lanes
    picks = 2 * channels <= lanes and kind != "route"
    *outer, columns = axes if len(axes) > 1 or picks else (*axes, _ONE_TAP)
    rows = _ONE_TAP
    for axis in outer:
        rows = rows.crossed(axis)
    is_copy = kind == "sum" and all((a.counts == 1).all() and (a.weights == 1).all() for a in axes)
    item, source_type = item_bytes(src.dtype), src.dtype
    is_plain = (
        not ops and result.dtype == src.dtype and not picks and channels * item % _WORD_BYTES == 0
    )
    words = 1
    if is_plain and (is_copy or (kind == "max" and src.dtype in BYTES)):
        kind, words = "copy" if is_copy else f"max_{src.dtype}", _WORD_BYTES // item
        channels, source_type, result = channels // words, "f32", replace(result, dtype="f32")

    from_row, to_row = columns.source_count * channels, columns.result_count * channels
    row_taps, column_taps = (len(each.results) / each.result_count for each in (rows, columns))
    per_pixel = ceil_div(channels, lanes) * columns.result_count
    separate = (
        ceil_div(from_row, lanes) * (row_taps + cpus.WINDOW_PASS_COST) + per_pixel * column_taps
    )
    # A pixel of less than a quad spends more on its loops than on its loads.
    together = max(per_pixel, columns.result_count * 2) * row_taps * column_taps
    work_row = round_up(from_row, lanes) + 2 * lanes
    all_rows = result.layout.size // words // to_row
    is_short = not is_direct(source_type, ops, result)
    cuts = window_cuts(program, all_rows, to_row, src.layout.size + result.layout.size, is_short)
    fields = {
        "from": src.address,
        "chosen": chosen.address if chosen else 0,
        "work": program.per_thread("the joined rows", 2 * _ROWS_AT_ONCE * work_row * _WORD_BYTES),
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
        "work_row": work_row,
        "lowest": lowest,
        "is_direct": together <= separate,
        **(_pick_tables(program, columns, channels) if picks else {}),
    }

    def kernel(dtype: str, to: Fields) -> Call:
        unit = units.window(
            program.isa, kind, source_type, dtype, picks, chosen.dtype if chosen else "u8"
        )
        return program.call(unit, "window_rows", "window_args", fields | {"to": to})

    is_aligned = to_row % lanes == 0 and fields.get("vector_step", channels) % lanes == 0
    add_kernel(program, kernel, source_type, ops, result, cuts * to_row, streams, is_aligned)
    return "pixels" if picks else "channels"
