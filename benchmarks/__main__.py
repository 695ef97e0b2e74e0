"""`make bench`: measures the figures of docs/performance.md, and writes them into it."""

import argparse
from pathlib import Path

from benchmarks import (
    costs,
    fairness,
    gate,
    inner_loops,
    model_ops,
    networks,
    peers,
    plugins,
    runtimes,
    sequences,
    sweeps,
    transformers,
)

PAGE = Path(__file__).parents[1] / "docs/performance.md"
SECTIONS = {
    "setup": peers.setup,
    "networks": networks.all_sets,
    "tuned": networks.tuned_and_scaled,
    "peers": peers.against_peers,
    "matmul": transformers.whole_sets,
    "decoding": transformers.decoding,
    "model-ops": model_ops.by_driver,
    "deployed": runtimes.on_sets,
    "models": runtimes.on_models,
    "sweeps": sweeps.random_problems,
    "awkward": sweeps.awkward_shapes,
    "sequences": sequences.measure,
    "inner-loops": inner_loops.estimates,
    "opencl": peers.opencl,
    "bandwidth": peers.out_of_cache,
    "costs": costs.own_costs,
    "batches": costs.batches,
    "layer-batches": costs.layer_batches,
    "runtimes": fairness.beside_other_runtimes,
    "roof": fairness.share_of_the_roof,
    "plugins": plugins.steps,
    "blas": plugins.blas_inside_and_alone,
    "gate": gate.quiet,
    "busy-gate": gate.busy,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onednn", required=True, help="the path of libdnnl")
    parser.add_argument("--models", type=Path, required=True, help="a folder of ONNX models")
    parser.add_argument("--inputs", type=Path, help="oneDNN's tests/benchdnn/inputs, for batches")
    parser.add_argument("--seed", type=int, default=sweeps.SEED, help="of the random problems")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    options = parser.parse_args()
    options.page = PAGE
    for name in options.sections or SECTIONS:
        lines = []
        for line in SECTIONS[name](options):
            print(line, flush=True)
            lines.append(f"{line}\n")
        if lines:
            before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
            PAGE.write_text(before + start + "".join(lines) + rest[rest.index("<!-- end -->") :])


main()
