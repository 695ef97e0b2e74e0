"""What fused and spelled-out attention share: the problem of some tensors."""

import math
from collections.abc import Mapping

from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import FLOATS
from dnnbench.models.reading.graph import Graph
from dnnbench.models.reading.layer import Layer, forward_problem, padded
from dnnbench.ops.sdpa.spec import INPUTS, SdpaProblem
from dnnbench.spec.problem import Problem

_RANK = 4
_SPREAD = "a mask that only some heads or sequences share is given to attention in full"


def as_added(graph: Graph, condition: str, dtype_of: str, hides_if: bool, value: float) -> str:
    """A boolean mask as one that is added."""
    name = graph.derived("Bias", condition, graph.dims(condition), hides_if=hides_if, value=value)
    graph.values[name] = graph.value(name).as_type_of(graph.value(dtype_of))
    return name


def _buffer(layer: Layer, name: str, whole: tuple[int, ...]) -> dict[str, str]:
    graph, dims = layer.graph, padded(layer.graph.dims(name), _RANK)
    kinds = {"buffer_1d": (1, 1, 1, whole[3]), "buffer_2d": (1, 1, *whole[2:]), "buffer": whole}
    kind = next(k for k, own in kinds.items() if all(map(int.__le__, dims, own)))
    if math.prod(dims) < math.prod(kinds[kind]):
        layer.remarks.add(_SPREAD)
        name = graph.derived("Expand", name, kinds[kind])
    layer.operands["mask"] = name
    return {"mask": kind, "mdt": graph.dtype(name)}


def problem_of(
    layer: Layer, inputs: Mapping[str, str], mask: str, scale: float, **options: str
) -> Problem:
    """`inputs` name q, k and v in the order of the problem's dimensions."""
    graph, layer.operands = layer.graph, dict(inputs)
    q, k, v = (padded(graph.dims(inputs[name]), _RANK) for name in INPUTS)
    types = [graph.dtype(name) for name in (*inputs.values(), layer.result)]
    if not math.isclose(
        scale * math.sqrt(q[3]), 1, rel_tol=1e-6 if types[0] == FLOATS[0] else 2e-3
    ):
        options["scale"] = f"{scale:.8g}"
    options |= _buffer(layer, mask, (*q[:3], k[3])) if mask else {}
    return forward_problem(SdpaProblem, show_dims(q, k, v), dt=":".join(types), **options)
