"""A difference for programs: a record for each tensor, or a test case for each output."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, TextIO
from xml.etree.ElementTree import SubElement

from dnnbench.models.differences.findings import Difference, Findings, Timed
from dnnbench.report.cells import printable
from dnnbench.report.differences.sentences import output_text
from dnnbench.report.formats import csv_line, json_line
from dnnbench.report.junit import JunitSuite, junit_case

_OF_THE_WHOLE = (
    *(field.name for field in fields(Timed)), "reference_time_median_ms", "tensors", "unmatched",
    "advice",
)  # fmt: skip


def _records(findings: Findings) -> Iterator[dict[str, Any]]:
    """What holds for the whole models stands in their outputs' records."""
    assert findings.timed
    reference = findings.reference
    advice = [
        {"nodes": step.nodes, "option": step.option, "error": step.error, **vars(step.timed)}
        for step in findings.advice
    ]
    whole = (
        *vars(findings.timed).values(), reference.time_median_ms, reference.tensors,
        reference.unmatched, advice,
    )  # fmt: skip
    for each in findings.differences:
        own = zip(_OF_THE_WHOLE, whole, strict=True)
        yield vars(each) | {name: value if each.output else None for name, value in own}


def _jsonl(findings: Findings, stream: TextIO) -> None:
    stream.writelines(map(json_line, _records(findings)))


def _csv(findings: Findings, stream: TextIO) -> None:
    stream.write(",".join([*(each.name for each in fields(Difference)), *_OF_THE_WHOLE]) + "\n")
    for record in _records(findings):
        advice = json.dumps(record["advice"]) if record["output"] else None
        stream.write(csv_line(record | {"advice": advice}))


def _junit(findings: Findings, stream: TextIO) -> None:
    suite = JunitSuite()
    for each in findings.outputs:
        case, text = junit_case(["diff"], each.tensor), printable(output_text(each))
        if findings.fails(each):
            SubElement(case, "failure", message=text).text = text
        else:
            SubElement(case, "system-out").text = text
        suite.add(case)
    suite.write(stream, "dnnbench diff")


WRITERS = {"jsonl": _jsonl, "csv": _csv, "junit": _junit}
