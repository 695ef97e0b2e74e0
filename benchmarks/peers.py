"""The machine, and each kernel family against its peer."""

import subprocess
from importlib.metadata import version

from benchmarks.checks import has_opencl
from benchmarks.common import (
    COMMAND,
    HAS_BF16,
    compared,
    heading,
    mean_speedup,
    records,
    row,
    total_speedup,
)
from dnnbench.toolchain.machine import detect_machine

MILLISECONDS = 150
BLOCKED = "aBx16b" if detect_machine().isas()[-1].lanes == 16 else "aBx8b"
OLDER_ISAS = [isa for isa in detect_machine().isas()[-2::-1] if isa.name in ("sse41", "avx2")]
HAS_AVX2 = any(isa.name == "avx2" for isa in detect_machine().isas())
WITHOUT_VNNI = ("resnet50", "mobilenet_v2") * HAS_AVX2
INT8 = "--dt u8:s8:u8"
QUANTIZED = "--attr-scales src:common:0.25+wei:per_oc+dst:common:2 --attr-zero-points src:common:3"

COMPARISONS = [
    "resnet50",
    "resnet50 --mb 8",
    *(f"resnet50 --isa {isa.name}" for isa in OLDER_ISAS),
    "resnet50 --attr-post-ops sum+relu",
    "resnet50 --mb 8 --dir BWD_D",
    "resnet50 --mb 8 --dir BWD_WB",
    "resnet50 --alg auto",
    "resnet50 --alg auto --match kh3ph1",
    "resnet50 --alg auto --mb 8 --dir BWD_WB",
    *(
        f"resnet50 --dt bf16 --mb 8 --dir {each}"
        for each in ("FWD_B", "BWD_D", "BWD_WB") * HAS_BF16
    ),
    "mobilenet_v2",
    "mobilenet_v2 --match _dw",
    f"resnet50 {INT8}",
    f"resnet50 {INT8} {QUANTIZED}",
    f"mobilenet_v2 {INT8}",
    *(f"{each} {INT8} --isa avx2 --reduce-range" for each in WITHOUT_VNNI),
    *(f"{each} {INT8} --isa avx2 --alg auto" for each in WITHOUT_VNNI[:1]),
    "bireal18",
    *(
        f"resnet50_bnorm --dir {direction} --tag {tag}"
        for direction in ("FWD_D", "BWD_DW")
        for tag in ("abx", "axb", BLOCKED)
    ),
    *(f"prelu --dir {d} --stag {tag}:any" for d in ("FWD_D", "BWD_DW") for tag in ("abx", "axb")),
]
OUT_OF_CACHE = [
    *(
        f"bnorm --dir FWD_I --flags GCH --tag {tag} mb48ic256ih56"
        for tag in ("abx", "axb", BLOCKED)
    ),
    *(f"prelu --stag {tag}:any 48x256x56x56:1x256x1x1" for tag in ("abx", "axb")),
    "eltwise --dir FWD_I --alg relu 48x256x56x56",
    "binary --alg add 32x256x56x56:32x256x56x56",
    "lnorm --dir FWD_I --flags CH 48x1024x768",
    "softmax --dir FWD_I --axis 3 12x12x512x512",
    *(f"pool --dir FWD_I --tag {tag} mb32ic128ih112kh2sh2" for tag in ("abx", "axb")),
    "reorder --ddt bf16 48x256x56x56",
    *(f"concat --stag {tag} 48x192x56x56:48x64x56x56" for tag in ("abx", "axb")),
    "sum 32x256x56x56",
    *(f"shuffle --group 116 --tag {tag} 48x232x56x56" for tag in ("abx", "axb")),
]


def _info(backends):
    return subprocess.check_output([*COMMAND, "info", f"--backend={backends}"], text=True)


def setup(options):
    lines = (
        line.strip().partition("  ")
        for line in _info(f"onednn:{options.onednn},opencl").splitlines()
    )
    facts = {key: value.strip().removeprefix("yes: ") for key, _, value in lines}
    yield f"{row('Set-up', '')}\n|---|---|"
    isa = detect_machine().isas()[-1].name
    yield row("CPU", f"{facts['CPU']}, {isa}, {facts['threads']} threads; {facts['caches']}")
    yield row(
        "Measured peaks",
        f"{facts['f32 GFLOPS']} GFLOPS; {facts['memory copy GB/s']} GB/s for a copy",
    )
    yield row("Compiler", facts["compiler"])
    yield row("Peers", f"oneDNN {facts['onednn'].split(',')[0]}; OpenVINO {version('openvino')}")
    yield row("OpenCL", facts["opencl"].partition(". ")[0])


def _comparison(arguments, *more):
    found = records(f"run {arguments}", "--mode=P", f"--max-ms-per-prb={MILLISECONDS}", *more)
    if not (ours := compared(found)):
        return row(f"`{arguments}`", "no row ran on both sides", "", "", "", "")
    unit = ours[0]["unit"]
    work = sum(r["count"] * r["bytes" if unit == "GB/s" else "ops"] for r in ours)
    rate = work / sum(r["count"] * r["time_min_ms"] for r in ours) / 1e6
    return row(
        f"`{arguments}`", mean_speedup(ours), min(each["speedup"] for each in ours),
        total_speedup(ours), f"{len(ours)} of {len(found) // 2}", f"{rate:.0f} {unit}",
    )  # fmt: skip


_HEADING = heading("`dnnbench run` ...", "Mean", "Lowest", "Total", "Rows", "Ours")


def against_peers(options):
    yield _HEADING
    for arguments in COMPARISONS:
        peer = "openvino" if arguments == "bireal18" else f"onednn:{options.onednn}"
        yield _comparison(arguments, f"--backend=native,{peer}")


def opencl(options):
    if not has_opencl():
        return
    yield _HEADING
    for other in ("opencl:baseline", "native"):
        yield _comparison(f"resnet50 --dt u8:s8:u8 --backend opencl,{other}")
    found = records("run resnet50 --dt u8:s8:u8 --backend opencl --mode P --max-ms-per-prb 50")
    times = [each["count"] * each["time_min_ms"] for each in found]
    at_roof = sum(t * (r["roofline_fraction"] or 0) for t, r in zip(times, found, strict=True))
    yield row(
        f"The roof's share, on {found[0]['device']}", "", "", f"{at_roof / sum(times):.0%}", "", ""
    )


def out_of_cache(options):
    """The copy gets another chance before each of three rounds, and the median one is shown."""
    rounds = []
    for _ in range(3):
        _info("native")
        rounds.append([records(each, "--mode=P")[0] for each in OUT_OF_CACHE])
    yield heading("`dnnbench` ...", "GB/s", "Of the copy")
    for arguments, *found in zip(OUT_OF_CACHE, *rounds, strict=True):
        record = sorted(found, key=lambda each: each["gbps"])[1]
        share = record["roofline_fraction"]
        yield row(f"`{arguments}`", f"{record['gbps']:.1f}", f"{share:.0%}" if share else "no roof")
