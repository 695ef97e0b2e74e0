"""What `dnnbench diff` found, in each output format."""

from typing import TextIO

from dnnbench.models.differences.findings import Findings
from dnnbench.report.differences import readable, records


def write_findings(findings: Findings, format_: str, stream: TextIO, lists_all: bool) -> None:
    """Without `lists_all`, people get only the worst layers."""
    if format_ == "html":
        from dnnbench.report.differences.page import render

        stream.write(render(findings))
    elif format_ in records.WRITERS:
        records.WRITERS[format_](findings, stream)
    else:
        readable.WRITERS[format_](findings, stream, lists_all)
