from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.models.reading.graph import Graph, Node
from dnnbench.models.reading.layer import Layer
from dnnbench.ops.shuffle.spec import ShuffleProblem
from dnnbench.spec.problem import Problem


def _swapping(axis: int, rank: int) -> list[int]:
    return [*range(axis), axis + 1, axis, *range(axis + 2, rank)]


def write(problem: ShuffleProblem, graph: Builder) -> None:
    dims, axis = problem.shape, problem.axis
    split = graph.constant((*dims[:axis], *problem.matrix, *dims[axis + 1 :]), "int64")
    matrix = graph.add("Reshape", graph.stored("src"), split)
    swapped = graph.add("Transpose", matrix, perm=_swapping(axis, len(dims) + 1))
    graph.output(graph.add("Reshape", swapped, graph.constant(dims, "int64")))


def _shuffled_axis(graph: Graph, node: Node) -> int | None:
    """Of a Transpose that swaps the two parts of an axis, between a Reshape that splits it and one
    that joins it again."""
    before, after = graph.producer(node.inputs[0], "Reshape"), graph.only_consumer(node.output)
    if not (before and after and after.op == "Reshape"):
        return None
    dims, split = graph.value(before.inputs[0]).dims, graph.value(node.inputs[0]).dims
    if not dims or not split or dims != graph.value(after.output).dims:
        return None
    for axis in range(len(split) - 1):
        rows, columns = split[axis : axis + 2]
        is_split = dims == (*split[:axis], rows * columns, *split[axis + 2 :])
        swaps = list(node.attributes.get("perm", ())) == _swapping(axis, len(split))
        if is_split and swaps and min(rows, columns) > 1:
            return axis
    return None


def _read(layer: Layer) -> Problem:
    axis, split = _shuffled_axis(layer.graph, layer.node) or 0, layer.dims()
    dims = (*split[:axis], split[axis] * split[axis + 1], *split[axis + 2 :])
    return ShuffleProblem(dims, dtype=layer.types[0], group=split[axis + 1], axis=axis)


SPECIAL_READERS = {
    "Transpose": (lambda graph, node: _shuffled_axis(graph, node) is not None, _read)
}
