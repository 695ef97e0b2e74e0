"""The order in which a tile walks over taps and input channels."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, ranges, table
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus


@dataclass(frozen=True)
class Reduction:
    """Step s multiplies word words[s] of tap taps[s]. The other fields are those of conv_args.

    With `values`, a step's word instead holds those weights, counted by tap and then by channel.
    There -1 is a zero.
    """

    taps: Array
    words: Array
    runs: Array
    run_starts: Array
    k_block_steps: Array
    values: Array | None = None

    @property
    def k_blocks(self) -> int:
        return len(self.k_block_steps) - 1


def dense_reduction(
    uses: Array, tap_offsets: Array, width: int, channels: int, kr: int
) -> Reduction:
    """For channels that do not fill steps. A run is the taps in use of one row of the filter, whose
    values follow each other. Each such run has weights of its own, with zeros at its end."""
    by_row = uses.reshape(len(uses), -1, width)
    classes, rows = np.nonzero(by_row.sum(axis=2))
    used = by_row[classes, rows]
    wanted = np.column_stack([rows * width + used.argmax(axis=1), used.sum(axis=1) * channels])
    distinct, which = np.unique(wanted, axis=0, return_inverse=True)
    first_taps, lengths = distinct.T
    steps = -(-lengths // kr)
    within = ranges(np.zeros_like(steps), steps * kr)
    values = np.repeat(first_taps * channels, steps * kr) + within
    values[within >= np.repeat(lengths, steps * kr)] = -1
    runs = table(offset=tap_offsets[first_taps], first_step=np.cumsum(steps) - steps, steps=steps)
    runs = runs[which.ravel()]
    taps = np.repeat(first_taps, steps)
    run_starts = np.searchsorted(classes, np.arange(len(uses) + 1))
    return Reduction(taps, np.zeros_like(taps), runs, run_starts, np.array([0, len(taps)]), values)


def plan_reduction(
    uses: Array, tap_offsets: Array, word_offsets: Array, kc: int, a_bytes: int
) -> Reduction:
    """Cuts the channels into pieces that are adjacent in memory, and takes all taps of one piece
    before the next, so that neighbouring taps find the source in the first-level cache.

    Offsets are bytes. `kc` is about the most steps that a block of k should have.
    """
    tap_count, word_count = len(tap_offsets), len(word_offsets)
    index = np.arange(word_count)
    breaks = np.diff(word_offsets, prepend=word_offsets[0]) != a_bytes
    within = index - np.maximum.accumulate(index * breaks)
    adjacent = int(within.max()) + 1
    per_line = ceil_div(cpus.CACHE_LINE, a_bytes)
    pieces = ceil_div(adjacent, max(kc // tap_count, per_line))
    longest = min(adjacent, round_up(ceil_div(adjacent, pieces), per_line))
    piece_starts = np.flatnonzero(within % longest == 0)

    # An entry is one tap of one piece.
    entry_taps = np.tile(np.arange(tap_count), len(piece_starts))
    entry_words = np.repeat(piece_starts, tap_count)
    lengths = np.repeat(np.diff(piece_starts, append=word_count), tap_count)
    first_steps = np.cumsum(lengths) - lengths
    sources = word_offsets[entry_words] + tap_offsets[entry_taps]
    steps = word_count * tap_count
    granule = tap_count if longest * tap_count <= 1.5 * kc else 1
    granules = len(lengths) // granule
    k_blocks = max(1, min(granules, round(steps / kc)))
    block_entries = even_cuts(granules, k_blocks) * granule
    entry_blocks = np.repeat(np.arange(k_blocks), np.diff(block_entries))

    # Entries merge into one run where both their source and their weights are adjacent.
    classes, entries = np.nonzero(uses[:, entry_taps])
    slots = classes * k_blocks + entry_blocks[entries]
    continues = np.zeros(len(entries), bool)
    continues[1:] = (
        (np.diff(slots) == 0)
        & (np.diff(entries) == 1)
        & (np.diff(sources[entries]) == lengths[entries[:-1]] * a_bytes)
    )
    firsts = np.flatnonzero(~continues)
    starts = entries[firsts]
    run_lengths = np.diff(
        np.append(0, np.cumsum(lengths[entries]))[np.append(firsts, len(entries))]
    )
    return Reduction(
        taps=np.repeat(entry_taps, lengths),
        words=np.repeat(entry_words - first_steps, lengths) + np.arange(steps),
        runs=table(offset=sources[starts], first_step=first_steps[starts], steps=run_lengths),
        run_starts=np.searchsorted(slots[firsts], np.arange(len(uses) * k_blocks + 1)),
        k_block_steps=np.append(first_steps, steps)[block_entries],
    )
