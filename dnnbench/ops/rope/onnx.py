import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.graph import Graph, Node
from dnnbench.models.reading.heads import HEADS_FIRST, by_head, by_token, heads_tag
from dnnbench.models.reading.layer import Layer, Reader
from dnnbench.models.reading.parts import Parts
from dnnbench.ops.rope.spec import RopeProblem
from dnnbench.ops.rope.tables import tables
from dnnbench.spec.problem import Problem

_STAND_INS = "a rotary embedding's angles are those of base 10000, in place of the model's tables"


def write(problem: RopeProblem, graph: Builder) -> None:
    """Its rank 3 has the heads of a token side by side."""
    (batch, heads, tokens, size), x = problem.shape, graph.floats("src")
    is_by_token = problem.tag == "acbd"
    if is_by_token:
        x = graph.add("Transpose", x, perm=HEADS_FIRST)
        x = graph.add("Reshape", x, graph.constant((batch, tokens, heads * size), "int64"))
    rows = graph.constant(np.tile(np.arange(tokens), (batch, 1)), "int64")
    graph.opset = 23
    y = graph.add(
        "RotaryEmbedding", x, *map(graph.constant, tables(problem)), rows, num_heads=heads,
        interleaved=int(problem.is_adjacent), rotary_embedding_dim=problem.turned,
    )  # fmt: skip
    if is_by_token:
        y = graph.add("Reshape", y, graph.constant((batch, tokens, heads, size), "int64"))
        y = graph.add("Transpose", y, perm=HEADS_FIRST)
    graph.store(y)


def _restated(parts: Parts) -> None:
    """ONNX Runtime's own operator has the positions before its tables."""
    graph, given, is_standard = parts.graph, parts.attributes, "." not in parts.whole.op
    x, cosines, positions = parts.inputs(*((0, 1, 3) if is_standard else (0, 2, 1)))
    if given.get("scale", 1) != 1 or given.get("is_packed_batching"):
        raise Unsupported("rope has no scale, and no packed batches")
    turned = 2 * graph.dims(cosines)[-1]
    heads = by_head(parts, x, given.get("num_heads") or graph.dims(x)[-1] // turned)
    known = graph.value(positions).array
    result = parts.alike(
        "Rope", heads, turned=turned, is_adjacent=given.get("interleaved"),
        position=0 if known is None else int(known.flat[0]),
    )  # fmt: skip
    by_token(parts, result, is_flat=heads != x)


def _problem(layer: Layer, name: str, **fields: object) -> Problem:
    layer.remarks.add(_STAND_INS)
    layer.operands["src"], graph = name, layer.graph
    problem = RopeProblem(graph.dims(name), dtype=graph.dtype(name), tag=heads_tag(graph, name))
    return problem.but(**fields).normalized({})


def _read(layer: Layer) -> Problem:
    given = layer.attributes
    return _problem(
        layer, layer.node.inputs[0], pairs="adjacent" if given["is_adjacent"] else "half",
        position=given["position"], rotary_dim=given["turned"],
    )  # fmt: skip


def _half_of(graph: Graph, name: str) -> tuple[Node, str, bool] | None:
    """A Slice of one half of a head, what it cuts, and whether it is the second half."""
    node = graph.producer(name, "Slice")
    if not node or graph.value(name).dims is None or graph.value(node.inputs[0]).dims is None:
        return None
    (*outer, size), start = graph.dims(node.inputs[0]), graph.scalar(node.input(1))
    is_half = graph.dims(name) == (*outer, size / 2) and start in (0, size / 2)
    is_dense = not node.input(4) or graph.scalar(node.input(4)) == 1
    return (node, node.inputs[0], bool(start)) if is_half and is_dense else None


def _spelled(graph: Graph, total: Node) -> tuple[str, list[Node]] | None:
    """x and the nodes before an Add that gives x * cos + concat(-x[half:], x[:half]) * sin."""
    products = [graph.producer(name, "Mul") for name in total.inputs]
    for plain, turned in (products, products[::-1]):
        joins = (graph.producer(name, "Concat") for name in (turned.inputs if turned else ()))
        join = next(filter(None, joins), None)
        negation = join and len(join.inputs) == 2 and graph.producer(join.inputs[0], "Neg")
        if not (plain and turned and join and negation):
            continue
        second, first = _half_of(graph, negation.inputs[0]), _half_of(graph, join.inputs[1])
        if not (first and second and second[2] and not first[2] and first[1] == second[1]):
            continue
        x, nodes = first[1], [first[0], second[0], negation, join, plain, turned]
        is_alone = all(graph.only_consumer(node.output) for node in nodes)
        dims = graph.dims(x)
        is_whole = len(dims) == 4 and graph.value(total.output).dims == dims
        if is_alone and is_whole and x in plain.inputs and graph.value(join.output).dims == dims:
            return x, nodes
    return None


def _read_spelled(layer: Layer) -> Problem:
    x, nodes = _spelled(layer.graph, layer.node) or ("", [])
    layer.nodes += nodes
    return _problem(layer, x)


READERS: dict[str, Reader] = {"Rope": _read}
SPECIAL_READERS = {"Add": (lambda graph, node: bool(_spelled(graph, node)), _read_spelled)}
EXPANSIONS = {"RotaryEmbedding": _restated}
READS_FIRST = True
