"""The example plug-ins, a BLAS inside and outside dnnbench, and the wait after an edit."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import heading, records, row

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
SHAPE, BLAS, FUSED = "128x768:768x768", "-lopenblas", "-ffp-contract=fast"
STEPS = {
    "matmul_naive.c": [""],
    "matmul_tiled.cpp": ["-DROWS=1", "", FUSED],
    "matmul_blas.c": [BLAS],
}
BLAS_SIZES = ((64, 256, 256), (128, 768, 768), (384, 768, 3072), (1024, 1024, 1024))
TURNS = 5


def _beside_ours(plugin, flags, shape):
    sides = f"--backend=plugin:{plugin},native"
    return records(f"matmul {shape}", sides, f"--plugin-flags={flags}")[0]


def has_blas():
    command = ["cc", "-E", "-include", "cblas.h", "-xc", "/dev/null"]
    return subprocess.run(command, capture_output=True).returncode == 0


def steps(options):
    yield heading(
        f"`matmul {SHAPE}`", "`--plugin-flags`", "GFLOPS", "Of our speed", "Seconds after an edit"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, choices in STEPS.items():
            for flags in (each for each in choices if each != BLAS or has_blas()):
                copy, text = Path(folder, name), (EXAMPLES / name).read_text()
                copy.write_text(text)
                found = _beside_ours(copy, flags, SHAPE)
                copy.write_text(f"{text}\nint edited = {time.time_ns() % 10**9};\n")
                started = time.monotonic()
                _beside_ours(copy, flags, SHAPE)
                figures = (
                    round(found["gflops"]),
                    found["speedup"],
                    f"{time.monotonic() - started:.1f}",
                )
                yield row(f"`{name}`", flags and f"`{flags}`", *figures)


def blas_inside_and_alone(options):
    if not has_blas():
        return
    yield heading("Its time inside over its time alone", "Shortest call", "Median call")
    with tempfile.TemporaryDirectory() as folder:
        loop, source = f"{folder}/loop", Path(__file__).with_name("blas_loop.c")
        subprocess.run(["cc", "-O2", source, "-o", loop, BLAS], check=True)
        for m, k, n in BLAS_SIZES:
            shape, turns = f"{m}x{k}:{k}x{n}", []
            for _ in range(TURNS):
                alone = subprocess.check_output([loop, str(m), str(k), str(n)]).split()
                inside = _beside_ours(EXAMPLES / "matmul_blas.c", BLAS, shape)
                times = inside["time_min_ms"], inside["time_median_ms"]
                turns.append([own / float(other) for own, other in zip(times, alone, strict=True)])
            yield row(f"`{shape}`", *map(statistics.median, zip(*turns, strict=True)))
