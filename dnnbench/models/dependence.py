"""Finds the made-up inputs whose values decide how much work a model does.

The graph shows which of them can: those that reach a size, a length or a condition. Trial runs with
other values then show which do.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.models.graphs import subgraphs, tensors_read
from dnnbench.models.problem import Input, ModelProblem
from dnnbench.models.profile import Observation
from dnnbench.models.shapes import listed

_REST = range(1, 8)
# The operands whose values decide the size of a result, or which nodes run.
_SIZES: dict[str, Sequence[int]] = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Slice", "Split", "Resize", "Upsample"), _REST),
    **dict.fromkeys(("TopK", "OneHot", "Pad", "Compress", "SplitToSequence", "Col2Im"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "NonZero", "Unique", "If", "HannWindow"), (0,)),
    **dict.fromkeys(("Range", "NonMaxSuppression", "Loop"), (0, *_REST)),
    "STFT": (1, 3), "DFT": (1,), "MaxUnpool": (2,), "AffineGrid": (1,), "CenterCropPad": (1,),
}  # fmt: skip
# The operands that decide the work inside one node, where no trial can see it.
_LENGTHS: dict[str, Sequence[int]] = {
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"), (4,)),
    **dict.fromkeys(("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"), range(5)),
    "GroupQueryAttention": (5, 6), "Attention": (6,), "MultiHeadAttention": (8,),
    "DecoderMaskedMultiHeadAttention": (7,),
}  # fmt: skip
_READ_NO_VALUES = ("Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike")
# Work that changes by less is within the noise of a timing.
_NOTABLE_CHANGE = 0.05
_OTHER_CONSTANTS = (0, 7)
Observe = Callable[[ModelProblem], Observation]
"""Raises Unsupported, with the reason, if the model does not run."""


class Suspects(NamedTuple):
    of_sizes: frozenset[str]
    of_lengths: frozenset[str]
    of_branches: frozenset[str]


def suspects(graph: Any, names: Sequence[str]) -> Suspects:
    sources = {name: frozenset([name]) for name in names}
    sizes, lengths, branches = set[str](), set[str](), set[str]()

    def reaching(tensors: Sequence[str]) -> frozenset[str]:
        return frozenset().union(*(sources.get(name, ()) for name in tensors))

    def walk(graph: Any) -> None:
        for node in graph.node:
            for table, found in ((_SIZES, sizes), (_LENGTHS, lengths), ({"If": (0,)}, branches)):
                places = table.get(node.op_type, ())
                found |= reaching([name for n, name in enumerate(node.input) if n in places])
            for inner in subgraphs(node):
                sources.update({each.name: reaching(node.input) for each in inner.input})
                walk(inner)
                if node.op_type == "Loop":
                    sizes.update(reaching([inner.output[0].name]))
            if node.op_type not in _READ_NO_VALUES and (own := reaching(tensors_read(node))):
                sources.update(dict.fromkeys(node.output, own))

    walk(graph)
    return Suspects(frozenset(sizes), frozenset(lengths), frozenset(branches))


def _alternatives(each: Input) -> Iterator[Input]:
    constants = _OTHER_CONSTANTS if each.recipe == "constant" else (1, 0)
    return (replace(each, recipe="constant", numbers=(value,)) for value in constants)


def _differs(first: Observation, second: Observation) -> bool:
    pairs = (first.elements, second.elements), (first.product_elements, second.product_elements)
    return any(abs(a - b) > _NOTABLE_CHANGE * max(a, b) for a, b in pairs)


def _deciding(problem: ModelProblem, names: Sequence[str], observe: Observe) -> list[str]:
    """One that all but stops the work would hide the others, so each keeps the value that gave the
    most. Raises Unsupported if the model does not run at all."""
    usual, found = observe(problem), list[str]()
    for name in (*names, *names[:-1]):
        if name in found:
            continue
        tried, before = next(each for each in problem.inputs if each.name == name), usual
        for other in _alternatives(tried):
            inputs = tuple(other if each.name == name else each for each in problem.inputs)
            try:
                seen = observe(changed := replace(problem, inputs=inputs))
            except Unsupported:
                seen = None
            if seen is None or _differs(before, seen):
                found.append(name)
                if seen and seen.elements > usual.elements:
                    problem, usual = changed, seen
                break
    return list(names) if usual.has_empty_product else sorted(found, key=names.index)


def _refusal(problem: ModelProblem, names: Sequence[str], finding: str) -> InputError:
    return InputError(
        f"{problem.file}: its work {finding}. Give "
        f"{'it' if len(names) == 1 else 'them'} with --input {names[0]}=VALUES, or by name in "
        "--inputs FILE.npz"
    )


def refuse_guesses(problem: ModelProblem, graph: Any, observe: Observe) -> None:
    made_up = [each for each in problem.inputs if each.is_made_up and each.elements]
    found = suspects(graph, [each.name for each in made_up])
    # No trial would hit on the one number that a condition asks for, such as a sampling rate.
    settings = {each.name for each in made_up if each.recipe == "constant"} & found.of_branches
    names = [each.name for each in made_up if each.name in found.of_lengths | settings]
    tried = [each.name for each in made_up if each.name in found.of_sizes.difference(names)]
    try:
        names += _deciding(problem, tried, observe) if tried else []
    except Unsupported as reason:
        doubt = f"may depend on the values of {listed(names + tried)}, and no trial ran ({reason})"
        raise _refusal(problem, names + tried, doubt) from None
    if names:
        raise _refusal(problem, names, f"depends on the values of {listed(names)}")
