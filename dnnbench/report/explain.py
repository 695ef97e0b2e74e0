"""Why a row took the time that it did."""

import textwrap
from collections.abc import Iterator

from dnnbench.core.result import Result
from dnnbench.report.cells import printable, three_digits


def _bound(result: Result) -> str | None:
    if not result.bound or not result.peak_gflops or result.roof_share is None:
        return None
    unit = "GOPS" if result.unit == "GOPS" else "GFLOPS"
    peaks = f"{three_digits(result.peak_gflops)} {unit}"
    text = f"by {result.bound}, at {result.roof_share:.0%} of the roof."
    if not result.peak_gbps:
        return f"{text} The device's peak is {peaks}."
    return (
        f"{text} It does {three_digits(result.ops / max(1, result.bytes))} operations a byte; "
        f"{peaks} and {three_digits(result.peak_gbps)} GB/s from {result.memory_level} "
        f"balance at {three_digits(result.peak_gflops / result.peak_gbps)}."
    )


def explanation(result: Result, width: int = 100) -> Iterator[str]:
    fused = overhead = None
    if result.fused:
        fused = f"Its time holds the work of {'; '.join(result.fused)}."
    if milliseconds := result.overhead_ms:
        overhead = f"about {three_digits(milliseconds * 1e3)} us of each call is not the operator."
    parts = {
        "kernel": result.impl, "computes": result.precision, "fused": fused,
        "plan": result.plan, "layouts": result.layouts,
        "bound": _bound(result), "overhead": overhead, "not run": result.passed_over,
        "notes": result.notes,
    }  # fmt: skip
    for heading, text in parts.items():
        wrapper = textwrap.TextWrapper(width, f"    {heading:<9}", subsequent_indent=" " * 13)
        yield from wrapper.wrap(printable(text or ""))
