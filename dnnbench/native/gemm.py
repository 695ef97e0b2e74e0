"""What the loops around the microkernel share, in convolution and in matmul: panels of output
channels, and A and B in the form that the microkernel reads."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, numpy_type, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Caches, Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program

MOST_VECTORS = 4


@dataclass(frozen=True)
class Tile:
    """`rows` pixels by `vectors` vectors of `lanes` channels."""

    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def __str__(self) -> str:
        return f"{self.rows}x{self.width}"


def full_tile(kernel: Microkernel, channels: int) -> Tile:
    """Of full height, and no wider than the fewest panels need."""
    vectors = ceil_div(channels, kernel.lanes)
    panels = ceil_div(vectors, kernel.full_vectors)
    return Tile(kernel.heights[0], ceil_div(vectors, panels), kernel.lanes)


def choose_tile(kernel: Microkernel, channels: int, vectors: int = 0) -> Tile:
    """Avoids a panel of one vector, whose loads outnumber its multiplies, among few others."""
    is_awkward = ceil_div(channels, kernel.lanes) in cpus.VECTORS_FOR_LOWER_TILES
    if is_awkward and len(kernel.heights) > kernel.full_vectors:
        vectors = vectors or len(kernel.heights)
    if vectors:
        return Tile(kernel.heights[vectors - 1], vectors, kernel.lanes)
    return full_tile(kernel, channels)


@dataclass(frozen=True)
class Panels:
    """For each panel: its first channel, its channels and its vectors. With `may_join`, those that
    are alike go through the microkernel together."""

    first: Array
    channels: Array
    vectors: Array
    lanes: int
    may_join: bool = False

    def __len__(self) -> int:
        return len(self.first)

    def need_prefetching(self, weight_bytes: int, caches: Caches) -> bool:
        """Joined panels are read from L2 in any case, and others from L1."""
        return weight_bytes > (caches.l2 // 2 if self.may_join else caches.l1)

    def vector_channels(self) -> Array:
        """The first channel of each of MOST_VECTORS vectors. Unused vectors repeat the last."""
        vector = np.minimum(np.arange(MOST_VECTORS), self.vectors[:, None] - 1)
        return np.asarray(self.first[:, None] + vector * self.lanes)

    def table(
        self, weights: Array, src: Array, dst: Place, can_be_short: bool, masks: bool = False
    ) -> Array:
        """Rows of conv_panel. With `masks`, the short epilogue takes a partial vector too."""
        offsets = dim_offsets(dst.layout, 1)
        first = self.vector_channels()
        last = np.minimum(first + self.lanes, (self.first + self.channels)[:, None]) - 1
        is_short = (offsets[last] - offsets[first] == last - first).all(axis=1) & can_be_short
        spare = self.vectors * self.lanes - self.channels
        sizes = self.vectors * (weights.nbytes // self.vectors.sum())
        rows = table(
            weights=np.cumsum(sizes) - sizes, channel=self.first, channels=self.channels,
            vectors=self.vectors, spare_lanes=spare, is_short=is_short & (masks | (spare == 0)),
            more=0, src=tuple(np.broadcast_to(src, first.shape).T),
            dst=tuple(offsets[first].T * item_bytes(dst.dtype)),
        )  # fmt: skip
        return joined(rows) if self.may_join else rows


def joined(panels: Array) -> Array:
    """Each with `more`: how many of the next read the same source, and follow it evenly."""
    panels = panels.copy()
    own, following = panels[:-1], panels[1:]
    moves = following["dst"] - own["dst"]
    joins = (own["vectors"] == following["vectors"]) & (own["is_short"] == following["is_short"])
    joins &= (own["src"] == following["src"]).all(axis=1) & (own["spare_lanes"] == 0)
    joins &= following["channel"] == own["channel"] + own["channels"]
    if joins.any():
        joins &= (moves == moves[joins][0, 0]).all(axis=1)
    lasts, numbers = np.flatnonzero(np.append(~joins, True)), np.arange(len(panels))
    more = lasts[np.searchsorted(lasts, numbers)] - numbers
    # Without the short epilogue, the sums of all wait in cache until the last is done.
    few = np.minimum(more, cpus.FEWEST_JOINED_PANELS - 1)
    panels["more"] = np.where(panels["is_short"], more, few)
    return panels


@dataclass(frozen=True)
class ResultRows:
    """A result as a matrix whose columns are adjacent."""

    count: int
    columns: int
    dtype: str

    @property
    def row_bytes(self) -> int:
        return self.columns * item_bytes(self.dtype)

    @property
    def bytes(self) -> int:
        return self.count * self.row_bytes

    def goes_across(self, kernel: Microkernel, steps: int, target: Target) -> bool:
        """Whether each tile of rows crosses all panels; see ukernel/brgemm_across.h. Down a panel,
        stores wait for memory, or compete for sets of the cache. Narrow results take more
        instructions for each line, and so wait less."""
        is_narrow = item_bytes(self.dtype) < WORD_BYTES
        is_far = self.bytes > (target.all_l3 if is_narrow else target.dependable_l3)
        is_slow = is_far or (self.bytes > target.all_l2 and self.row_bytes % cpus.PAGE_BYTES == 0)
        return kernel.can_go_across and is_slow and steps <= cpus.MOST_STEPS_ACROSS[is_far]

    def ahead_across(self, tile: Tile, target: Target) -> int:
        """The bytes to the next tile down, which one that goes across fetches, unless cached."""
        return tile.rows * self.row_bytes * (self.bytes > target.dependable_l3)


def gemm_panels(groups: int, channels: int, tile: Tile, shares: int = 1) -> Panels:
    """Where narrower panels of at least two vectors would, they divide evenly into `shares`."""
    vectors = ceil_div(channels, tile.lanes)
    count = ceil_div(vectors, tile.vectors)
    if groups * count % shares and 2 * round_up(count, shares) <= vectors:
        count = round_up(count, shares)
    cuts = even_cuts(vectors, count)
    bounds = np.minimum(cuts * tile.lanes, channels)
    first = (np.arange(groups)[:, None] * channels + bounds[:-1]).ravel()
    return Panels(
        first, np.tile(np.diff(bounds), groups), np.tile(np.diff(cuts), groups), tile.lanes
    )


def overlapping_panels(groups: int, channels: int, tile: Tile, shares: int = 1) -> Panels:
    """The channels that do not fill a vector are made up to one with some that came before."""
    whole = gemm_panels(1, channels - channels % tile.lanes, tile, shares)
    first = np.arange(groups)[:, None] * channels + np.append(whole.first, channels - tile.lanes)
    vectors = np.tile(np.append(whole.vectors, 1), groups)
    return Panels(first.ravel(), vectors * tile.lanes, vectors, tile.lanes)


def k_block_bytes(target: Target) -> int:
    """A block of k stays in L2, which feeds a tile fast enough. Shorter ones only cost passes."""
    return target.chosen("chunk_kib", 0) << 10 or target.caches.l2 // 4


def pack_weights(panels: Panels, by_channel: Array, together: int = 1) -> Array:
    """From (channel, step) to each panel's (step, lane), with zeros in the unused lanes. The
    panel's vectors take turns, of `together` steps each."""
    steps = by_channel.shape[1]
    ends = np.cumsum(panels.vectors) * panels.lanes * steps
    packed = np.zeros(ends[-1], by_channel.dtype)
    for first, count, vectors, end in zip(
        panels.first.tolist(), panels.channels.tolist(), panels.vectors.tolist(), ends.tolist(),
        strict=True,
    ):  # fmt: skip
        width = vectors * panels.lanes
        panel = packed[end - steps * width : end].reshape(steps, width)
        panel[:, :count] = by_channel[first : first + count].T
        if together > 1:
            by_vector = panel.reshape(-1, together, vectors, panels.lanes).swapaxes(1, 2)
            panel[:] = by_vector.reshape(panel.shape)
    return packed


