"""Every library that the native backend builds."""

from dnnbench.core.isa import Isa
from dnnbench.primitives.conv.panels import has_three_vector_tiles, six_row_vectors
from dnnbench.toolchain.tree import Unit


def c_type(dtype: str) -> str:
    return f"DNNB_{dtype.upper()}"


def _arithmetic(name: str) -> str:
    return f"-DDNNB_ARITHMETIC_{name.upper()}"


def _tiles(isa: Isa, arithmetic: str) -> tuple[str, ...]:
    return _arithmetic(arithmetic), f"-DDNNB_SIX_ROW_VECTORS={six_row_vectors(isa, arithmetic)}"


def _all_tiles(isa: Isa, arithmetic: str) -> tuple[str, ...]:
    wide = ("-DDNNB_THREE_VECTOR_TILES",) if has_three_vector_tiles(isa, arithmetic) else ()
    return *_tiles(isa, arithmetic), *wide


def probe(isa: Isa, arithmetic: str) -> Unit:
    return Unit("runtime/probe.c", isa, (_arithmetic(arithmetic),))


def reorder(isa: Isa) -> Unit:
    return Unit("reorder/reorder.c", isa)


def epilogue(isa: Isa) -> Unit:
    return Unit("ukernel/epilogue.c", isa)


def gemm(isa: Isa, arithmetic: str) -> Unit:
    return Unit("conv/gemm.c", isa, _all_tiles(isa, arithmetic))


def lanewise(isa: Isa, arithmetic: str) -> Unit:
    return Unit("conv/lanewise.c", isa, _tiles(isa, arithmetic))


def planar(isa: Isa) -> Unit:
    return Unit("conv/planar.c", isa, _tiles(isa, "f32"))


def winograd(isa: Isa, dtype: str) -> Unit:
    if "f" in dtype:
        return Unit("conv/winograd.c", isa, _tiles(isa, "f32"))
    flags = (*_tiles(isa, "s16"), f"-DDNNB_SOURCE={c_type(dtype)}")
    return Unit("conv/winograd_integer.c", isa, flags)


def gradient(isa: Isa) -> Unit:
    return Unit("conv/gradient.c", isa, _all_tiles(isa, "f32"))


def gradient_depthwise(isa: Isa) -> Unit:
    return Unit("conv/gradient_depthwise.c", isa, (_arithmetic("f32"),))


def depthwise(isa: Isa, dtype: str) -> Unit:
    tiles = _tiles(isa, "f32" if "f" in dtype else "s16")
    return Unit("conv/depthwise.c", isa, (*tiles, f"-DDNNB_SOURCE={c_type(dtype)}"))


def sliding(isa: Isa, dtype: str) -> Unit:
    return Unit("conv/sliding.c", isa, depthwise(isa, dtype).flags)


def rolling(isa: Isa, dtype: str) -> Unit:
    return Unit("conv/rolling.c", isa, depthwise(isa, dtype).flags)


def gradient_rolling(isa: Isa) -> Unit:
    return Unit("conv/gradient_rolling.c", isa)


def bits(isa: Isa) -> Unit:
    return Unit("binconv/bits.c", isa)


def bit_tiles(isa: Isa, arithmetic: str) -> Unit:
    if arithmetic == "nibbles":
        return Unit("binconv/nibbles.c", isa, _tiles(isa, arithmetic))
    return gemm(isa, arithmetic)


def bnorm(isa: Isa, dtype: str, backward: bool) -> Unit:
    flags = (f"-DDNNB_DATA={c_type(dtype)}", f"-DDNNB_BACKWARD={int(backward)}")
    return Unit("bnorm/bnorm.c", isa, flags)


def prelu(isa: Isa, data: str, slopes: str) -> Unit:
    flags = (f"-DDNNB_DATA={c_type(data)}", f"-DDNNB_SLOPES={c_type(slopes)}")
    return Unit("prelu/prelu.c", isa, flags)


def all_units(isa: Isa) -> list[Unit]:
    """Of bnorm and prelu, whose types only change their loads and stores, a sample."""
    arithmetics = ["f32", "s16", *["dot8"] * bool(isa.dot8), *["bf16"] * isa.dot_bf16]
    bit_arithmetics = ["bits"] * isa.counts_bits + ["nibbles"] * ("x86_64" in isa.needs)
    return [
        bnorm(isa, "f32", backward=False),
        bnorm(isa, "bf16", backward=True),
        prelu(isa, "f32", "f16"),
        prelu(isa, "s8", "s32"),
        *(make(isa, arithmetic) for make in (bit_tiles, probe) for arithmetic in bit_arithmetics),
        *[probe(isa, "saturating")] * ("x86_64" in isa.needs),
        planar(isa),
        *(make(isa) for make in (bits, reorder, epilogue, gradient, gradient_depthwise)),
        *(winograd(isa, dtype) for dtype in ("f32", "s8")),
        *(make(isa, arithmetic) for make in (gemm, lanewise, probe) for arithmetic in arithmetics),
        *(depthwise(isa, dtype) for dtype in ("f32", "bf16", "f16", "u8", "s8", "s16")),
        gradient_rolling(isa),
        *(make(isa, dtype) for make in (sliding, rolling) for dtype in ("f32", "u8")),
    ]
