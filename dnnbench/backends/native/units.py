"""Every library that the native backend builds."""

from dataclasses import replace
from functools import cache, partial

from dnnbench.backends.native import microkernels
from dnnbench.backends.native.microkernels import Microkernel
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.isa import Isa
from dnnbench.primitives.conv.winograd import WinogradTile
from dnnbench.toolchain.tree import Unit

CONV_GEMM, MATMUL_GEMM = Unit("conv/gemm.c"), Unit("matmul/gemm.c")
GNORM, interleave = Unit("norm/gnorm.c"), partial(Unit, "reorder/interleave.c")
reorder, epilogue = partial(Unit, "reorder/reorder.c"), partial(Unit, "ukernel/epilogue.c")
bwd_weights_by_tap = partial(Unit, "conv/bwd_weights_by_tap.c")
gradient_sums = partial(Unit, "conv/gradient_sums.c")
bits, dequantize = partial(Unit, "binconv/bits.c"), partial(Unit, "matmul/dequantize.c")


def c_type(dtype: str) -> str:
    return f"DNNB_{dtype.upper()}"


def _arithmetic(name: str) -> str:
    return f"-DDNNB_ARITHMETIC_{name.upper()}"


def _sizes(row: Microkernel) -> tuple[str, ...]:
    return _arithmetic(row.arithmetic), f"-DDNNB_SIX_ROW_VECTORS={row.full_vectors}"


def _of_matrix_unit(isa: Isa, row: Microkernel) -> tuple[str, ...]:
    signed = ["-DDNNB_SIGNED_SOURCE"] * (row.a_type == "s8")
    return (f"-DDNNB_{row.unit}", *isa.matrix_flags, *row.flags, *signed) if row.unit else ()


@cache
def brgemm(
    isa: Isa, row: Microkernel, vectors: int, bare: bool = False, gives_f32: bool = False
) -> Unit:
    flags = (*_sizes(row), f"-DDNNB_VECTORS={vectors}", f"-DDNNB_BARE={int(bare)}")
    flags += _of_matrix_unit(isa, row)
    isa = replace(isa, header=row.header or isa.header)
    return Unit(row.source, isa, (*flags, *["-DDNNB_GIVES_F32"] * gives_f32))


@cache
def tiled(name: str, isa: Isa, dtype: str = "f32", is_partial: bool = False) -> Unit:
    """A kernel of conv/ that widens a source of this type as it loads it."""
    row = microkernels.find(isa, "f32" if dtype in FLOATS else "int16", in_vectors=True)
    flags = (*_sizes(row), f"-DDNNB_SOURCE={c_type(dtype)}", *["-DDNNB_PARTIAL"] * is_partial)
    return Unit(f"conv/{name}.c", isa, flags)


@cache
def winograd(name: str, isa: Isa, dtype: str, tile: WinogradTile) -> Unit:
    sizes = (
        f"-DDNNB_{side}_{size}={value}"
        for side, each in zip(("DOWN", "ACROSS"), tile, strict=True)
        for size, value in (("OUTPUTS", each.outputs), ("TAPS", each.taps))
    )
    plain = tiled(name, isa, dtype)
    return Unit(plain.source, isa, (*plain.flags, *sizes))


def dwconv_bytes(isa: Isa, row: Microkernel, flips: bool) -> Unit:
    return Unit("conv/dwconv_3x3_bytes.c", isa, (*_sizes(row), f"-DDNNB_FLIPS={int(flips)}"))


def by_tap(isa: Isa, factors: str) -> Unit:
    return Unit("conv/by_tap.c", isa, _sizes(microkernels.find(isa, factors, in_vectors=True)))


def dot(isa: Isa, row: Microkernel) -> Unit:
    return Unit("conv/dot.c", isa, _sizes(row))


def bwd_weights(isa: Isa, row: Microkernel) -> Unit:
    lower = ["-DDNNB_THREE_VECTOR_TILES"] * (len(row.heights) > row.full_vectors)
    return Unit("conv/bwd_weights.c", isa, (*_sizes(row), *lower))


def bwd_weights_groups(isa: Isa, dtype: str, size: int, taps: int) -> Unit:
    flags = (f"-DDNNB_SOURCE={c_type(dtype)}", f"-DDNNB_GROUP={size}", f"-DDNNB_TAPS={taps}")
    return Unit("conv/bwd_weights_groups.c", isa, flags)


def narrow(isa: Isa, dtype: str) -> Unit:
    return Unit("reorder/narrow.c", isa, (f"-DDNNB_NARROW={c_type(dtype)}",))


