"""The OpenCL kernels on a GPU."""

import subprocess

from benchmarks.common import COMMAND, compared, heading, records, row, total_speedup

QUANTIZED = "--dt=u8:s8:u8 --attr-scales=wei:per_oc --attr-post-ops=relu"
RUNS = ("resnet50", "resnet50 --mb 32", "mobilenet_v2 --mb 32")
MILLISECONDS = 30


def _has_gpu():
    line = "--conv --engine=gpu --mode=P --max-ms-per-prb=10 --dt=u8:s8:u8 ic4iw4oc4kw1"
    return (
        "perf,gpu,"
        in subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True).stdout
    )


def _total(found, field):
    return sum(each["count"] * each[field] for each in found)


def networks(options):
    if not _has_gpu():
        return
    yield heading(
        "`dnnbench run` ...", "Total", "Of that, launches", "TOPS", "Fastest row", "Against `lanes`"
    )
    for arguments in RUNS:
        timing = "--backend=opencl,opencl:lanes", "--mode=P", f"--max-ms-per-prb={MILLISECONDS}"
        ours = compared(records(f"run {arguments} {QUANTIZED}", *timing))
        total, launches = _total(ours, "time_median_ms"), _total(ours, "overhead_ms")
        fastest = max(each["ops"] / each["time_median_ms"] for each in ours)
        yield row(
            f"`{arguments}`", f"{total:.2f} ms", f"{launches / total:.0%}",
            f"{_total(ours, 'ops') / total / 1e9:.0f}", f"{fastest / 1e9:.0f}", total_speedup(ours),
        )  # fmt: skip
    yield row(
        f"The peak of {ours[0]['device']}", "", "", f"{ours[0]['peak_gflops'] / 1e3:.0f}", "", ""
    )
