"""Which steps of a runtime's profile belong to which layer of the model.

A runtime cuts a model otherwise than we do. Each of its steps goes to the layer with the most work
among those that it touches, and that layer then holds the time of the others too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from statistics import fmean

from dnnbench.models.kinds import CONVERSION, LAYOUT, kind_of
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Step, total_ms

_MOST_OCCURRENCES = 6
_LEFT_OUT = "nodes that are left out"
Occurrence = tuple[int, int]
"""The number of a layer, and which of its occurrences."""


@dataclass(frozen=True)
class LayerNodes:
    """A problem, as `DRIVER PROBLEM`, with the nodes of each place where the model has it."""

    problem: str
    name: str
    ops: int
    occurrences: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class InModel:
    """What a layer knows of its model. One from a stored set knows only the first two.

    With `layers`, of which it is number `index`, a runtime is timed on the model's own nodes.
    `left_out` are the nodes with work that no layer does.
    """

    file: str
    touched_bytes: int
    whole: ModelProblem | None = None
    layers: tuple[LayerNodes, ...] = ()
    index: int = 0
    left_out: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Placement:
    """A layer inside the model, on one runtime.

    `steps` and `nodes` are those of a few `occurrences` that stand for all, and `milliseconds` is
    the mean of all.
    `fused` has the other layers whose work these steps do, and how often for each occurrence.
    `host` is the layer that does this one's, if it has no steps of its own. `coverage` is the share
    of all layers together.
    """

    steps: tuple[Step, ...] = ()
    nodes: frozenset[str] = frozenset()
    occurrences: int = 1
    milliseconds: float | None = None
    share: float | None = None
    fused: dict[str, float] = field(default_factory=dict)
    host: str | None = None
    coverage: float | None = None


def _owners(
    steps: Sequence[Step], layers: Sequence[LayerNodes]
) -> tuple[dict[str, Occurrence], dict[Occurrence, Occurrence]]:
    """Of each step; and for each occurrence, the owner of a step that touches it."""
    holders = defaultdict[str, list[Occurrence]](list)
    for number, layer in enumerate(layers):
        for turn, nodes in enumerate(layer.occurrences):
            for node in nodes:
                holders[node].append((number, turn))
    kinds = [kind_of([layer.problem.partition(" ")[0]]) for layer in layers]
    owners, hosts = dict[str, Occurrence](), dict[Occurrence, Occurrence]()
    for step in steps:
        if touched := [each for node in step.nodes for each in holders.get(node, ())]:
            owner = max(
                touched, key=lambda each: (kinds[each[0]] == step.kind, layers[each[0]].ops)
            )
            owners[step.name] = owner
            hosts |= {each: owner for each in touched if each not in hosts}
    # What only brings a layer's operands into the form that it takes is part of that layer.
    for step in reversed(steps):
        readers = {owners.get(name) for name in step.readers}
        is_helper = step.name not in owners and step.kind in (LAYOUT, CONVERSION)
        if is_helper and len(readers) == 1 and (reader := readers.pop()):
            owners[step.name] = reader
    return owners, hosts


def _representatives(occurrences: Mapping[int, Sequence[Step]]) -> list[int]:
    """A runtime may give one layer different kernels in different places. Each is there in about
    its proportion, with the occurrences that are nearest to its mean time."""
    by_kernel = defaultdict[str, dict[int, float]](dict)
    for turn, steps in occurrences.items():
        by_kernel[max(steps, key=lambda step: step.milliseconds).op][turn] = total_ms(steps)
    step = max(math.gcd(*map(len, by_kernel.values())), len(occurrences) / _MOST_OCCURRENCES)
    chosen = []
    for times in by_kernel.values():
        mean = fmean(times.values())
        distances = sorted((abs(time - mean), turn) for turn, time in times.items())
        chosen += [turn for _, turn in distances[: max(1, round(len(times) / step))]]
    return sorted(chosen)


def placements(
    steps: Sequence[Step], layers: Sequence[LayerNodes], left_out: Set[str] = frozenset()
) -> list[Placement]:
    owners, hosts = _owners(steps, layers)
    owned = defaultdict[Occurrence, list[Step]](list)
    for step in (step for step in steps if step.name in owners):
        owned[owners[step.name]].append(step)
    absorbed = [(each, host) for each, host in hosts.items() if each not in owned]
    fused = defaultdict[int, Counter[str]](Counter)
    for (number, _), (host, _) in absorbed:
        fused[host][layers[number].problem] += 1
    for (number, _), own in owned.items():
        if not left_out.isdisjoint(node for step in own for node in step.nodes):
            fused[number][_LEFT_OUT] += 1
    host_names = {number: layers[host].name for (number, _), (host, _) in absorbed}
    whole, found = total_ms(steps), []
    for number, layer in enumerate(layers):
        turns = [turn for turn in range(len(layer.occurrences)) if (number, turn) in owned]
        if not turns:
            found.append(Placement(host=host_names.get(number)))
            continue
        mean = fmean(total_ms(owned[number, turn]) for turn in turns)
        chosen = _representatives({turn: owned[number, turn] for turn in turns})
        own = [step for turn in chosen for step in owned[number, turn]]
        nodes = {node for turn in chosen for node in layer.occurrences[turn]}
        found.append(
            Placement(
                tuple(own), frozenset(nodes.union(*(step.nodes for step in own))), len(chosen),
                mean, mean * len(turns) / whole if whole else None,
                {problem: count / len(turns) for problem, count in fused[number].items()},
            )
        )  # fmt: skip
    coverage = min(sum(each.share or 0 for each in found), 1)
    return [replace(each, coverage=coverage) for each in found]


def unplaced(steps: Sequence[Step], layers: Sequence[LayerNodes]) -> list[Step]:
    owners, _ = _owners(steps, layers)
    return [step for step in steps if step.name not in owners]
