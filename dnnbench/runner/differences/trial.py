"""The steps of a difference. The parent asks for each in turn, and so can say how far it is."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.settings import Settings
from dnnbench.models.differences.findings import NEGLIGIBLE, Advice, Difference, Findings, Timed
from dnnbench.models.differences.layers import Part, layers_of
from dnnbench.models.differences.matching import matched
from dnnbench.models.differences.mixing import Mixer
from dnnbench.models.inputs import feeds_of
from dnnbench.models.kinds import PRODUCTS, kind_of
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Step, precision_of
from dnnbench.runner.differences.advice import WORTHWHILE, Layers, Search
from dnnbench.runner.differences.sides import Runner, timed_in_turns
from dnnbench.runner.differences.walk import NONFINITE, Walk, error_of
from dnnbench.runner.jobs import WorkerConfig

# Exposed tensors change which nodes are fused, and with that the error, but not by this much.
_UNEXPLAINED = 3


def _milliseconds(parts: Sequence[Part], steps: Sequence[Step]) -> Counter[int]:
    """By layer. A kernel that spans several counts for its product, or else for the last."""
    owners = {node.name: n for n, part in reversed([*enumerate(parts)]) for node in part.nodes}
    nodes, times = parts[0].skeleton.index.nodes, Counter[int]()
    for step in steps:
        own = [name for name in step.nodes if name in owners]
        products = [name for name in own if kind_of([nodes[name].op_type]) in PRODUCTS]
        if own:
            times[max(owners[name] for name in products or own)] += step.milliseconds  # type: ignore[assignment]
    return times


class DifferenceTrial:
    """The backends of `config` are the reference's and the candidate's."""

    def __init__(
        self, findings: Findings, config: WorkerConfig, settings: Settings, folder: Path
    ) -> None:
        self._findings, self._settings = findings, settings
        self._reference = Runner(findings.reference, "reference", folder)
        self._candidate = Runner(findings.candidate, "candidate", folder)
        self._runners = self._reference, self._candidate
        skeletons = self._reference.skeleton, self._candidate.skeleton
        self._layers = layers_of(*skeletons, matched(*skeletons))
        self._by_layer: dict[int, Difference] = {}
        for runner, spec in zip(self._runners, config.backends, strict=True):
            runner.start(spec, config)
        for runner in self._runners:
            runner.await_start()

    def _outputs_of(self, runner: Runner) -> Tensors:
        problem = runner.side.problem
        with runner.running():
            outputs = runner.outputs(runner.copy if problem.draws_noise else problem)
            runner.models.unload()
        return outputs

    def _output_differences(self, outputs: Tensors) -> list[Difference]:
        errors = {name: error_of(outputs.get(name), self._wanted[name]) for name in self._wanted}
        return [
            Difference(name, error=error, output=True, nonfinite=reason == NONFINITE, reason=reason)
            for name, (error, reason) in errors.items()
        ]

    def _timed(self, problem: ModelProblem) -> tuple[float, Timed]:
        first = self._reference.loaded(self._reference.side.problem)
        with self._candidate.running():
            return timed_in_turns(first, self._candidate.loaded(problem), self._settings)

    def compare_outputs(self) -> None:
        """Of the files as they are."""
        findings = self._findings
        self._wanted = self._outputs_of(self._reference)
        findings.differences = self._output_differences(self._outputs_of(self._candidate))
        findings.reference.time_median_ms, findings.timed = self._timed(findings.candidate.problem)
        findings.candidate.time_median_ms = findings.timed.time_median_ms
        for runner in self._runners:
            runner.models.unload()

    def compare_layers(self) -> None:
        findings, outputs = self._findings, {e.tensor: e for e in self._findings.differences}
        walk = Walk(*self._runners, [feeds_of(each.side.problem) for each in self._runners])
        with self._candidate.running():
            found = enumerate(walk.differences(self._layers))
            self._by_layer = {number: each for number, each in found if each}
        error, chained = findings.error, [0.0]
        for each in (each for each in self._by_layer.values() if each.tensor in outputs):
            chained.append(each.rank)
            whole = outputs.pop(each.tensor)
            each.error, each.nonfinite, each.reason = whole.error, whole.nonfinite, whole.reason
            each.output = True
        findings.differences = [*self._by_layer.values(), *outputs.values()]
        if walk.refusals:
            findings.notes.append(f"Some layers have no error, since {walk.refusals[0]}.")
        elif error > _UNEXPLAINED * max(*chained, NEGLIGIBLE):
            findings.notes.append(
                f"Run a layer at a time, the outputs are only {max(chained):.2g} off. The rest of "
                "the error arises where the runtime fuses or rewrites nodes, and no layer shows it."
            )
        are_finite = all(np.isfinite(each).all() for each in self._wanted.values())
        if walk.first_nonfinite and not are_finite:
            findings.notes.append(
                f"The reference itself has NaN or infinity, first in {walk.first_nonfinite}. Those "
                "values are not compared."
            )
        self._count_unmatched()

    def _count_unmatched(self) -> None:
        compared = [self._layers[number] for number in self._by_layer]
        results = [[e.reference.result for e in compared], [e.candidate.result for e in compared]]
        for runner, probes in zip(self._runners, results, strict=True):
            skeleton = runner.skeleton
            real = {value for value in skeleton.operations if skeleton.probe(value)}
            seen = {skeleton.values.get(probe.name) for probe in probes}
            runner.side.tensors, runner.side.unmatched = len(real), len(real - seen)

    def profile(self) -> None:
        parts = [[e.reference for e in self._layers], [e.candidate for e in self._layers]]
        for runner, own, field in zip(
            self._runners, parts, ("reference_ms", "candidate_ms"), strict=True
        ):
            with runner.running(), suppress(Unsupported):
                seconds = self._settings.profile_seconds
                steps = runner.models.profile(runner.copy, runner.folder / "profile", seconds)
                runner.side.precision = precision_of(steps)
                for number, milliseconds in _milliseconds(own, steps).items() if own else ():
                    if number in self._by_layer:
                        setattr(self._by_layer[number], field, round(milliseconds, 5))

    def _error_of(self, problem: ModelProblem) -> float:
        differences = self._output_differences(self._candidate.outputs(problem))
        return max((each.rank for each in differences), default=0)

    def _advise_strictness(self) -> None:
        findings, candidate = self._findings, self._candidate
        problem = candidate.side.problem.but(fpmath="strict")
        checked = replace(candidate.copy, fpmath="strict") if problem.draws_noise else problem
        error, findings.tried = self._error_of(checked), 1
        if error < WORTHWHILE * findings.error:
            findings.advice.append(
                Advice([], error, self._timed(problem)[1], "--attr-fpmath strict")
            )

    def _advise_layers(self, most: int) -> None:
        findings, mixer, chosen = self._findings, Mixer(self._layers), Layers()

        def error_with(layers: Layers) -> float:
            try:
                return self._error_of(self._candidate.saved(mixer.mixed(layers), "tried"))
            except (Unsupported, KernelError) as reason:
                refusals.append(str(reason))
                return math.inf

        refusals: list[str] = []
        search = Search(mixer, self._by_layer, error_with)
        for layers, error in search.steps(findings.error, findings.limit or 0, most):
            problem = self._candidate.saved(mixer.mixed(layers), "advised")
            names = mixer.node_names(layers - chosen)
            findings.advice.append(Advice(names, error, self._timed(problem)[1]))
            findings.mixed, chosen = problem.path, layers
            self._reference.models.unload()
        for number in chosen & self._by_layer.keys():
            self._by_layer[number].advised = True
        findings.tried = search.tried - len(refusals)
        if refusals:
            findings.notes.append(f"Some layers could not be tried in float: {refusals[0]}")

    def advise(self, most: int) -> Findings:
        """It tries the `most` layers with the highest errors of their own."""
        findings = self._findings
        if most and self._layers and findings.error > max(NEGLIGIBLE, findings.limit or 0):
            with self._candidate.running():
                if findings.reference.problem.path == findings.candidate.problem.path:
                    self._advise_strictness()
                else:
                    self._advise_layers(most)
        return findings
