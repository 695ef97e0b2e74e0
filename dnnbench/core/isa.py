"""The instruction sets that kernels are built for."""

import os
from dataclasses import dataclass, replace

# oneDNN's levels on x86, as the bits of its dnnl_cpu_isa_t. A cap allows those whose bits it has.
ONEDNN_LEVELS = {
    "SSE41": 0x1, "AVX": 0x3, "AVX2": 0x7, "AVX2_VNNI": 0xF, "AVX2_VNNI_2": 0x1F,
    "AVX512_CORE": 0x27, "AVX512_CORE_VNNI": 0x67, "AVX512_CORE_BF16": 0xE7,
    "AVX10_1_512": 0x1EF, "AVX512_CORE_FP16": 0x1EF,
    "AVX10_1_512_AMX": 0xFEF, "AVX512_CORE_AMX": 0xFEF,
    "AVX10_1_512_AMX_FP16": 0x1FEF, "AVX512_CORE_AMX_FP16": 0x1FEF,
    "AVX10_2_512": 0x201FF, "AVX10_2": 0x201FF,
    "AVX10_2_512_AMX_2": 0x22FFF, "AVX10_2_AMX_2": 0x22FFF,
}  # fmt: skip
ONEDNN_CAPS = (*ONEDNN_LEVELS, "ADVANCED_SIMD", "SVE_128", "SVE_256", "SVE_512")


@dataclass(frozen=True)
class Isa:
    """`needs` are fields of `dnnb_features`. One with a matrix unit names the ISA whose vector
    kernels it shares, as `vector_isa`. Only the others are built with `matrix_flags`."""

    name: str
    header: str
    vector_bytes: int
    registers: int
    needs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    onednn_cap: str | None = None
    vector_isa: str | None = None
    matrix_flags: tuple[str, ...] = ()

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    @property
    def has_dot_8(self) -> bool:
        return not {"avx_vnni", "avx512_vnni", "dotprod"}.isdisjoint(self.needs)

    @property
    def dot_bf16(self) -> bool:
        return "avx512_bf16" in self.needs

    @property
    def peer_cap(self) -> str | None:
        """oneDNN's lowest level on x86 is SSE4.1."""
        return self.onednn_cap or ("SSE41" if os.uname().machine == "x86_64" else None)

    def is_within(self, onednn_cap: str | None) -> bool:
        allowed = ONEDNN_LEVELS.get(onednn_cap or "", -1)
        return not ONEDNN_LEVELS.get(self.onednn_cap or "", 0) & ~allowed

    def missing(self, features: frozenset[str]) -> str | None:
        """Why a CPU with these features cannot run the ISA, if it cannot."""
        absent = [need for need in self.needs if need not in features]
        if not absent:
            return None
        if absent[0] in _ARCHITECTURES:
            return f"needs an {_ARCHITECTURES[absent[0]]} CPU"
        lacking = [need for need in absent if not need.startswith("os_")]
        if lacking:
            return f"the CPU lacks {', '.join(lacking)}"
        return f"the OS does not save the {absent[0].removeprefix('os_')} registers"

    def using(self, features: frozenset[str]) -> "Isa":
        """With those of its optional features that are present, and their flags."""
        extras = tuple(extra for extra in self.extras if extra in features)
        flags = (flag for extra in extras for flag in _EXTRA_FLAGS[extra])
        return replace(self, extras=extras, flags=(*self.flags, *flags))

    def plus(self, name: str, features: str, *flags: str) -> "Isa":
        """With more features, which spaces separate. On x86, its name is also oneDNN's level."""
        cap = name.upper() if name.upper() in ONEDNN_LEVELS else self.onednn_cap
        needs, flags = (*self.needs, *features.split()), (*self.flags, *flags)
        return replace(self, name=name, needs=needs, flags=flags, onednn_cap=cap)


_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "AArch64"}
_EXTRA_FLAGS = {
    "f16c": ("-mf16c", "-DDNNB_F16C"),
    "avx512_vpopcntdq": ("-mavx512vpopcntdq", "-DDNNB_AVX512_VPOPCNTDQ"),
    "bf16": (),  # Only its microkernel uses it, and that has flags of its own.
}

_PORTABLE = Isa("portable", "portable.h", 16, 16)
_SSE41 = Isa("sse41", "sse41.h", 16, 16, ("x86_64", "sse41"), ("-msse4.1",), onednn_cap="SSE41")
_AVX2 = Isa(
    "avx2", "avx2.h", 32, 16,
    needs=("x86_64", "avx2", "fma", "os_ymm"),
    flags=("-mavx2", "-mfma", "-mtune=haswell"),
    extras=("f16c",),
    onednn_cap="AVX2",
)  # fmt: skip
_AVX2_VNNI = _AVX2.plus("avx2_vnni", "avx_vnni", "-mavxvnni", "-DDNNB_AVX_VNNI")
_AVX512 = Isa(
    "avx512_core", "avx512.h", 64, 32,
    needs=("x86_64", "avx512f", "avx512bw", "avx512dq", "avx512vl", "os_zmm"),
    flags=("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"),
    extras=("avx512_vpopcntdq",),
    onednn_cap="AVX512_CORE",
)  # fmt: skip
_AVX512_VNNI = _AVX512.plus("avx512_core_vnni", "avx512_vnni", "-mavx512vnni", "-DDNNB_AVX512_VNNI")
_BF16 = _AVX512_VNNI.plus("avx512_core_bf16", "avx512_bf16", "-mavx512bf16", "-DDNNB_AVX512_BF16")
_AMX = replace(
    _BF16.plus("avx512_core_amx", "amx_int8 amx_bf16 os_tile"),
    vector_isa=_BF16.name,
    matrix_flags=("-mamx-tile", "-mamx-int8", "-mamx-bf16", "-mtune=sapphirerapids"),
)
_NEON = Isa("neon", "neon.h", 16, 32, ("aarch64", "asimd"), onednn_cap="ADVANCED_SIMD")
_NEON_DOTPROD = _NEON.plus("neon_dotprod", "dotprod", "-march=armv8.2-a+dotprod", "-DDNNB_DOTPROD")
_NEON_I8MM = replace(
    _NEON_DOTPROD.plus("neon_i8mm", "i8mm"),
    extras=("bf16",),
    vector_isa=_NEON_DOTPROD.name,
    matrix_flags=("-march=armv8.2-a+dotprod+i8mm",),
)

# From slowest to fastest: the default is the last one that runs.
ISAS = {
    isa.name: isa
    for isa in (
        _PORTABLE, _SSE41, _AVX2, _AVX2_VNNI, _AVX512, _AVX512_VNNI, _BF16, _AMX,
        _NEON, _NEON_DOTPROD, _NEON_I8MM,
    )
}  # fmt: skip