@dataclass(frozen=True)
class Feed:
    """Where the tiles find each row of A, and the calls that must come before theirs."""

    buffer: Fields
    pixels: Array
    calls: tuple[Call, ...] = ()


def packed_layout(dims: tuple[int, ...], channels: int, dtype: str) -> Layout:
    """Channels last. Pixels a power of two apart would compete for the same cache sets."""
    item = item_bytes(dtype)
    gap = 0 if channels * item % cpus.ALIASING_STRIDE else cpus.CACHE_LINE // item
    spaced = Layout.from_tag((dims[0], channels + gap, *dims[2:]), "axb")
    return replace(spaced, dims=(dims[0], channels, *dims[2:]))


def sign_shift(given: str, packed: str) -> int:
    """What is added to a byte to give it the sign that the tile wants."""
    return {("s8", "u8"): 128, ("u8", "s8"): -128}.get((given, packed), 0)


def in_steps(values: Array, kernel: Microkernel) -> Array:
    """The last axis, in B's type and filled up with zeros, as (step, group of bytes)."""
    *outer, count = values.shape
    padded = np.zeros((*outer, round_up(count, kernel.kr)), numpy_type(kernel.b_type))
    padded[..., :count] = values
    groups = padded.view(f"u{kernel.b_group_bytes}")
    return groups.reshape(*outer, -1, kernel.b_bytes // kernel.b_group_bytes)


def microkernel_fields(
    program: Program,
    kernel: Microkernel,
    panels: Panels,
    bare: bool,
    gives_f32: bool = False,
    across: bool = False,
) -> Fields:
    """A brgemm_microkernel, with only the widths that these panels have."""
    sizes = set(panels.vectors.tolist())
    library = partial(
        kernel.library,
        kernel.source,
        program.isa,
        bare=bare,
        gives_f32=gives_f32 or None,
        across=across or None,
    )
    libraries = {v: library(vectors=v) for v in sizes}
    widths = range(1, max(libraries) + 1)
    return {
        "by_vectors": [v in libraries and program.function(libraries[v], "brgemm") for v in widths],
        "setup": kernel.has_setup and program.function(libraries[widths[-1]], "brgemm_setup"),
        "mr": kernel.heights[widths[-1] - 1],
        "a_bytes": kernel.a_bytes,
        "step_bytes": kernel.step_bytes,
    }


@dataclass(frozen=True)
class Factor:
    """Rows of A, or panels of B."""

    count: int
    bytes_each: float

    @property
    def bytes(self) -> int:
        return int(self.count * self.bytes_each)


def cut_for_matrix_unit(
    target: Target, rows: Factor, panels: Factor, wanted: int, packs_b: bool = False
) -> tuple[int, int, bool]:
    """Blocks of rows, ranges of panels, and whether the blocks are the outer loop. A task's parts
    of both factors stay in L2. With `packs_b`, each block has to pack B again."""
    room, b_stays = target.caches.l2 // 4, panels.bytes <= target.caches.l2 // 2
    ranges = 1 if b_stays else min(panels.count, ceil_div(panels.bytes, room))
    mc = cpus.MATRIX_MC
    if packs_b or not b_stays:
        mc = max(mc, min(cpus.MOST_PACKING_MC, int(room / max(rows.bytes_each, 1))))
    blocks = ceil_div(rows.count, target.chosen("pixels", 0) or mc)

    # Threads split the larger factor between them, and all read the smaller.
    by_rows, threads = rows.bytes >= panels.bytes, min(wanted, target.threads)
    wanted = max(threads, wanted // cpus.MATRIX_TASK_FACTOR)
    if by_rows:
        blocks = max(blocks, min(rows.count // cpus.FEWEST_MATRIX_MC, ceil_div(wanted, ranges)))
    else:
        most = panels.count // cpus.FEWEST_JOINED_PANELS
        ranges = max(ranges, min(most, ceil_div(wanted, blocks)))
    ranges = max(ranges, min(panels.count, ceil_div(threads, blocks)))
    if blocks * ranges < cpus.FEWEST_UNEVEN_TASKS * threads:
        even_blocks = round_up(blocks, threads // math.gcd(threads, ranges))
        even_ranges = round_up(ranges, threads // math.gcd(threads, blocks))
        if not by_rows and even_ranges <= panels.count:
            ranges = even_ranges
        elif rows.count >= even_blocks * cpus.FEWEST_EVENED_MC:
            blocks = even_blocks
    return blocks, ranges, by_rows
