"""Data types, by benchdnn's names."""

from dnnbench.core.values import parse_word

BITS = {
    "f32": 32, "bf16": 16, "f16": 16, "s32": 32, "s16": 16, "s8": 8, "u8": 8, "bin": 1,
    "f64": 64, "f8_e5m2": 8, "f8_e4m3": 8, "e8m0": 8, "f4_e2m1": 4, "s4": 4, "u4": 4,
}  # fmt: skip
FLOATS = ("f32", "bf16", "f16")
BYTES = ("s8", "u8")
INTEGER_RANGES = {
    "s32": (-(2**31), 2**31 - 1),
    "s16": (-(2**15), 2**15 - 1),
    "s8": (-128, 127),
    "u8": (0, 255),
}
IMPLEMENTED = (*FLOATS, *INTEGER_RANGES, "bin")


def parse_dtype(text: str) -> str:
    return parse_word("data type", text, BITS, prefix="dnnl_")


def item_bytes(dtype: str) -> int:
    """Bytes per stored element. Bits are stored 32 to a word."""
    return 4 if dtype == "bin" else max(1, BITS[dtype] // 8)
