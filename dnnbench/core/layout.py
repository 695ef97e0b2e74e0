"""Where each element of a tensor lies in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dnnbench.core.errors import InputError
from dnnbench.core.tags import Blocks, resolve_tag, spell_tag
from dnnbench.core.values import ceil_div

Dims = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """`strides` are in elements, between blocks. `blocks` are innermost and dense."""

    dims: Dims
    strides: Dims
    blocks: Blocks = ()

    @staticmethod
    def from_tag(dims: Dims, tag: str) -> "Layout":
        order, blocks = resolve_tag(tag, len(dims))
        shape = Layout(dims, (), blocks)
        strides = [0] * len(dims)
        stride = math.prod(size for _, size in blocks)
        for dim in reversed(order):
            strides[dim] = stride
            stride *= max(1, shape.outer(dim))
        return Layout(dims, tuple(strides), blocks)

    @staticmethod
    def from_strides(dims: Dims, strides: Dims) -> "Layout":
        if len(strides) != len(dims):
            raise InputError(f"{len(strides)} strides given for {len(dims)} dimensions")
        reach = 1
        for stride, size in sorted(zip(strides, dims, strict=True)):
            if size > 1 and stride < reach:
                raise InputError(f"strides {'x'.join(map(str, strides))} make elements overlap")
            reach += stride * max(0, size - 1)
        return Layout(dims, strides)

    def block(self, dim: int) -> int:
        return math.prod(size for blocked, size in self.blocks if blocked == dim)

    def outer(self, dim: int) -> int:
        return ceil_div(self.dims[dim], self.block(dim))

    def spacing(self, dim: int) -> float:
        """How far apart the first two elements along a dimension are."""
        if self.dims[dim] < 2:
            return math.inf
        levels = [level for level, (blocked, _) in enumerate(self.blocks) if blocked == dim]
        return (
            math.prod(n for _, n in self.blocks[levels[-1] + 1 :]) if levels else self.strides[dim]
        )

    @property
    def padded_dims(self) -> Dims:
        return tuple(self.outer(d) * self.block(d) for d in range(len(self.dims)))

    @property
    def size(self) -> int:
        """Elements from the first to the last, gaps and padding included."""
        if 0 in self.dims:
            return 0
        last = sum((self.outer(d) - 1) * stride for d, stride in enumerate(self.strides))
        return last + math.prod(size for _, size in self.blocks)

    @property
    def is_dense(self) -> bool:
        return self.size == math.prod(self.padded_dims)

    @property
    def channel_block(self) -> int:
        """How many channels (dimension 1) lie side by side; 0 if other dimensions are blocked."""
        if self.blocks:
            return self.blocks[0][1] if [dim for dim, _ in self.blocks] == [1] else 0
        return self.dims[1] if self.strides[1] == 1 else 1

    @property
    def tag(self) -> str:
        order = sorted(range(len(self.dims)), key=lambda d: (-self.strides[d], -self.outer(d)))
        return spell_tag(order, self.blocks)

    def permuted(self, order: Sequence[int]) -> "Layout":
        """The same memory, with these of its dimensions as 0, 1 and so on."""
        dims, strides = (tuple(sizes[dim] for dim in order) for sizes in (self.dims, self.strides))
        return Layout(dims, strides, tuple((order.index(dim), size) for dim, size in self.blocks))

    def coincides_with(self, other: "Layout") -> bool:
        """Whether both put every element in the same place, as abx and axb do with one channel."""
        return (self.dims, self.size, self._levels()) == (other.dims, other.size, other._levels())

    def _levels(self) -> list[tuple[int, int, int]]:
        """Stride, dimension and size of each level of the layout, with adjacent ones merged."""
        found = [(stride, dim, self.outer(dim)) for dim, stride in enumerate(self.strides)]
        for level, (dim, size) in enumerate(self.blocks):
            found.append((math.prod(size for _, size in self.blocks[level + 1 :]), dim, size))
        merged: list[tuple[int, int, int]] = []
        for stride, dim, size in sorted(level for level in found if level[2] > 1):
            if merged and merged[-1][1] == dim and merged[-1][0] * merged[-1][2] == stride:
                stride, size = merged[-1][0], merged.pop()[2] * size
            merged.append((stride, dim, size))
        return merged
