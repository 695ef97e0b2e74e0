"""What a difference comes to, for the terminal and the page alike."""

import json
from collections.abc import Iterator
from pathlib import Path

from dnnbench.models.differences.findings import NEGLIGIBLE, Advice, Difference, Findings, Timed
from dnnbench.report.cells import counted, small_number, three_digits
from dnnbench.report.model_summary import inputs_text

_MOST_OUTPUTS = 4


def labels(findings: Findings) -> tuple[str, str]:
    """The reference's and the candidate's, by whatever tells them apart."""
    first, second = findings.reference, findings.candidate
    files = first.problem.file, second.problem.file
    choices = (Path(files[0]).name, Path(files[1]).name), files, (first.backend, second.backend)
    return next((pair for pair in choices if pair[0] != pair[1]), ("the reference", "the other"))


def title(findings: Findings) -> str:
    (reference, candidate), side = labels(findings), findings.reference
    is_one_file = side.problem.file == findings.candidate.problem.file
    subject = f"for {Path(side.problem.file).name}" if is_one_file else f"on {side.backend}"
    dims = "".join(f", {name}={size}" for name, size in side.problem.dims)
    return f"{candidate} against {reference} {subject}{dims}, {counted(findings.threads, 'thread')}"


def error_text(error: float | None, is_nonfinite: bool = False) -> str:
    return "NaN/inf" if is_nonfinite else small_number(error)


def output_text(output: Difference) -> str:
    if output.error is None:
        return f"{output.tensor}: {output.reason or 'the reference has no finite number there'}"
    return f"{output.tensor} is {small_number(output.error)} off"


def _interval(timed: Timed) -> str:
    low, high = timed.speedup_low, timed.speedup_high
    return f" ({low:.2f} to {high:.2f})" if low and high else ""


def speed(findings: Findings) -> str:
    assert findings.timed
    timed, (_, name) = findings.timed, labels(findings)
    own, other = (
        f"{three_digits(side.time_median_ms)} ms" + f" in {side.precision}" * bool(side.precision)
        for side in (findings.candidate, findings.reference)
    )
    is_tied = (timed.speedup_low or 0) <= 1 <= (timed.speedup_high or float("inf"))
    verdict = "faster" if timed.speedup > 1 else "slower"
    verdict = "not clearly faster or slower" if is_tied else verdict
    return (
        f"{name} is {verdict}, at {timed.speedup:.2f}x{_interval(timed)}: {own}, against {other}."
    )


def outputs(findings: Findings) -> str:
    ranked = sorted(findings.outputs, key=lambda each: -each.rank)
    if ranked and all(each.error == 0 for each in ranked):
        return "The outputs are the same."
    more = len(ranked) - _MOST_OUTPUTS
    shown = [*map(output_text, ranked[:_MOST_OUTPUTS]), *[f"{more} more are closer"] * (more > 0)]
    return f"The output {'; '.join(shown)}." if shown else "No output is a tensor of numbers."


def remarks(findings: Findings) -> Iterator[str]:
    reference, candidate = findings.reference, findings.candidate
    if first := next((each for each in findings.differences if each.nonfinite), None):
        origin = f", from {first.node} ({first.op})" * bool(first.node)
        yield f"The first NaN or infinity is in {first.tensor}{origin}."
    yield from findings.notes
    yield (
        f"{reference.tensors - reference.unmatched} of the reference's {reference.tensors} tensors "
        "were compared."
        + (
            f" The other {reference.unmatched}, and {candidate.unmatched} of the candidate's, have "
            "no match, and count for the next layer that has one."
        )
        * bool(reference.unmatched or candidate.unmatched)
    )
    is_made_up = any(text.endswith("made up") for text in findings.inputs.values())
    yield inputs_text(findings.inputs) + (
        " Errors on real data may differ; give some with --inputs." * is_made_up
    )


def worst_layers(findings: Findings, most: int) -> list[Difference]:
    ranked = sorted(findings.differences, key=lambda each: -each.own_rank)
    return [each for each in ranked[:most] if each.own_rank]


def step_text(step: Advice) -> str:
    return step.option or ", ".join(step.nodes)


def advice(findings: Findings) -> str:
    """What leads to the table of steps, or stands in its place."""
    is_one_file = findings.reference.problem.path == findings.candidate.problem.path
    if findings.advice:
        return (
            "Tried, and measured:" if is_one_file else "Tried in float, each with those above it:"
        )
    if findings.error <= NEGLIGIBLE:
        return "Errors this small come from rounding in f32." * bool(findings.error)
    if not findings.tried:
        return ""
    if is_one_file:
        return "--attr-fpmath strict was tried, and does not lower the error."
    return (
        f"Of {counted(findings.tried, 'model')} with a layer in float, none had an error 5% lower. "
        "It may be spread over many layers; --tries looks at more."
    )


def exclusion(findings: Findings) -> str:
    names = findings.nodes_to_exclude
    return f"nodes_to_exclude={json.dumps(names)}" if names else ""


def verdict(findings: Findings) -> str:
    if any(each.error is None and each.reason for each in findings.outputs):
        return "FAILED: an output has NaN, infinity or another shape"
    if findings.limit is None:
        return ""
    worst = f"the worst output is {findings.error:.3g} off"
    if findings.error > findings.limit:
        return f"FAILED: {worst}, over the limit of {findings.limit:g}"
    return f"PASSED: {worst}, within the limit of {findings.limit:g}"
