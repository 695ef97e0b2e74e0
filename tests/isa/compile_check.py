"""Compiles every kernel with all warnings as errors, and reads its hot loops for spills."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from dnnbench.backends.native import microkernels, units
from dnnbench.core.isa import ISAS
from dnnbench.core.paths import KERNELS
from dnnbench.primitives.conv.winograd import USUAL_TILE
from dnnbench.toolchain.compiler import BASE_FLAGS
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.runtime import CRASH, ONEDNN_POOL, SCHEDULES, TEAM, THREADS, TIMER
from dnnbench.toolchain.tree import Unit
from tests.builds import PRECOMPILING, precompile_headers
from tests.isa import spills
from tests.isa.tools import HOST, gcc_for

WARNINGS = ("-Wall", "-Wextra", "-Werror")
RUNTIME = (Unit("runtime/cpu.c"), THREADS, SCHEDULES, TEAM, TIMER, CRASH, ONEDNN_POOL)


def matmul_units(isa):
    f32, int8, int16, bf16 = (
        microkernels.find(isa, kind) for kind in ("f32", "int8", "int16", "bf16")
    )
    vectors = 4 if isa.registers > 16 else 2
    return [
        units.MATMUL_GEMM,
        units.dequantize(isa),
        *(units.narrow(isa, dtype) for dtype in ("f8_e4m3", "f4_e2m1")),
        units.matmul_pack(isa, f32, "f32", transposes=True, has_parameters=False),
        units.matmul_pack(isa, bf16, "s4", transposes=False, has_parameters=True),
        units.matmul_pack(isa, int8, "s8", transposes=False, has_parameters=False),
        units.matmul_gemv(isa, "f32", False, False, vectors),
        units.matmul_gemv(isa, "u4", True, True, vectors),
        units.matmul_outer(isa),
        units.matmul_dot(isa, f32, "f32", "f32", has_parameters=False),
        units.matmul_dot(isa, int16, "u8", "s8", has_parameters=False),
    ]


def memory_bound_units(isa):
    def on_lines(name, rows, **flags):
        return units.memory_bound(name, isa, "f32", "f32", rows=rows, segments=not rows, **flags)

    return [
        units.GNORM,
        *(units.doubles(isa, kernel) for kernel in ("convert", "eltwise", "softmax")),
        units.interleave(isa),
        units.map_pass(isa, "LOADING", "s4"),
        units.window(isa, "argmax", "f32", "f32", picks=True),
        units.window(isa, "sum", "bf16", "f32", pixels=4, vectors=2),
        on_lines("loops/reduce", False, normalizes=True, fetches_columns=True),
        on_lines("softmax/forward", True, log=False),
        on_lines("softmax/backward", False, log=True),
        *(
            on_lines(f"norm/lnorm_{each}", True, shifts=True, rms=False)
            for each in ("forward", "backward")
        ),
    ]


def all_units(isa):
    """Where types change only a kernel's loads and stores, a sample of them."""
    rows = microkernels.all_of(isa)
    whole = [row for row in rows if not row.header and not row.unit]
    sources = {
        "dwconv": ("f32", "bf16", "f16", "u8", "s8", "s16"),
        **dict.fromkeys(("dwconv_wide", "dwconv_3x3"), ("f32", "u8")),
        **dict.fromkeys(
            ("nchw", "dwconv_nchw", "bwd_weights_dwconv", "bwd_weights_dwconv_3x3"), ("f32",)
        ),
    }
    f32, bytes_, pairs = (microkernels.find(isa, kind, True) for kind in ("f32", "int7", "bf16"))
    winograd = {"winograd": "f32", "winograd_bwd_weights": "f32", "winograd_integer": "s8"}
    return [
        units.CONV_GEMM,
        *matmul_units(isa),
        *memory_bound_units(isa),
        *(units.brgemm(isa, row, v + 1) for row in rows for v in range(len(row.heights))),
        *(
            units.brgemm(isa, row, v + 1, bare=True)
            for row in whole
            if row.factors in ("f32", "int16")
            for v in range(row.full_vectors)
        ),
        *(units.dot(isa, row) for row in whole if row.factors != "binary"),
        *(units.probe(isa, row) for row in rows if not row.header),
        *(units.tiled(name, isa, dtype) for name, dtypes in sources.items() for dtype in dtypes),
        *(make(isa) for make in (units.bits, units.reorder, units.epilogue, units.gradient_sums)),
        *(units.winograd(name, isa, dtype, USUAL_TILE) for name, dtype in winograd.items()),
        *(units.bwd_weights(isa, row) for row in {f32, pairs}),
        units.bwd_weights_groups(isa, "f32", 2, 3),
        units.dwconv_bytes(isa, bytes_, flips=True),
        units.by_tap(isa, "f32"),
        *[units.bwd_weights_by_tap(isa)] * any(row.is_matrix_unit for row in rows),
        units.bnorm(isa, "f32", backward=False),
        units.bnorm(isa, "bf16", backward=True),
        units.prelu(isa, "f32", "f16"),
        units.prelu(isa, "s8", "s32"),
    ]


