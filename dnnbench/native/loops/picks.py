"""The tables with which a window fills its vectors from several pixels; see loops/window_api.h."""

import math

import numpy as np

from dnnbench.core.arrays import ranges
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.loops.taps import Taps, identity
from dnnbench.native.program import Fields, Program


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


def pick_fields(program: Program, rows: Taps, columns: Taps, channels: int, item: int) -> Fields:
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