def matmul_pack(
    isa: Isa, row: Microkernel, weights: str, transposes: bool, has_parameters: bool
) -> Unit:
    flags = (
        f"-DDNNB_WEIGHTS={c_type(weights)}",
        f"-DDNNB_PACKED={c_type(row.b_type)}",
        f"-DDNNB_GROUP_WORDS={row.b_group_bytes // 4}",
        f"-DDNNB_TRANSPOSES={int(transposes)}",
        f"-DDNNB_HAS_PARAMETERS={int(has_parameters)}",
    )
    return Unit("matmul/pack.c", isa, flags)


def gemv_rows(weights: str) -> int:
    """Widening all but floats takes the registers of two rows."""
    return 6 if weights in FLOATS else 4


def matmul_gemv(isa: Isa, weights: str, has_scales: bool, has_zeros: bool, vectors: int) -> Unit:
    flags = (
        *_sizes(microkernels.find(isa, "f32", in_vectors=True)),
        f"-DDNNB_WEIGHTS={c_type(weights)}",
        f"-DDNNB_VECTORS={vectors}",
        f"-DDNNB_ROWS={gemv_rows(weights)}",
        f"-DDNNB_HAS_PARAMETERS={2 if has_zeros else int(has_scales)}",
    )
    return Unit("matmul/gemv.c", isa, flags)


def matmul_dot(isa: Isa, row: Microkernel, source: str, weights: str, has_parameters: bool) -> Unit:
    types = (f"-DDNNB_SOURCE={c_type(source)}", f"-DDNNB_WEIGHTS={c_type(weights)}")
    return Unit(
        "matmul/dot.c", isa, (*_sizes(row), *types, f"-DDNNB_HAS_PARAMETERS={int(has_parameters)}")
    )


OUTER_ROWS, OUTER_VECTORS = 6, 2


def matmul_outer(isa: Isa) -> Unit:
    sizes = _sizes(microkernels.find(isa, "f32", in_vectors=True))
    tile = (f"-DDNNB_ROWS={OUTER_ROWS}", f"-DDNNB_VECTORS={OUTER_VECTORS}")
    return Unit("matmul/outer.c", isa, (*sizes, *tile))


def probe(isa: Isa, row: Microkernel) -> Unit:
    flags = (_arithmetic(row.arithmetic), *_of_matrix_unit(isa, row))
    return Unit("runtime/probe.c", isa, flags)


def _streaming(prefetches: bool) -> tuple[str, ...]:
    return () if prefetches else ("-DDNNB_NO_PREFETCH",)


def bnorm(isa: Isa, dtype: str, backward: bool, prefetches: bool = True) -> Unit:
    flags = (f"-DDNNB_DATA={c_type(dtype)}", f"-DDNNB_BACKWARD={int(backward)}")
    return Unit("bnorm/bnorm.c", isa, (*flags, *_streaming(prefetches)))


def prelu(isa: Isa, data: str, slopes: str, prefetches: bool = True) -> Unit:
    flags = (f"-DDNNB_DATA={c_type(data)}", f"-DDNNB_SLOPES={c_type(slopes)}")
    return Unit("prelu/prelu.c", isa, (*flags, *_streaming(prefetches)))


def map_pass(isa: Isa, group: str, dtype: str, prefetches: bool = True) -> Unit:
    flags = (f"-DDNNB_GROUP={group}", f"-DDNNB_DATA={c_type(dtype)}")
    return Unit("loops/map.c", isa, (*flags, *_streaming(prefetches)))


def memory_bound(name: str, isa: Isa, source: str, result: str, **flags: str | int) -> Unit:
    """A kernel on lines or windows, from data of one type to the same or to f32."""
    values = {"source": c_type(source), "result": c_type(result), **flags}
    defined = (
        f"-DDNNB_{key.upper()}={int(v) if isinstance(v, bool) else v}" for key, v in values.items()
    )
    return Unit(f"{name}.c", isa, tuple(defined))


def window(isa: Isa, kind: str, source: str, result: str, chosen: str = "u8", **forms: int) -> Unit:
    flags = dict.fromkeys(("picks", "whole", "fetches", "vectors"), 0) | {"pixels": 1} | forms
    named = {"window": f"WINDOW_{kind.upper()}", "chosen": c_type(chosen)}
    return memory_bound("loops/window", isa, source, result, **named, **flags)


def doubles(isa: Isa, kernel: str) -> Unit:
    return Unit(f"doubles/{kernel}.c", isa)
