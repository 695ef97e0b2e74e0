"""The microkernels of each ISA; kernels_c/ukernel/brgemm_api.h is their contract.

A kind of factor falls back to a wider one where an ISA has no row for it: int7, which is int8
with weights of 7 bits, to int8 to int16; and bf16 to f32. Of two rows for one kind, the earlier
is used. AMX has a row for each length of step, and its blocks of k are long, since with shorter
ones the sums pass through memory. Arm's matrix steps are 8 bytes, since two at once would spill.
"""

from dataclasses import dataclass, replace
from typing import Literal

from dnnbench.core.dtypes import item_bytes
from dnnbench.core.isa import Isa
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.toolchain.tree import Unit

WORD_BYTES = 4
_EVEN_ROWS, _FEWEST_EVEN_LANES = 4, 8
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
    ISA's own. `unit` names a matrix unit, which is built with `matrix_flags` and then `flags`.
    One that loads `slab_rows` rows of A at once is fast where those are evenly spaced, and can take
    shorter steps, of any whole words.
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
    slab_rows: int = 1
    needs: str | None = None
    header: str | None = None
    unit: Literal["AMX", "MMLA"] | None = None
    flags: tuple[str, ...] = ()

    @property
    def is_matrix_unit(self) -> bool:
        """Whether planners must mind its slabs. Arm's takes rows from anywhere, as vectors do."""
        return self.slab_rows > 1

    def takes_tails(self, shortest: int) -> bool:
        """Whether runs of at least this many elements may end within a step; see brgemm_run. int7
        has no register for that."""
        is_word = self.source == _F32.source and self.a_bytes == WORD_BYTES
        return is_word and (
            self.factors == "bf16" or (self.factors == "int8" and shortest >= self.kr)
        )

    @property
    def has_even_tiles(self) -> bool:
        """Those of ukernel/brgemm_even.h, which take 32 wide registers."""
        has_room = self.full_vectors == _EVEN_ROWS and self.lanes >= _FEWEST_EVEN_LANES
        return self.source == _F32.source and has_room and self.factors != "binary"

    @property
    def can_go_across(self) -> bool:
        """As in ukernel/brgemm_across.h."""
        return self.source == _F32.source and self.factors != "binary"

    def step_cost(self, isa: Isa) -> float:
        """For cutting work into tasks: of one row and vector, in vector multiply-adds."""
        return self.slots if self.unit else self.step_bytes / isa.vector_bytes

    @property
    def kr(self) -> int:
        """The stored elements of A in a step."""
        return self.a_bytes // item_bytes(self.a_type)

    @property
    def step_bytes(self) -> int:
        """Of B, for each vector."""
        return self.lanes * self.b_bytes

    @property
    def groups_together(self) -> int:
        """Of one vector in packed B. A matrix unit loads a whole step of them, best in order."""
        return self.b_bytes // self.b_group_bytes if self.is_matrix_unit else 1

    @property
    def full_vectors(self) -> int:
        """Of the widest tile of full height."""
        return self.heights.count(self.heights[0])

    def library(self, file: str, isa: Isa, **macros: str | int | None) -> Unit:
        """A file of kernels_c that uses its arithmetic and its tiles."""
        own = {f"arithmetic_{self.arithmetic}": 1, "six_row_vectors": self.full_vectors}
        if self.unit:
            own |= {self.unit: 1, **({"signed_source": 1} if self.a_type == "s8" else {})}
        unit = Unit.of(file, replace(isa, header=self.header or isa.header), **own, **macros)
        return replace(unit, flags=unit.flags + (*isa.matrix_flags, *self.flags) * bool(self.unit))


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
_AMX_U8 = Microkernel(
    "dot8", "int8", "u8", "s8", lanes=16, heights=(32, 32), a_bytes=64, b_bytes=64, slots=2,
    epilogue="any", source="ukernel/brgemm_amx.c", has_setup=True, slab_rows=16, unit="AMX",
)  # fmt: skip
_AMX_S8 = replace(_AMX_U8, a_type="s8")
_AMX_BF16 = replace(_AMX_U8, arithmetic="bf16", factors="bf16", a_type="bf16", b_type="bf16")
_MMLA_U8 = Microkernel(
    "dot8", "int8", "u8", "s8", lanes=4, heights=(6, 6, 6, 6), a_bytes=8, b_bytes=8,
    b_group_bytes=8, source="ukernel/brgemm_mmla.c", unit="MMLA",
)  # fmt: skip
_MMLA_BF16 = replace(
    _MMLA_U8, arithmetic="bf16", factors="bf16", a_type="bf16", b_type="bf16", needs="bf16",
    flags=("-march=armv8.2-a+dotprod+i8mm+bf16", "-DDNNB_NEON_BF16"),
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
_AVX2 = [
    *_sized(8, (6, 6, 4), replace(_F32, epilogue="any")),
    *_sized(8, (6, 6), _S16),
    replace(_NIBBLES, lanes=32),
]
# A word of 16-bit values takes two instructions, and registers for its shuffled operands.
_NEON_S16 = _sized(4, (6, 6, 6), replace(_S16, slots=2))
_NEON = [*_sized(4, (6, 6, 6, 6), _F32, _BITS), *_NEON_S16]
# Counting bits by a dot product takes a register of ones.
_NEON_DOTPROD = [*_sized(4, (6, 6, 6, 6), _S8_DOT, _F32), *_sized(4, (6, 6, 6), _BITS), *_NEON_S16]
_TABLE = {
    "portable": _sized(4, (6, 6), _F32, _S16, _BITS),
    "sse41": [*_sized(4, (6, 6), _F32, _S16, _U8_PAIRS), replace(_NIBBLES, lanes=16)],
    "avx2": [*_sized(8, (6, 6), _U8_PAIRS), *_AVX2],
    "avx2_vnni": [*_sized(8, (6, 6), _U8_DOT), *_AVX2],
    "avx512_core": _avx512(_U8_PAIRS),
    "avx512_core_vnni": _avx512(_U8_DOT),
    "avx512_core_bf16": _avx512(_U8_DOT, _BF16),
    "avx512_core_amx": [_AMX_U8, _AMX_S8, _AMX_BF16, *_avx512(_U8_DOT, _BF16)],
    "neon": _NEON,
    "neon_dotprod": _NEON_DOTPROD,
    "neon_i8mm": [_MMLA_U8, replace(_MMLA_U8, a_type="s8"), _MMLA_BF16, *_NEON_DOTPROD],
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


def of_floats(isa: Isa) -> Microkernel:
    return find(isa, "f32", in_vectors=True)


def _with_step_for(row: Microkernel, inputs: int) -> Microkernel:
    """Steps that divide the inputs spare a copy, which is worth some more of them."""
    size = inputs * item_bytes(row.a_type)
    fewest = ceil_div(size, row.a_bytes)
    exact = [n for n in range(WORD_BYTES, row.a_bytes + 1, WORD_BYTES) if size % n == 0]
    if exact and size // exact[-1] <= fewest * cpus.MOST_STEPS_TO_SPARE_A_COPY:
        step = exact[-1]
    else:
        step = row.a_bytes if fewest > 1 else round_up(size, WORD_BYTES)
    return replace(row, a_bytes=step, b_bytes=step)


def fastest(isa: Isa, factors: str, source: str, rows: int, inputs: int) -> Microkernel:
    """For `rows` rows of type `source`, each with runs of `inputs` elements."""
    first = find(isa, factors)
    if not first.unit:
        return first
    if rows < cpus.FEWEST_MATRIX_ROWS or inputs < cpus.FEWEST_MATRIX_INPUTS:
        return find(isa, factors, in_vectors=True)
    same_sign = replace(first, a_type=source)
    row = same_sign if same_sign in all_of(isa) else first
    return _with_step_for(row, inputs) if row.is_matrix_unit else row


def half_of(isa: Isa, row: Microkernel) -> Microkernel | None:
    """The same with vectors of half the width, if the ISA has it."""
    alike = (each for each in all_of(isa) if each.header and each.lanes * 2 == row.lanes)
    return next((e for e in alike if (e.factors, e.source) == (row.factors, row.source)), None)
