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


def _overhead(result: Result) -> str | None:
    if not result.overhead_ms:
        return None
    return f"about {three_digits(result.overhead_ms * 1e3)} us of each call is not the operator."


def _fused(result: Result) -> str | None:
    return f"Its time holds the work of {'; '.join(result.fused)}." if result.fused else None


def explanation(result: Result, width: int = 100) -> Iterator[str]:
    parts = {
        "kernel": result.impl, "computes": result.precision, "fused": _fused(result),
        "plan": result.plan, "layouts": result.layouts,
        "bound": _bound(result), "overhead": _overhead(result), "not run": result.passed_over,
        "notes": result.notes,
    }  # fmt: skip
    for heading, text in parts.items():
        indents = {"initial_indent": f"    {heading:<9}", "subsequent_indent": " " * 13}
        yield from textwrap.wrap(printable(text or ""), width, **indents)  # type: ignore[arg-type]
