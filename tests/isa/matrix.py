"""`make test-isa`: builds and runs every ISA, natively or emulated."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dnnbench.core.isa import ISAS
from dnnbench.core.paths import KERNELS
from dnnbench.native import microkernels
from dnnbench.toolchain.compiler import BASE_FLAGS
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.tree import Unit
from tests.builds import PRECOMPILING, precompile_headers
from tests.isa import compile_check, tools, workload

HERE = Path(__file__).parent
# The oldest CPU with each ISA, which also proves that the kernels use nothing newer.
_QEMU_CPUS = {
    "sse41": "Nehalem", "neon": "cortex-a53", "neon_dotprod": "neoverse-n1",
    # SVE and pointer authentication make qemu several times slower.
    "neon_i8mm": "max,sve=off,pauth=off",
}  # fmt: skip
# These add only the dot product of bytes to an ISA. Where that one runs too, it covers the rest.
_BASES = {"neon_dotprod": "neon", "avx2_vnni": "avx2", "avx512_core_vnni": "avx512_core"}


@dataclass
class Way:
    """How to build and run an ISA's code here."""

    description: str
    compiler: str = "gcc"
    emulator: list = field(default_factory=list)
    environment: dict = field(default_factory=dict)


def _uses_extras(name):
    """avx512_core goes without VPOPCNTDQ and avx2_vnni without F16C, so that both paths run."""
    return name not in ("avx512_core", "avx2_vnni")


def choose_way(isa, folder, is_quick, emulates):
    architecture = compile_check.architecture_of(isa)
    unread = {"UNREAD_FLAGS": "-O0" * is_quick}
    runs_here = not (emulates or isa.missing(detect_machine().features))
    if isa.name in _QEMU_CPUS and not (runs_here and (is_quick or architecture == "aarch64")):
        emulator = tools.qemu_for(architecture, _QEMU_CPUS[isa.name])
        python = sys.executable if architecture == tools.HOST else tools.foreign_python(folder)
        compiler = tools.gcc_for(architecture)
        environment = {
            **unread,
            "CC": shlex.join([PRECOMPILING, compiler]),
            "DNNBENCH_WORKER": shlex.join([*emulator, str(python)]),
            "DNNBENCH_EMULATE": isa.name,
            # Some machines force a BLAS kernel, which the emulated CPU may lack.
            "OPENBLAS_CORETYPE": "NEHALEM" if architecture == "x86_64" else "ARMV8",
            # Without bytecode, each emulated worker would compile all that it imports.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        return Way(
            f"emulated (qemu, {_QEMU_CPUS[isa.name].partition(',')[0]})",
            compiler,
            emulator,
            environment,
        )
    best = detect_machine().isas()[-1]
    if isa.name in (best.name, best.vector_isa) and not emulates:
        return Way("native")  # With the default compiler, so that `make test` finds these builds.
    if runs_here:
        return Way("native", environment={**unread, "CC": shlex.join([PRECOMPILING, "gcc"])})
    compiler = str(HERE / "simde/cc")
    environment = {
        "CC": compiler,
        "SIMDE_INCLUDE": str(tools.simde_include(folder)),
        "DNNBENCH_EMULATE": ",".join([isa.name, *isa.extras * _uses_extras(isa.name)]),
    }
    return Way("emulated (SIMDe)", compiler, environment=environment)


def check_simd_layer(isa, way):
    native = way.description == "native"
    isa = isa.using(
        detect_machine().features if native else frozenset(isa.extras * _uses_extras(isa.name))
    )
    is_signed = microkernels.find(isa, "int8", in_vectors=True).a_type == "s8"
    common = [
        way.compiler, *BASE_FLAGS, *compile_check.WARNINGS, "-Wno-psabi", f"-I{KERNELS}",
        f"-I{KERNELS}/include", f"-DDOT_8_IS_SIGNED={int(is_signed)}",
    ]  # fmt: skip
    portable = (*Unit("", ISAS["portable"]).all_flags, f"-DVEC_BYTES={isa.vector_bytes}")
    operations = ["-c", str(HERE / "simd_ops.c")]
    steps = [
        [*common, *Unit("", isa).all_flags, "-DENTRY=run_isa", *operations, "-o", "isa.o"],
        [*common, *portable, "-DENTRY=run_portable", *operations, "-o", "portable.o"],
        [
            *common,
            f"-DBYTES={isa.vector_bytes}",
            str(HERE / "simd_main.c"),
            "isa.o",
            "portable.o",
            "-lm",
        ],
        [*way.emulator, "./a.out"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        for step in steps:
            environment = {**os.environ, **way.environment}
            done = subprocess.run(step, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                return [
                    f"SIMD layer (status {done.returncode}):\n{(done.stdout + done.stderr)[:3000]}"
                ]
    return []


def verify(isa, way, problems, is_quick):
    started = time.monotonic()
    # Under qemu the reference is emulated too, and takes ten times as long.
    share = (0.5 if way.emulator else 1) * (0.5 if is_quick else 1)
    passed, found = workload.run(isa.name, way.environment, problems(share))
    found += check_simd_layer(isa, way)
    if isa.vector_isa and not is_quick:
        found += workload.missed_faults(isa.name, way.environment)
    verdict = f"{'FAILED' if found else 'ok'}  ({time.monotonic() - started:.0f} s)"
    line = f"{isa.name:<18}{way.description:<32}{passed} problems  {verdict}"
    print("\n".join([line, *found]), flush=True)
    return found


def _workload(isa, way, chosen, each_driver):
    if isa.vector_isa in chosen or (isa.vector_isa and each_driver):
        return partial(workload.for_matrix_unit, each_driver=each_driver)
    if isa.name == "avx512_core_bf16" and "avx512_core" in chosen and way.description != "native":
        return workload.only_bf16
    return workload.only_int8 if _BASES.get(isa.name) in chosen else workload.everything


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="where to install")
    parser.add_argument("--quick", action="store_true", help="see docs/isas.md")
    parser.add_argument("--emulate", action="store_true", help="also what the CPU has")
    parser.add_argument("--random", type=int, default=0, help="of each driver, on a matrix unit")
    parser.add_argument("isas", nargs="*", default=list(ISAS))
    options = parser.parse_args()
    tools.install_system_packages()
    precompile_headers()
    isas = [ISAS[name] for name in options.isas]
    ways = [choose_way(isa, options.tools, options.quick, options.emulate) for isa in isas]
    loads = [
        _workload(*pair, options.isas, options.random) for pair in zip(isas, ways, strict=True)
    ]
    with tempfile.TemporaryDirectory() as kept, ThreadPoolExecutor(os.cpu_count()) as pool:
        os.environ["KEPT_ASSEMBLY"] = kept
        whole = map(compile_check.with_extras, isas)
        problems = compile_check.check(whole, options.quick)
        print("\n".join(problems) or "no warnings and no spills", flush=True)
        # The slowest go first, so that the cores end together.
        jobs = sorted(zip(isas, ways, loads, strict=True), key=lambda job: not job[1].emulator)
        problems += [
            each
            for found in pool.map(lambda job: verify(*job, options.quick), jobs)
            for each in found
        ]
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
