from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.descriptor import show_dims
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.parts import Parts
from dnnbench.models.reading.requantizing import integers_around, take_integers
from dnnbench.ops.concat.spec import ConcatProblem
from dnnbench.spec.problem import Problem


def write(problem: ConcatProblem, graph: Builder) -> None:
    names = [spec.name for spec in problem.sources]
    if problem.src_type == problem.result_type and not problem.attributes.scales:
        graph.output(graph.add("Concat", *map(graph.stored, names), axis=problem.axis))
        return
    scaled = map(graph.linear, map(graph.floats, names), problem.factors)
    graph.store(graph.add("Concat", *scaled, axis=problem.axis))


def _read(layer: Layer) -> Problem | None:
    """Between quantizers it joins the integers, if they need no more than a scale."""
    graph, names, scales = layer.graph, layer.node.inputs, []
    if len(names) == 1:
        return None
    if integers := integers_around(layer, len(names)):
        *sources, result = integers
        are_alike = all(each[1:] == result[1:] for each in sources)
        has_one_type = len({each.dtype for each in sources}) == 1
        if are_alike or (has_one_type and not any(each.zero_point for each in integers)):
            take_integers(layer, integers)
            names, scales = [s.values for s in sources], [s.scale / result.scale for s in sources]
    layer.operands = {f"src{number}": name for number, name in enumerate(names)}
    source, dtype = graph.dtype(names[0]), graph.dtype(layer.result)
    return forward_problem(
        ConcatProblem, show_dims(*map(graph.dims, names)), sdt=source, ddt=dtype,
        dtag="abx" * (dtype != source), axis=str(layer.attributes["axis"] % len(layer.dims())),
        attr_scales="+".join(f"msrc{n}:common:{s:g}" for n, s in enumerate(scales) if s != 1),
    )  # fmt: skip


def _quantized(parts: Parts) -> None:
    inputs = parts.whole.inputs
    floats = (parts.dequantized(*inputs[at : at + 3]) for at in range(2, len(inputs), 3))
    joined = parts.add("Concat", *floats, **parts.picked("axis"))
    parts.finish(parts.quantized(joined, *parts.inputs(0, 1)))


READERS: dict[str, Reader] = {"Concat": _read}
EXPANSIONS = {"QLinearConcat": _quantized}
