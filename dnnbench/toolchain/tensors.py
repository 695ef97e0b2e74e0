"""A tensor in guarded memory, in the layout that a kernel sees."""

import numpy as np

from dnnbench.core.arrays import Array, blocked_view, numpy_type, pack_nibbles
from dnnbench.core.dtypes import TYPES, bytes_of, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import BITS_PER_WORD, TensorSpec
from dnnbench.toolchain.buffers import Buffer

# All ones is a NaN in every float type. As an integer it is -1 or 255, a common result.
FLOAT_POISON, INTEGER_POISON = 0xFF, 0xA5


def pack_bits(signs: Array, unused: int = 0) -> Array:
    """Packs dimension 1 into 32-bit words: bit c % 32 is set where channel c is positive."""
    bits = np.moveaxis(signs > 0, 1, -1)
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % BITS_PER_WORD)]
    padded = np.pad(bits, padding, constant_values=unused)
    words = np.ascontiguousarray(np.packbits(padded, axis=-1, bitorder="little")).view(np.uint32)
    return np.moveaxis(words, -1, 1)


def _unpack_bits(words: Array) -> Array:
    last = np.ascontiguousarray(np.moveaxis(words, 1, -1))
    return np.moveaxis(np.unpackbits(last.view(np.uint8), axis=-1, bitorder="little"), -1, 1)


class Tensor:
    """Starts poisoned, so that what is never written shows."""

    def __init__(self, spec: TensorSpec, layout: Layout, buffer: Buffer | None = None) -> None:
        self.spec, self.layout = spec, layout
        self._poison = INTEGER_POISON if TYPES[spec.dtype].mantissa_bits is None else FLOAT_POISON
        self._item, self._has_nibbles = item_bytes(spec.dtype), TYPES[spec.dtype].bits == 4
        size, bits = bytes_of(layout.size, spec.dtype), TYPES[spec.dtype].bits
        self.buffer = buffer or Buffer(spec.name, size, bits)
        if buffer is None:
            self.poison()
        self._type = np.dtype(np.uint32) if spec.dtype == "bin" else numpy_type(spec.dtype)
        self._logical = tuple(map(slice, layout.dims))

    @property
    def address(self) -> int:
        return self.buffer.address

    def poison(self) -> None:
        self.buffer.bytes[:] = self._poison

    def _elements(self) -> Array:
        """The memory itself, or a copy with a byte for each nibble."""
        memory = self.buffer.bytes
        return np.stack([memory & 0xF, memory >> 4], -1).ravel() if self._has_nibbles else memory

    def _view(self, memory: Array) -> Array:
        """As unsigned integers, which numpy moves fastest and which keep every bit."""
        flat = memory[: self.layout.size * self._item].view(f"u{self._item}")
        return blocked_view(flat, self.layout)

    def write(self, values: Array) -> None:
        if self.spec.dtype == "bin":
            # A kernel must mask the unused bits of an input, so they are not left at zero.
            values = pack_bits(values, unused=1)
        view = self._view(elements := self._elements())
        bits = values.astype(self._type, copy=False).view(view.dtype)
        if self.layout.padded_dims != self.layout.dims:
            padded = np.zeros(self.layout.padded_dims, view.dtype)
            padded[self._logical] = bits
            bits = padded
        view[...] = bits.reshape(view.shape)
        if self._has_nibbles:
            self.buffer.bytes[:] = pack_nibbles(elements)

    def _padded(self) -> Array:
        return self._view(self._elements()).reshape(self.layout.padded_dims)

    def read(self) -> Array:
        values = self._padded()[self._logical].view(self._type)
        if self.spec.dtype == "bin":
            return _unpack_bits(values)[:, : self.spec.dims[1]].astype(np.int8) * 2 - 1
        return (values ^ 8) - 8 if self.spec.dtype == "s4" else values

    def fault(self) -> str | None:
        """For an output: what is wrong outside its logical elements."""
        name, layout = self.spec.name, self.layout
        if layout.padded_dims != layout.dims:
            padded = self._padded()
            if np.count_nonzero(padded) != np.count_nonzero(padded[self._logical]):
                return f"the padding of {name} is not zero"
        if self.spec.dtype == "bin" and _unpack_bits(self._padded())[:, self.spec.dims[1] :].any():
            return f"the unused bits of {name} are not zero"
        if not layout.is_dense:
            gaps = self.buffer.bytes.copy()
            self._view(gaps)[...] = int.from_bytes(bytes([self._poison] * self._item), "little")
            if (gaps != self._poison).any():
                return f"wrote between the strides of {name}"
        return None
