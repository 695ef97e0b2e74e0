"""Plans for the windows of loops/window_api.h.

Where a pixel has too few channels for a vector, as in abx, tables of lanes pick each tap from
several pixels at once. A gradient gathers, except that of a maximum in abx or over
large windows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, ranges
from dnnbench.core.dtypes import BYTES, c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.loops.map import Op
from dnnbench.native.loops.results import Kernel, add_kernel, is_direct, typed_kernel
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.loops.taps import Taps, identity
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Place, Program

_TAP = np.dtype([("offset", np.int64), ("weight", np.float32), ("number", np.int32)])
_GROUPS = 4
_LOOP_VECTORS, _AVX512_BYTES = 8, 64
_AVX512_ACCUMULATORS = 24  # A pixel that fits them is read in order, which memory is faster for.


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


def _pick_fields(program: Program, rows: Taps, columns: Taps, channels: int, item: int) -> Fields:
    """A group has as many rows as fill their vectors best, while they are few enough for L1."""
    lanes, length = program.isa.lanes, columns.result_count * channels
    longest = max(length, columns.source_count * channels)
    most = min(lanes, max(1, cpus.WINDOW_GROUP_ELEMENTS // longest))
    group = min(range(1, most + 1), key=lambda count: ceil_div(count * length, lanes) / count)
    tables = _pick_tables(program, identity(group).crossed(columns), channels)
    new_bytes = (
        group * columns.source_count * channels * item * rows.source_count / rows.result_count
    )
    all_picks = max(1, tables["picks"] * ceil_div(group * length, tables["vector_step"]))
    return {
        "lines_per_pick": math.ceil(new_bytes / cpus.CACHE_LINE / all_picks),
        "group_rows": group,
        "alike": rows.runs,
        **tables,
    }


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
    packed["offset"] = taps.sources * stride
    packed["weight"], packed["number"] = taps.weights, numbers
    bounds = np.append(0, np.cumsum(taps.counts))
    return {"bounds": bounds, "taps": program.constant(name, packed), "count": taps.result_count}


def window_cuts(program: Program, count: int, each: int, work: int, is_short: bool) -> Array:
    """Of `count` rows or planes with `each` results apiece. `work` counts elements in all."""
    wanted = max(
        task_count(work, program.target), ceil_div(count * each, cpus.SCRATCH_ELEMENTS) * is_short
    )
    return even_cuts(count, min(count, wanted))


def _on_words(kind: str, axes: Sequence[Taps], dtype: str) -> str | None:
    """The kind that needs no conversion of the elements, if there is one."""
    if kind == "max" and dtype in BYTES:
        return f"max_{dtype}"
    is_copy = kind == "sum" and all((a.counts == 1).all() and (a.weights == 1).all() for a in axes)
    return "copy" if is_copy else None


def streaming_pays(target: Target, group: int, is_aligned: bool, is_enlarging: bool) -> bool:
    """Where a vector is only part of a line, it may not. Picks and stacked rows write groups of
    `group` results by turns, whose unfinished lines can evict each other. Unaligned results go
    through scratch, and to copy that costs more than it saves if they are most of the traffic."""
    if target.isa.vector_bytes >= cpus.CACHE_LINE:
        return True
    is_aliased = group > 0 and group * WORD_BYTES % cpus.STREAM_ALIASING_STRIDE == 0
    return bool(target.chosen("streams", not (is_aliased if is_aligned else is_enlarging)))


def _is_tiny(rows: Taps, columns: Taps, channels: int) -> bool:
    """Whether a plane should count as one row, since its own are too short to repay a pass each."""
    plane = rows.source_count * columns.source_count * channels
    picks = int(rows.counts.max(initial=0) * columns.counts.max(initial=0))
    fits = rows.result_count * columns.result_count * channels * picks <= cpus.MOST_PICKS_OF_A_PLANE
    return plane <= cpus.TINY_PLANE and picks <= cpus.MOST_CROSSED_PICKS and fits


def _has_long_run(columns: Taps, channels: int, target: Target) -> bool:
    """Whether it fills enough vectors to repay the pixels at its ends, which take one each."""
    run = int(columns.runs.max())
    vectors, lone = run * channels / target.isa.lanes, columns.result_count - run
    return vectors >= cpus.FEWEST_VECTORS_OF_A_RUN + lone


@dataclass(frozen=True)
class _Image:
    """Planes of rows of pixels. The outer axes are one, and so is a lone one, whose pixels then
    count as rows. With `picks`, a vector takes several pixels."""

    planes: int
    rows: Taps
    columns: Taps
    channels: int
    picks: bool
    target: Target

    @staticmethod
    def of(axes: Sequence[Taps], layout: Layout, may_pick: bool, target: Target) -> "_Image":
        channels = pixel_channels(layout)
        least = cpus.LEAST_FILLED_PIXEL[target.isa.vector_bytes >= _AVX512_BYTES]
        is_sparse = channels < least * round_up(channels, target.isa.lanes)
        has_small_tables = channels == 1 or axes[-1].result_count * channels <= cpus.LONGEST_SCRATCH
        has_runs = len(axes) > 1 and _has_long_run(axes[-1], channels, target)
        picks = may_pick and is_sparse and has_small_tables and not has_runs
        *outer, columns = axes if len(axes) > 1 or picks else (*axes, identity(1))
        planes = layout.size // (channels * math.prod(layout.dims[2:]))
        rows = reduce(Taps.crossed, outer, identity(1))
        if picks and _is_tiny(rows, columns, channels):
            return _Image(1, identity(planes), rows.crossed(columns), channels, picks, target)
        return _Image(planes, rows, columns, channels, picks, target)

    @property
    def from_row(self) -> int:
        return self.columns.source_count * self.channels

    @property
    def to_row(self) -> int:
        return self.columns.result_count * self.channels

    @property
    def takes_runs(self) -> bool:
        is_narrow = self.channels <= cpus.MOST_VECTORS_FOR_RUNS * self.target.isa.lanes
        return is_narrow and not self.picks and self.columns.runs.max() >= cpus.SHORTEST_PIXEL_RUN

    def tile(self, kind: str) -> tuple[int, int]:
        """The pixels that share each tap, and the vectors of each, or 0 for a loop over those."""
        isa = self.target.isa
        vectors = ceil_div(self.channels, isa.lanes)
        registers = 1 + (kind == "argmax")
        if isa.vector_bytes >= _AVX512_BYTES:
            shared, most = _LOOP_VECTORS, _AVX512_ACCUMULATORS // registers
        else:
            shared = most = _LOOP_VECTORS // registers
        if self.picks or self.takes_runs or vectors > most:
            return 1, 0
        return min(_GROUPS, max(1, shared // vectors)), vectors

    def _has_periods(self, pixels: int) -> bool:
        return pixels > 1 and bool((self.columns.periodic_runs(pixels) > 1).any())

    def stacks_rows(self, kind: str) -> bool:
        """Where pixels have no periods to share their taps with, rows share them instead."""
        pixels, _ = self.tile(kind)
        fits = pixels * self.from_row * WORD_BYTES <= self.target.caches.l1
        return pixels > 1 and fits and not self._has_periods(pixels)

    @property
    def _has_planes_to_join(self) -> bool:
        """If a pixel is one vector, and groups of planes are enough to keep the threads even."""
        each = _GROUPS * self.target.threads
        is_enough = self.planes % each == 0 or self.planes >= 4 * each
        return is_enough and self.channels == self.target.isa.lanes and not self.takes_runs

    def takes_one_pass(self, kind: str) -> bool:
        """Whether that loads less than two. A joined row beyond L1 costs more."""
        lanes, pixels = self.target.isa.lanes, self.columns.result_count
        down, across = (len(each.results) / each.result_count for each in (self.rows, self.columns))
        if kind == "argmax":
            is_shared = across * pixels > 2 * self.columns.source_count
            return not is_shared or down * across <= cpus.MOST_ARGMAX_TAPS_AT_ONCE
        vectors = ceil_div(self.channels, lanes) * pixels
        is_far = self.from_row * WORD_BYTES > self.target.caches.l1 // 3
        first = ceil_div(self.from_row, lanes) * (down + cpus.WINDOW_PASS_COSTS[is_far])
        # A pixel that shares its taps with none spends about a load on the loop over each, and
        # part of a vector costs as much again.
        is_lone = self.stacks_rows(kind) and not self._has_planes_to_join
        is_partial = self.channels < lanes and not self.takes_runs
        together = (vectors + pixels * (is_lone or is_partial)) * down * across
        # The next pixel finds none of its taps in L1.
        together *= 1 + (down * across * self.channels * WORD_BYTES > self.target.caches.l1)
        return together <= first + vectors * across * (1 + is_far * (across > 2))

    def cuts_between_planes(self, kind: str, tasks: int) -> Array | None:
        has_one_pass = self.takes_one_pass(kind) or kind not in ("sum", "max", "argmax")
        if not (self._has_planes_to_join and has_one_pass):
            return None
        groups = ceil_div(self.planes, _GROUPS)
        planes = (even_cuts(groups, min(groups, tasks)) * _GROUPS).clip(max=self.planes)
        return np.asarray(planes * self.rows.result_count)

    def fields(self, program: Program, kind: str, dtype: str) -> Fields:
        rows, columns, lanes = self.rows, self.columns, program.isa.lanes
        pixels, _ = self.tile(kind)
        joined = pixels if self.stacks_rows(kind) else 1
        picking: Fields = {}
        if self.picks:
            picking = _pick_fields(program, rows, columns, self.channels, item_bytes(dtype))
            joined = _GROUPS * picking["group_rows"]
        work = round_up(self.from_row * joined, lanes) + 2 * lanes
        down, across = rows.numbers * columns.span, columns.numbers + 1
        runs = columns.periodic_runs(pixels) if self._has_periods(pixels) else 0
        return {
            "rows": _axis_fields(program, "the rows' taps", rows, self.from_row, down),
            "columns": _axis_fields(program, "the columns' taps", columns, self.channels, across),
            "channels": self.channels,
            "from_row": self.from_row,
            "from_plane": self.from_row * rows.source_count,
            "work": program.per_thread("the joined rows", 2 * work * WORD_BYTES),
            "work_size": work,
            "is_direct": self.takes_one_pass(kind),
            "runs": columns.runs if self.takes_runs else runs,
            "stacks_rows": self.stacks_rows(kind),
            "period": columns.period,
            "advance": columns.advance * self.channels,
            **picking,
        }


def _window_kernel(
    program: Program, kind: str, source: str, chosen: Place | None, fields: Fields, **forms: int
) -> Kernel:
    """`chosen` has the taps of the maxima."""
    fields = {**fields, "chosen": chosen.address if chosen else 0}
    flags = dict.fromkeys(("picks", "whole", "fetches", "vectors"), 0) | {"pixels": 1} | forms
    named = {"window": f"WINDOW_{kind.upper()}", "chosen": c_type(chosen.dtype if chosen else "u8")}
    return typed_kernel(
        program, "loops/window", "window_rows", "window_args", source, fields, **named, **flags
    )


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
    target, dtype, sizes = program.target, src.dtype, (src.layout.size, result.layout.size)
    words, rest = divmod(pixel_channels(src.layout) * item_bytes(dtype), WORD_BYTES)
    plain = None if ops or rest or result.dtype != dtype else _on_words(kind, axes, dtype)
    copies_pixels = plain == "copy" and words >= cpus.FEWEST_COPIED_WORDS
    image = _Image.of(axes, src.layout, kind != "route" and not copies_pixels, target)
    if plain and not image.picks:
        # A map could not stream these, since its tensors would have another size.
        streams &= words == image.channels or words % target.isa.lanes == 0
        image, result = replace(image, channels=words), replace(result, dtype="f32")
        kind, dtype = plain, "f32"
    fields, lanes = image.fields(program, kind, dtype), target.isa.lanes
    is_aligned = image.to_row % lanes == fields.get("vector_step", image.channels) % lanes == 0
    fetches_source, is_enlarging = streams and sizes[0] >= sizes[1], sizes[1] > 2 * sizes[0]
    group_rows = fields.get("group_rows", fields["stacks_rows"] and not fields["is_direct"])
    streams &= streaming_pays(target, group_rows * image.to_row, is_aligned, is_enlarging)
    uses_scratch = not is_direct(dtype, ops, result, streams and not is_aligned)
    cuts = window_cuts(
        program, image.planes * image.rows.result_count, image.to_row, sum(sizes), uses_scratch
    )
    by_planes = None if uses_scratch else image.cuts_between_planes(kind, len(cuts) - 1)
    cuts = cuts if by_planes is None else by_planes
    # Results that outnumber their sources are written faster than the CPU fetches their lines.
    room = target.caches.l1 if cpus.FETCHES_RESULTS_FROM_L2[target.family] else target.caches.l2
    outruns_fetches = is_enlarging and sizes[1] > target.threads * room // WORD_BYTES
    own = {
        "from": src.address,
        "cuts": cuts,
        "lowest": lowest,
        "joins_planes": by_planes is not None,
        "fetches_results": outruns_fetches and not (streams or uses_scratch),
    }
    pixels, vectors = image.tile(kind)
    kernel = _window_kernel(
        program, kind, dtype, chosen, {**fields, **own}, picks=image.picks,
        whole=image.channels % lanes == 0, fetches=fetches_source, pixels=pixels, vectors=vectors,
    )  # fmt: skip
    add_kernel(program, kernel, dtype, ops, result, cuts * image.to_row, streams, is_aligned)
    return "pixels" if image.picks else "channels"