def architecture_of(isa):
    return isa.needs[0] if isa.needs else HOST


def with_extras(isa):
    return isa.using(frozenset(isa.extras))


def compiled(command, unit, *mode):
    flags = [*BASE_FLAGS, *WARNINGS, *unit.all_flags, f"-I{KERNELS}", f"-I{KERNELS}/include"]
    arguments = [*command, *flags, *mode, str(KERNELS / unit.source), "-o", "-"]
    return subprocess.run(arguments, capture_output=True, text=True)


def _check(job):
    launcher, command, unit, is_read = job
    done = compiled((*launcher, *command), unit, "-S" if is_read else "-fsyntax-only")
    where = f"{command[0]} {unit.source} {' '.join(unit.all_flags)}"
    if done.returncode:
        return [f"{where}\n{done.stderr}"]
    # What plain C becomes is the compiler's choice, and SSE4.1 converts f16 in plain C.
    is_tuned = (
        unit.isa
        and unit.isa.name != "portable"
        and unit != units.tiled("dwconv", ISAS["sse41"], "f16")
    )
    return [f"{where}: {each}" for each in spills.complaints(done.stdout)] if is_tuned else []


def _run_all(jobs):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [each for found in pool.map(_check, jobs) for each in found]


def _has_tiles(unit):
    text = (KERNELS / unit.source).read_text()
    return unit.isa and unit.isa.name != "portable" and ("_tile_" in text or "_tiles.h" in text)


def check(isas, launcher=(PRECOMPILING,), is_quick=False):
    """Returns what is wrong. Code that an ISA shares with its base ISA is compiled only once. A
    quick check optimises only the files with tiles, and only with gcc."""
    jobs, seen = [], set()
    for isa in isas:
        architecture = architecture_of(isa)
        for command in ((gcc_for(architecture),), ("clang", f"--target={architecture}-linux-gnu")):
            for unit in (*RUNTIME, *all_units(isa)):
                own = (
                    microkernels.find(isa, "int8").a_type
                    if any("S16" in flag for flag in unit.flags)
                    else None
                )
                # These sources differ from u8 only in the instruction that loads them.
                flags = tuple(re.sub("=DNNB_S(8|16)", "=DNNB_U8", each) for each in unit.flags)
                key = (command, unit.source, flags, unit.isa and isa.header, own)
                if is_quick:
                    is_wanted = command[0] != "clang" and _has_tiles(unit)
                else:
                    is_wanted = command[0] != "clang" or isa.name != "portable"
                is_read = is_wanted and key not in seen
                # An ISA's own macros can bring warnings, so each file is parsed under them.
                is_shared = is_quick and command[0] == "clang" and not isa.vector_isa
                parsed = (command, unit.source, unit.isa and (isa.header if is_shared else isa))
                if is_read or parsed not in seen:
                    jobs.append((launcher, command, unit, is_read))
                seen |= {key, parsed}
    return _run_all(jobs)


def check_host():
    """Only the warnings that need no optimiser, which is quick enough for every edit."""
    units = (*RUNTIME, *all_units(detect_machine().isas()[-1]))
    return _run_all(((PRECOMPILING,), ("gcc",), unit, False) for unit in units)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", action="store_true", help="only gcc's warnings, for this CPU")
    parser.add_argument("isas", nargs="*", default=list(ISAS))
    options = parser.parse_args()
    precompile_headers()
    isas = [with_extras(ISAS[name]) for name in options.isas]
    found = check_host() if options.host else check(isas)
    print("\n".join(found) or "no complaints")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
