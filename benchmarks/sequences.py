"""The int8 multiply-adds of AVX2, in loops that read only from the first-level cache."""

import subprocess
import tempfile

from benchmarks.common import heading, row
from dnnbench.toolchain.machine import detect_machine

# With the data in ymm14: whether it is exact, its products, and its instructions for one sum.
SEQUENCES = {
    "`vpmaddubsw`, `vpmaddwd`, `vpaddd`: oneDNN's": (
        "no", 32, "vpmaddubsw ymm{t}, ymm14, ymm{w}; vpmaddwd ymm{t}, ymm{t}, ymm{w}; "
    ),
    "`vpmaddwd`, `vpaddd`: ours": ("yes", 16, "vpmaddwd ymm{t}, ymm14, ymm{w}; "),
}  # fmt: skip
ROWS, STEPS, REPEATS = 6, 4, 20000
PROGRAM = """
#include <stdio.h>
#include <time.h>
_Alignas(64) static int memory[4096];
int main(void) {
    double best = 1e9;
    for (int i = 0; i < 1000; i++) {
        struct timespec a, b;
        clock_gettime(CLOCK_MONOTONIC, &a);
        for (int j = 0; j < %d; j++)
            __asm__ volatile("%s" : : "D"(memory));
        clock_gettime(CLOCK_MONOTONIC, &b);
        const double taken = (b.tv_sec - a.tv_sec) * 1e9 + (b.tv_nsec - a.tv_nsec);
        best = taken < best ? taken : best;
    }
    printf("%%f", best);
}
"""


def _loop(products):
    for step in range(STEPS):
        yield f"vmovdqu ymm12, [rdi + {64 * step}]; vmovdqu ymm13, [rdi + {64 * step + 32}]; "
        for r in range(ROWS):
            yield f"vpbroadcastd ymm14, [rdi + {256 * (r + 1) + 4 * step}]; "
            yield products.format(t=15, w=12) + products.format(t=14, w=13)
            yield f"vpaddd ymm{2 * r}, ymm{2 * r}, ymm15; "
            yield f"vpaddd ymm{2 * r + 1}, ymm{2 * r + 1}, ymm14; "


def measure(options):
    if "avx2" not in detect_machine().features:
        return
    yield heading("Sequence", "Exact", "GOPS on one core")
    for name, (is_exact, count, products) in SEQUENCES.items():
        with tempfile.TemporaryDirectory() as folder:
            source = PROGRAM % (REPEATS, "".join(_loop(products)))
            command = ["cc", "-O2", "-masm=intel", "-xc", "-", "-o", f"{folder}/loop"]
            subprocess.run(command, input=source, text=True, check=True)
            nanoseconds = float(subprocess.check_output(f"{folder}/loop"))
        yield row(name, is_exact, round(REPEATS * STEPS * ROWS * 2 * count * 2 / nanoseconds))
