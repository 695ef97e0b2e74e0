"""The inner loops that no machine of ours can time: their instructions, and llvm-mca's estimate."""

import re
import shutil
import subprocess
from collections import Counter

from benchmarks.common import heading, row
from dnnbench.core.isa import ISAS
from dnnbench.native import microkernels
from tests.isa import compile_check, spills, tools

# Each instruction, with its multiply-adds.
LOOPS = (
    ("neon", "f32", "fmla", 4),
    ("neon_dotprod", "int8", "sdot", 16),
    ("neon_i8mm", "int8", "usmmla", 32),
    ("neon_i8mm", "bf16", "bfmmla", 16),
)
CPUS = ("neoverse-n2", "neoverse-v1", "neoverse-v2")
# Before LLVM 17, these CPUs borrow the model of a Cortex-A57.
MCA_VERSIONS, ITERATIONS = range(30, 16, -1), 300


def _hottest_loop(isa, factors, multiply):
    kernel = microkernels.find(isa, factors)
    unit = kernel.library(kernel.source, isa, bare=False, vectors=len(kernel.heights))
    compiler = tools.gcc_for(compile_check.architecture_of(isa))
    text = compile_check.compiled((compiler,), unit, "-S").stdout
    lines = [line.strip() for line in text.splitlines()]
    loops = (
        lines[lines.index(f"{branch[1]}:") + 1 : end + 1]
        for end, line in enumerate(lines)
        if (branch := re.fullmatch(r"b\w+\s+(\.L\d+)", line))
    )
    best = max(loops, key=lambda loop: _count(loop, multiply) / (len(loop) + 50))
    return [line for line in best if line and line[0] not in ".#/"]


def _count(loop, name):
    return sum(line.startswith(name) for line in loop)


def _cycles(mca, cpu, loop):
    command = [mca, "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    said = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.search(r"Total Cycles:\s+(\d+)", said)[1]) / ITERATIONS


def estimates(options):
    mca = next(filter(None, (shutil.which(f"llvm-mca-{n}") for n in MCA_VERSIONS)), None)
    if not mca or not shutil.which(tools.gcc_for(tools.FOREIGN)):
        return
    names = (cpu.removeprefix("neoverse-").upper() for cpu in CPUS)
    yield heading("Loop", "Instructions", "Multiplies", "Loads", "Spills", *names)
    for name, factors, multiply, products in LOOPS:
        isa = compile_check.with_extras(ISAS[name])
        loop = _hottest_loop(isa, factors, multiply)
        multiplies = Counter(line.split()[0] for line in loop)[multiply]
        rates = [round(multiplies * products / _cycles(mca, cpu, loop)) for cpu in CPUS]
        stores = sum(bool(spills.VECTOR_STORE.match(line)) for line in loop)
        loads = _count(loop, "ld")
        yield row(f"`{name}`, `{multiply}`", len(loop), multiplies, loads, stores, *rates)
