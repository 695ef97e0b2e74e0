"""Data types, by benchdnn's names."""

from dataclasses import dataclass

from dnnbench.core.values import ceil_div, parse_word


@dataclass(frozen=True)
class DataType:
    """`storage` is its name in numpy or ml_dtypes. A float has `mantissa_bits` after the point.
    Conversion rounds to the nearest, ties to even, and an integer saturates.
    `block` is the smallest unit that is stored, as its counts of values and of bytes."""

    block: tuple[int, int]
    storage: str
    lowest: float
    highest: float
    mantissa_bits: int | None = None
    has_scales: bool = False

    @property
    def bits(self) -> int:
        """Of an element. A tensor of GGUF's blocks has their bytes as its elements."""
        return 8 if self.has_scales else 8 * self.block[1] // self.block[0]

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding a normal number to a float."""
        return 2.0 ** -(1 + (self.mantissa_bits or 0))


def _float(block: tuple[int, int], storage: str, mantissa_bits: int, highest: float) -> DataType:
    return DataType(block, storage, -highest, highest, mantissa_bits)


# GGUF's weights, by the values and the bytes of a block.
BLOCK_TYPES = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "iq4_nl": (32, 18),
    "mxfp4": (32, 17),
}  # fmt: skip
TYPES = {
    "f32": _float((1, 4), "float32", 23, (2 - 2**-23) * 2.0**127),
    "bf16": _float((1, 2), "bfloat16", 7, (2 - 2**-7) * 2.0**127),
    "f16": _float((1, 2), "float16", 10, 65504),
    "s32": DataType((1, 4), "int32", -(2**31), 2**31 - 1),
    "s16": DataType((1, 2), "int16", -(2**15), 2**15 - 1),
    "s8": DataType((1, 1), "int8", -128, 127),
    "u8": DataType((1, 1), "uint8", 0, 255),
    "bin": DataType((32, 4), "int8", -1, 1),
    "f64": _float((1, 8), "float64", 52, (2 - 2**-52) * 2.0**1023),
    "f8_e5m2": _float((1, 1), "float8_e5m2", 2, 57344),
    "f8_e4m3": _float((1, 1), "float8_e4m3fn", 3, 448),
    "e8m0": DataType((1, 1), "float8_e8m0fnu", 2.0**-127, 2.0**127, 0),
    "f4_e2m1": _float((2, 1), "float4_e2m1fn", 1, 6),
    "s4": DataType((2, 1), "int8", -8, 7),
    "u4": DataType((2, 1), "uint8", 0, 15),
    **{
        name: DataType(each, "uint8", 0, 255, has_scales=True) for name, each in BLOCK_TYPES.items()
    },
}
FLOATS = ("f32", "bf16", "f16")
MINIFLOATS = ("f8_e5m2", "f8_e4m3", "f4_e2m1")
# No instruction multiplies these, so a kernel widens them first.
NARROW = (*MINIFLOATS, "s4", "u4")
INTEGER_RANGES = {
    name: (int(each.lowest), int(each.highest))
    for name, each in TYPES.items()
    if each.mantissa_bits is None and name != "bin" and not each.has_scales
}
BYTES = ("s8", "u8")
FPMATH_MODES = ("strict", "bf16", "f16", "tf32", "any")


def parse_dtype(text: str) -> str:
    return parse_word("data type", text, TYPES, prefix="dnnl_")


def item_bytes(dtype: str) -> int:
    """Of one element, or of the word or the byte that holds several."""
    return 1 if dtype in BLOCK_TYPES else TYPES[dtype].block[1]


def bytes_of(elements: int, dtype: str) -> int:
    """Of stored elements. A layout counts bits by their words already."""
    return ceil_div(elements, 2) if TYPES[dtype].bits == 4 else elements * item_bytes(dtype)


def c_type(dtype: str) -> str:
    """Its name in dnnbench.h."""
    return f"DNNB_{dtype.upper()}"
