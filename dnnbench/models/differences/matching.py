"""Which tensors of two models hold the same value: by name, and else by place in the graph."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from dnnbench.models.differences.skeleton import QUANTIZE, Operation, Probe, Skeleton

# A tool may fold these into the node before them, or put them after it.
_FOLDABLE = ("Relu", "Clip", "Min", "Max", "BatchNormalization")
# Two exports number their tensors alike, and mean different ones.
_MOST_CONTRADICTED = 1 / 3
_LOOKAHEAD = 24


class Pair(NamedTuple):
    reference: Probe
    candidate: Probe


def _by_name(reference: Skeleton, candidate: Skeleton, names: Iterator[str]) -> dict[str, str]:
    """The reference's value for each of the candidate's."""
    found, taken = dict[str, str](), set[str]()
    for name in names:
        own = candidate.values.get(name)
        other = reference.values.get(name) or reference.values.get(name.removesuffix("_quantized"))
        if own and other and own not in found and other not in taken:
            found[own] = other
            taken.add(other)
    return found


def _are_contradicted(reference: Skeleton, candidate: Skeleton, named: Mapping[str, str]) -> bool:
    """An operator that only one model has may be a fusion, and says nothing."""
    ops = [{each.op for each in side.operations.values()} for side in (reference, candidate)]
    shared = (ops[0] & ops[1]) - {*_FOLDABLE}

    def contradicts(own: Operation, other: Operation) -> bool:
        if own.op != other.op:
            return {own.op, other.op} <= shared
        return any(named[name] not in other.inputs for name in own.inputs if name in named)

    verdicts = [
        contradicts(candidate.operations[own], reference.operations[other])
        for own, other in named.items()
        if own in candidate.operations and other in reference.operations
    ]
    return sum(verdicts) > _MOST_CONTRADICTED * len(verdicts)


def _outlooks(side: Skeleton) -> dict[str, list[int]]:
    """For each value, a hash of what is made from it within one step, within two, and so on."""

    def uses(value: str) -> Iterator[tuple[str, int, str]]:
        for reader in side.readers[value]:
            operation = side.operations[reader]
            if operation.op in _FOLDABLE and len(operation.inputs) == 1:
                yield from known[reader]
            else:
                yield operation.op, operation.inputs.index(value), reader

    known: dict[str, list[tuple[str, int, str]]] = {}
    for value in reversed(side.operations):
        known[value] = list(uses(value))
    ends = {side.values.get(name): name for name in side.outputs}
    hashes = {value: [hash(ends.get(value))] for value in known}
    for depth in range(_LOOKAHEAD):
        for value, own in known.items():
            seen = sorted((op, place, hashes[reader][depth]) for op, place, reader in own)
            hashes[value].append(hash((hashes[value][0], *seen)))
    return hashes


class _Matcher:
    def __init__(self, reference: Skeleton, candidate: Skeleton, named: dict[str, str]) -> None:
        self._reference, self._candidate, self._named = reference, candidate, named
        self._made_by = defaultdict[Operation, list[str]](list)
        for value, operation in reference.operations.items():
            self._made_by[operation].append(value)
        self._outlooks = _outlooks(reference), _outlooks(candidate)
        self._taken, self._passed = set(named.values()), set(named)
        self.found = {name: named[name] for name in candidate.inputs}
        for value in candidate.operations:
            other = named.get(value) if value in self._passed else self._by_place(value)
            if other:
                self._take(value, other)

    def _by_place(self, value: str) -> str | None:
        """Of several with the same operator and inputs, the one that is used most alike."""
        operation = self._candidate.operations[value]
        inputs = tuple(self.found.get(name, "") for name in operation.inputs)
        alike = self._made_by[operation._replace(inputs=inputs)]

        def agreement(other: str) -> int:
            pairs = zip(self._outlooks[0][other], self._outlooks[1][value], strict=True)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        scores = {other: agreement(other) for other in alike if other not in self._taken}
        best = [other for other, score in scores.items() if score == max(scores.values())]
        is_compared = self._candidate.probe(value) is not None
        return best[0] if len(best) == 1 or (best and not is_compared) else None

    @staticmethod
    def _extra(side: Skeleton, value: str, other_side: Skeleton, other: str) -> str | None:
        """The value that one model alone makes of this one, and uses in its place."""
        ends = {side.values.get(name) for name in side.outputs}
        if len(side.readers[value]) != 1 or value in ends:
            return None
        operation = side.operations[reader := side.readers[value][0]]
        others = (other_side.operations[each].op for each in other_side.readers[other])
        is_extra = operation.op in _FOLDABLE and operation.op not in others
        return reader if is_extra and len(operation.inputs) == 1 else None

    def _take(self, value: str, other: str) -> None:
        while True:
            self._taken.add(other)
            self._passed.add(value)
            later = self._extra(self._candidate, value, self._reference, other)
            other_later = self._extra(self._reference, other, self._candidate, value)
            if later and later not in self._passed:
                value = later
            elif other_later and other_later not in self._taken:
                other = other_later
            else:
                self.found[value] = other
                return


def _awaits_its_range(reference: Skeleton, candidate: Skeleton, own: Probe, other: str) -> bool:
    """A quantizer drops a Relu, and leaves its work to the Q nodes that follow."""
    made = candidate.operations.get(candidate.values[own.name]), reference.operations.get(other)
    is_dropped = made[0] and made[1] and made[0].op != made[1].op and made[1].op in _FOLDABLE
    return bool(is_dropped) and not own.scale and candidate.is_read_by(own.name, QUANTIZE)


def matched(reference: Skeleton, candidate: Skeleton) -> list[Pair]:
    """In the reference's order. The two have the same inputs and outputs."""
    ends = [*candidate.inputs, *candidate.outputs]
    named = _by_name(reference, candidate, iter([*ends, *candidate.values]))
    if _are_contradicted(reference, candidate, named):
        named = _by_name(reference, candidate, iter(ends))
    pairs = {
        name: Pair(reference.probe_of(name), candidate.probe_of(name))
        for name in reference.outputs
        if name in reference.index.producers and name in candidate.index.producers
    }
    for value, other in _Matcher(reference, candidate, named).found.items():
        first, second = reference.probe(other), candidate.probe(value)
        if first and second and not _awaits_its_range(reference, candidate, second, other):
            is_output = first.name in reference.outputs or second.name in candidate.outputs
            pairs |= {} if is_output else {first.name: Pair(first, second)}
    order = [*reference.inputs, *reference.index.producers]
    return [pairs[name] for name in order if name in pairs]
