"""`make bench`: checks this machine, and measures the tables of docs/performance.md on it."""

import argparse
import sys
import traceback
from pathlib import Path

from benchmarks import (
    algorithms,
    attention,
    blocks,
    checks,
    costs,
    definitions,
    differences,
    fairness,
    gate,
    gpu,
    honest,
    inner_loops,
    model_ops,
    models,
    networks,
    peers,
    plugins,
    runtimes,
    sequences,
    sweeps,
    transformers,
)

PAGE = Path(__file__).parents[1] / "docs/performance.md"
RESULTS = Path("build/bench.md")
SECTIONS = {
    "setup": peers.setup,
    "checks": checks.every_isa,
    "networks": networks.all_sets,
    "tuned": networks.tuned_and_scaled,
    "peers": peers.against_peers,
    "matmul": transformers.whole_sets,
    "decoding": transformers.decoding,
    "block-prefill": blocks.prefill,
    "block-decoding": blocks.decoding,
    "n-bits": blocks.against_n_bits,
    "gguf": blocks.whole_models,
    "sdpa-prefill": attention.prefill,
    "sdpa-decode": attention.decoding,
    "sdpa-memory": attention.memory,
    "rope": attention.rope,
    "experts": attention.experts,
    "rnn": attention.recurrent,
    "model-ops": model_ops.by_driver,
    "deployed": runtimes.on_sets,
    "models": models.whole_runs,
    "model-layers": models.layers_alone,
    "model-costs": models.costs,
    "node-tests": models.node_tests,
    "diff-spoiled": differences.spoiled_layers,
    "diff-costs": differences.costs,
    "sweeps": sweeps.random_problems,
    "auto": algorithms.auto_against_direct,
    "awkward": sweeps.awkward_shapes,
    "sequences": sequences.measure,
    "inner-loops": inner_loops.estimates,
    "opencl": peers.opencl,
    "gpu": gpu.networks,
    "bandwidth": peers.out_of_cache,
    "costs": costs.own_costs,
    "batches": costs.batches,
    "layer-batches": costs.layer_batches,
    "runtimes": fairness.beside_other_runtimes,
    "roof": fairness.share_of_the_roof,
    "plugins": plugins.steps,
    "blas": plugins.blas_inside_and_alone,
    "op-verdicts": definitions.verdicts,
    "op-costs": definitions.costs,
    "accusations": honest.accusations,
    "gate": gate.quiet,
    "busy-gate": gate.busy,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onednn", required=True, help="the path of libdnnl")
    parser.add_argument("--llama", type=Path, required=True, help="a built checkout of llama.cpp")
    parser.add_argument("--models", type=Path, required=True, help="a folder of models")
    parser.add_argument("--inputs", type=Path, help="oneDNN's tests/benchdnn/inputs, for batches")
    parser.add_argument("--seed", type=int, default=sweeps.SEED, help="of the random problems")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--docs", action="store_true", help="also rewrite docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    options.page = PAGE if options.docs else RESULTS
    RESULTS.parent.mkdir(exist_ok=True)
    with RESULTS.open("w", buffering=1) as results:
        have_ended = [_measure(name, options, results) for name in options.sections or SECTIONS]
    print(f"wrote {RESULTS}")
    sys.exit(not all(have_ended))


def _measure(name, options, results):
    """Each line is kept as it comes, and a section that fails does not cost the others."""
    lines = []
    print(f"\n## {name}\n", file=results)
    try:
        for line in SECTIONS[name](options):
            print(line, flush=True)
            print(line, file=results)
            lines.append(f"{line}\n")
    except Exception as error:
        traceback.print_exc()
        print(f"\nThis section failed: {error!r}", file=results)
        return False
    before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    if lines and options.docs and start:
        PAGE.write_text(before + start + "".join(lines) + rest[rest.index("<!-- end -->") :])
    return True


main()
