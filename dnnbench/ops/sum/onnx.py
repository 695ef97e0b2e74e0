from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.descriptor import show_dims
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.parts import Parts
from dnnbench.ops.sum.spec import SumProblem
from dnnbench.spec.problem import Problem


def write(problem: SumProblem, graph: Builder) -> None:
    terms = (graph.floats(spec.name) for spec in problem.sources)
    # OpenVINO drops a Sum of one input, and then writes no output.
    op = "Sum" if len(problem.sources) > 1 else "Identity"
    graph.store(graph.add(op, *map(graph.linear, terms, problem.factors)))


def _read(layer: Layer) -> Problem:
    names = layer.node.inputs
    layer.operands = {f"src{number}": name for number, name in enumerate(names)}
    types = ":".join(map(layer.graph.dtype, names))
    return forward_problem(SumProblem, show_dims(layer.dims()), sdt=types)


def _restated(parts: Parts) -> None:
    """Two inputs are an Add, which the layer before may fuse. So are inputs that are broadcast."""
    total, *others = names = parts.whole.inputs
    if len(names) > 2 and len(set(map(parts.graph.dims, names))) == 1:
        parts.alike("Sum", *names, gives=0)
        return
    for addend in others:
        total = parts.plus(total, addend)
    parts.finish(total)


READERS: dict[str, Reader] = {"Sum": _read}
EXPANSIONS = {"Sum": _restated}
