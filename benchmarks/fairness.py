"""Whether a peer keeps its speed beside our kernels, and whether the roof is a ceiling."""

import shutil
import statistics
import tempfile

from benchmarks.common import NEIGHBOUR, heading, neighbour, records, row

ROUNDS = 3
RESNET = "run resnet50 --mode=P --max-ms-per-prb=100"


def _peer_times(backends, compiler):
    found = records(RESNET, f"--backend={backends}", CC=compiler)
    return [each["time_median_ms"] for each in found if each["backend"].startswith("onednn")]


def beside_other_runtimes(options):
    """Whole runs take turns, and each layer's best median counts."""
    peer = f"onednn:{options.onednn}"
    cases = {"alone": (peer, "gcc")}
    cases |= {name: (f"native,{peer}", name) for name in ("gcc", "clang") if shutil.which(name)}
    rounds = [{name: _peer_times(*case) for name, case in cases.items()} for _ in range(ROUNDS)]
    best = {name: list(map(min, *(each[name] for each in rounds))) for name in cases}
    yield heading("oneDNN's time over its time alone", "Mean", "Lowest", "Highest")
    for name in list(cases)[1:]:
        ratios = [time / alone for time, alone in zip(best[name], best["alone"], strict=True)]
        cells = (statistics.geometric_mean(ratios), min(ratios), max(ratios))
        yield row(f"Beside kernels built by {name}", *(f"{cell:.3f}" for cell in cells))


def share_of_the_roof(options):
    """Each starts from an empty cache, so that no peak is left from a quiet hour."""
    yield heading("Highest share of the roof on `resnet50`", "Ours", "oneDNN")
    for name, company in (("Quiet", ["true"]), ("With a busy neighbour", NEIGHBOUR)):
        with tempfile.TemporaryDirectory() as cache, neighbour(company):
            for types in ("f32", "u8:s8:u8"):
                sides = f"--backend=native,onednn:{options.onednn}"
                found = records(RESNET, sides, f"--dt={types}", DNNBENCH_CACHE_DIR=cache)
                shares = (max(r["roofline_fraction"] or 0 for r in found[n::2]) for n in (0, 1))
                yield row(f"{name}, {types}", *(f"{share:.1%}" for share in shares))
