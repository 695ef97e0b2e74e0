"""Against ONNX Runtime, PyTorch and OpenVINO, on built-in sets."""

from benchmarks.common import compared, heading, mean_speedup, records, row, total_speedup
from benchmarks.transformers import WEIGHTS

PEERS = ("onnxruntime", "torch", "openvino")
INT8 = "--dt u8:s8:u8 --reduce-range"
CASES = {
    "`resnet50`": "resnet50",
    "`resnet50`, int8": f"resnet50 {INT8}",
    "`bert_base`": "bert_base",
    "`bert_base`, int8": f"bert_base {INT8}",
    **{f"`llm_decode`, {name}": f"llm_decode {options}" for name, options in WEIGHTS.items()},
}


def _ratios(arguments, peer):
    timing = "--mode=P", "--max-ms-per-prb=150"
    if not (ours := compared(records(f"run {arguments} --backend=native,{peer}", *timing))):
        return "none ran"
    lowest = min(each["speedup"] for each in ours)
    return f"{mean_speedup(ours):.2f}, {total_speedup(ours):.2f}, {lowest:.2f}"


def on_sets(options):
    yield heading("Mean, total, lowest", *(f"`{peer}`" for peer in PEERS))
    for name, arguments in CASES.items():
        yield row(name, *(_ratios(arguments, peer) for peer in PEERS))
