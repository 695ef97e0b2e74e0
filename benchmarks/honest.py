"""Whether honest kernels are ever taken for ones that remember."""

import tempfile
from pathlib import Path

from benchmarks.common import NEIGHBOUR, heading, neighbour, records, row
from benchmarks.plugins import BLAS, EXAMPLES, has_blas

# From about a microsecond to a tenth of a second.
PRODUCTS = (
    "{1..32*2}x16:16x16 {1..64*4}x64:64x64 {1..256*4}x256:256x256 {1..256*4}x1024:1024x1024 "
    "1x4096:4096x4096 1024x1024:1024x1024 2048x2048:2048x2048"
)
REPEATS = 2


def _runs(options, folder):
    numpy = Path(folder, "product.py")
    numpy.write_text("def run(problem, src, wei):\n    return src @ wei\n")
    libraries = f"native,onednn:{options.onednn}"
    blas = f",plugin:{EXAMPLES}/matmul_blas.c" * has_blas()
    yield (
        f"matmul {PRODUCTS}",
        f"--backend={libraries},plugin:{numpy}{blas}",
        f"--plugin-flags={BLAS * has_blas()}",
    )
    yield "softmax {1..4096*8}x256", f"--backend={libraries},plugin:{EXAMPLES}/softmax.py"
    yield "pool mb1ic{4..256*4}ih56kh3sh2ph1", f"--backend={libraries}"
    branching = Path(__file__).with_name("branching.c")
    yield "eltwise --alg=relu {1..4096*4}x256", f"--backend={libraries},plugin:{branching}"


def accusations(options):
    yield heading("Machine", "Runs", "Shortest call, ms", "Longest call, ms", "Failed")
    for name, company in (("Quiet", ["true"]), ("With a busy neighbour", NEIGHBOUR)):
        with tempfile.TemporaryDirectory() as folder, neighbour(company):
            runs = list(_runs(options, folder)) * REPEATS
            found = [each for run in runs for each in records(*run)]
        times = [each["time_median_ms"] for each in found if each["status"] == "PASSED"]
        failed = [each for each in found if each["status"] != "PASSED"]
        for each in failed:
            print(each["reason"], each["repro"])
        yield row(name, len(found), f"{min(times):.2g}", f"{max(times):.0f}", len(failed))
