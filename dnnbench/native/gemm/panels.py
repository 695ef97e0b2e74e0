"""Output channels, cut into the widths of register tiles."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Caches
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.microkernels import Microkernel
from dnnbench.native.program import Place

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
        if self.may_join:
            rows["more"] = _joiners(rows)
        return rows


def _joiners(panels: Array) -> Array:
    """For each, how many of the next read the same source, and lie evenly spaced."""
    own, following = panels[:-1], panels[1:]
    moves = following["dst"] - own["dst"]
    joins = (own["vectors"] == following["vectors"]) & (own["is_short"] == following["is_short"])
    joins &= (own["src"] == following["src"]).all(axis=1) & (own["spare_lanes"] == 0)
    if joins.any():
        joins &= (moves == moves[joins][0, 0]).all(axis=1)
    lasts, numbers = np.flatnonzero(np.append(~joins, True)), np.arange(len(panels))
    more = lasts[np.searchsorted(lasts, numbers)] - numbers
    # Without the short epilogue, the sums of all wait in cache until the last is done.
    return np.where(panels["is_short"], more, np.minimum(more, cpus.FEWEST_JOINED_PANELS - 1))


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


def pack_weights(panels: Panels, by_channel: Array, together: int = 1) -> Array:
    """From (channel, step) to each panel's (step, lane), with zeros in the unused lanes. The
    panel's vectors take turns, with so many steps `together`."""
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
