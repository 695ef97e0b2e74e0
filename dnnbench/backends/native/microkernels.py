"""The microkernels of each ISA; kernels_c/ukernel/brgemm_api.h is their contract."""

from dataclasses import dataclass, replace
from typing import Literal

from dnnbench.core.dtypes import item_bytes
from dnnbench.core.isa import Isa

WORD_BYTES = 4
_WIDER = {"bf16": "f32", "int7": "int8", "int8": "int16"}


@dataclass(frozen=True)
class Microkernel:
    """Multiplies `factors` (f32, bf16, int16, int8, int7 or binary), packed as `a_type` and
    `b_type`. int7 is int8 with weights of 7 bits.

    A tile of v vectors has NR = v * `lanes` columns and MR = heights[v - 1] rows. A step takes
    `a_bytes` from each row of A and `b_bytes` from each column of B. In packed B the columns take
    turns, `b_group_bytes` at a time. A step of one row and vector costs `slots` f32 multiply-adds.

    `epilogue` is what it does with a short one: nothing, only convert to f32, or all of it for
    whole vectors or for any. `needs` is an optional feature of the ISA, and `header` replaces the
    ISA's own.
    """

    arithmetic: str
    factors: str
    a_type: str
    b_type: str
    lanes: int = 0
    heights: tuple[int, ...] = ()
    a_bytes: int = 4
    b_bytes: int = 4
    b_group_bytes: int = 4
    slots: float = 1
    epilogue: Literal["none", "converts", "whole", "any"] = "whole"
    source: str = "ukernel/brgemm.c"
    has_setup: bool = False
    takes_k_whole: bool = False
    needs: str | None = None
    header: str | None = None

    @property
    def kr(self) -> int:
        """The stored elements of A in a step."""
        return self.a_bytes // item_bytes(self.a_type)

    @property
    def step_bytes(self) -> int:
        """Of B, for each vector."""
        return self.lanes * self.b_bytes

    @property
    def full_vectors(self) -> int:
        """Of the widest tile of full height."""
        return self.heights.count(self.heights[0])


_F32 = Microkernel("f32", "f32", "f32", "f32")
_BF16 = Microkernel("bf16", "bf16", "bf16", "bf16")
_S16 = Microkernel("s16", "int16", "s16", "s16")
_U8_DOT = Microkernel("dot8", "int8", "u8", "s8")
_S8_DOT = Microkernel("dot8", "int8", "s8", "s8")
# Pairs of products are summed in 16 bits, which 2 x 255 x 64 fits.
_U8_PAIRS = Microkernel("saturating", "int7", "u8", "s8", slots=1.5)
_BITS = Microkernel("bits", "binary", "bin", "bin")
# It widens its counts at its own pace, so blocks of k would only add passes.
_NIBBLES = Microkernel(
    "nibbles", "binary", "u8", "u8", heights=(6, 6), a_bytes=16, b_bytes=1, b_group_bytes=1,
    epilogue="converts", source="ukernel/brgemm_nibbles.c", takes_k_whole=True,
)  # fmt: skip


def _sized(lanes: int, heights: tuple[int, ...], *rows: Microkernel) -> list[Microkernel]:
    return [replace(row, lanes=lanes, heights=heights) for row in rows]


def _avx512(*rows: Microkernel) -> list[Microkernel]:
    words = (*rows, _F32, _S16, replace(_BITS, needs="avx512_vpopcntdq"))
    masked = (replace(row, epilogue="any") for row in words)
    whole = _sized(16, (6, 6, 6, 6), *masked)
    halves = (
        replace(row, lanes=8, header="avx512_halves.h")
        for row in whole
        if row.arithmetic in ("f32", "dot8")
    )
    return [*whole, replace(_NIBBLES, lanes=64), *halves]


# 4x3 fills all 16 registers, so it takes a fused multiply-add that stays in place.
_AVX2 = [*_sized(8, (6, 6, 4), _F32), *_sized(8, (6, 6), _S16), replace(_NIBBLES, lanes=32)]
# A word of 16-bit values takes two instructions, and registers for its shuffled operands.
_NEON = [*_sized(4, (6, 6, 6, 6), _F32, _BITS), *_sized(4, (6, 6, 6), replace(_S16, slots=2))]
_TABLE = {
    "portable": _sized(4, (6, 6), _F32, _S16, _BITS),
    "sse41": [*_sized(4, (6, 6), _F32, _S16, _U8_PAIRS), replace(_NIBBLES, lanes=16)],
    "avx2": [*_sized(8, (6, 6), _U8_PAIRS), *_AVX2],
    "avx2_vnni": [*_sized(8, (6, 6), _U8_DOT), *_AVX2],
    "avx512_core": _avx512(_U8_PAIRS),
    "avx512_core_vnni": _avx512(_U8_DOT),
    "avx512_core_bf16": _avx512(_U8_DOT, _BF16),
    "neon": _NEON,
    "neon_dotprod": [*_sized(4, (6, 6, 6, 6), _S8_DOT), *_NEON],
}


def register(isa_name: str, row: Microkernel) -> None:
    """It goes before the ISA's others."""
    _TABLE[isa_name] = [row, *_TABLE[isa_name]]


def all_of(isa: Isa) -> list[Microkernel]:
    return [row for row in _TABLE[isa.name] if row.needs in (None, *isa.extras)]


def find(isa: Isa, factors: str, in_vectors: bool = False) -> Microkernel:
    """The first for these factors, or else for wider ones. `in_vectors` asks for the one made of
    ukernel/tile.h, whose sizes also hold for the kernels that use that tile directly."""
    for row in all_of(isa):
        if row.factors == factors and (row.source == _F32.source or not in_vectors):
            return row
    return find(isa, _WIDER[factors], in_vectors)


def half_of(isa: Isa, row: Microkernel) -> Microkernel | None:
    """The same with vectors of half the width, if the ISA has it."""
    alike = (each for each in all_of(isa) if each.header and each.lanes * 2 == row.lanes)
    return next((e for e in alike if (e.factors, e.source) == (row.factors, row.source)), None)
