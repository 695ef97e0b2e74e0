"""GGUF's block types, as their bytes hold them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, numpy_type
from dnnbench.ops.matmul.spec import SMALLEST_BLOCK

_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_TWICE_E2M1 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)
_LEGACY = [("d", "<f2")], [("d", "<f2"), ("m", "<f2")]
_K_SCALES = [("d", "<f2"), ("m", "<f2"), ("scales", "u1", 12)]
_FIELDS: dict[str, list[Any]] = {
    "q4_0": [*_LEGACY[0], ("low", "u1", 16)],
    "q4_1": [*_LEGACY[1], ("low", "u1", 16)],
    "q5_0": [*_LEGACY[0], ("high", "u1", 4), ("low", "u1", 16)],
    "q5_1": [*_LEGACY[1], ("high", "u1", 4), ("low", "u1", 16)],
    "q8_0": [*_LEGACY[0], ("low", "u1", 32)],
    "iq4_nl": [*_LEGACY[0], ("low", "u1", 16)],
    "mxfp4": [("e", "u1"), ("low", "u1", 16)],
    "q4_k": [*_K_SCALES, ("low", "u1", 128)],
    "q5_k": [*_K_SCALES, ("high", "u1", 32), ("low", "u1", 128)],
    "q6_k": [("low", "u1", 128), ("high", "u1", 64), ("scales", "i1", 16), ("d", "<f2")],
}
# The bits of a code, and how far below it the integer lies that it stands for.
_CODES = {
    "q4_0": (4, 8), "q4_1": (4, 0), "q5_0": (5, 16), "q5_1": (5, 0), "q8_0": (8, 0),
    "iq4_nl": (4, 0), "mxfp4": (4, 0), "q4_k": (4, 0), "q5_k": (5, 0), "q6_k": (6, 32),
}  # fmt: skip
_TABLES = {"iq4_nl": _NONLINEAR, "mxfp4": _TWICE_E2M1}


@dataclass(frozen=True)
class Blocks:
    """Rows of weights. Each array has a row's values along its last axis, one for each value, block
    or group of a block. A weight is scale * subscale * integer + offset * suboffset. Without
    `offsets`, a suboffset is a zero point. Codes of 8 bits are signed."""

    codes: Array
    bits: int
    scales: Array
    bias: int = 0
    table: tuple[int, ...] = ()
    subscales: Array | None = None
    offsets: Array | None = None
    suboffsets: Array | None = None

    def _by_group(self, floats: Array, factors: Array | None) -> Array:
        if factors is None:
            return floats.astype(float)
        return np.asarray(
            floats.repeat(factors.shape[-1] // floats.shape[-1], -1) * factors.astype(float)
        )

    @property
    def group_scales(self) -> Array:
        return self._by_group(self.scales, self.subscales)

    @property
    def group_offsets(self) -> Array | None:
        """For each 32 values."""
        return None if self.offsets is None else self._by_group(self.offsets, self.suboffsets)

    def scaled(self) -> Array:
        """The weights without their offsets, in float64."""
        codes, scales = self.codes.view(np.int8), self.group_scales
        integers = (
            np.array(self.table, np.int8)[codes] if self.table else codes - np.int8(self.bias)
        )
        return np.asarray(integers.reshape(*scales.shape, -1) * scales[..., None]).reshape(
            codes.shape
        )

    def values(self) -> Array:
        offsets = self.group_offsets
        return self.scaled() + (0 if offsets is None else offsets.repeat(SMALLEST_BLOCK, -1))


def fields_of(rows: Array, dtype: str) -> Array:
    """A view of rows of bytes, with a record for each block."""
    return rows.view(np.dtype(_FIELDS[dtype]))


def _spread(packed: Array, run: int, bits: int) -> Array:
    """Each run of bytes holds a run of values in its lowest bits, and the next runs above them."""
    runs = packed.reshape(*packed.shape[:-1], -1, 1, run)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return np.asarray((runs >> shifts) & ((1 << bits) - 1)).reshape(*packed.shape[:-1], -1)


def _codes(fields: Array, dtype: str) -> Array:
    bits, is_k = _CODES[dtype][0], dtype.endswith("_k")
    if bits == 8:
        return np.asarray(fields["low"])
    low = _spread(fields["low"], 64 if bits == 6 else 32 if is_k else 16, 4)
    return low if bits == 4 else low | _spread(fields["high"], 32 if is_k else 1, bits - 4) << 4


def _six_bit_pairs(packed: Array) -> tuple[Array, Array]:
    """Eight scales and eight minimums in twelve bytes."""
    first, second, last = packed[..., :4], packed[..., 4:8], packed[..., 8:]
    scales = np.concatenate([first & 63, last & 15 | first >> 6 << 4], -1)
    return scales, np.concatenate([second & 63, last >> 4 | second >> 6 << 4], -1)


def decoded(rows: Array, dtype: str) -> Blocks:
    fields = fields_of(np.ascontiguousarray(rows), dtype)
    names, (bits, bias) = fields.dtype.names or (), _CODES[dtype]

    def in_rows(values: Array) -> Array:
        return values.reshape(*rows.shape[:-1], -1)

    if "e" in names:
        scales = np.ldexp(1.0, fields["e"].astype(int) - 128).astype(numpy_type("bf16"))
    else:
        scales = fields["d"]
    blocks = Blocks(in_rows(_codes(fields, dtype)), bits, scales, bias, _TABLES.get(dtype, ()))
    if "scales" not in names:
        return replace(blocks, offsets=fields["m"]) if "m" in names else blocks
    if "m" not in names:
        return replace(blocks, subscales=in_rows(fields["scales"]))
    subscales, minimums = map(in_rows, _six_bit_pairs(fields["scales"]))
    return replace(blocks, subscales=subscales, offsets=-fields["m"], suboffsets=minimums)
