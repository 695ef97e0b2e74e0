"""ONNX has no grouped product, and ONNX Runtime's MoE is a whole layer that has two or three."""

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.graph import Value
from dnnbench.models.reading.layer import Layer
from dnnbench.models.reading.parts import LEFT_OUT, Parts
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.spec.groups import BY_CHANCE, routed
from dnnbench.spec.problem import Problem

_AROUND = "its routing, activation and weighted sum are in no layer"
# Where the weights, scales, bias and zero points of each product are among the inputs.
_PRODUCTS = {
    "MoE": ((2, 99, 3, 99), (6, 99, 7, 99), (4, 99, 5, 99)),
    "QMoE": ((2, 3, 4, 11), (8, 9, 10, 13), (5, 6, 7, 12)),
}


def write(problem: GroupedProblem, graph: Builder) -> None:
    """As one product for each group."""
    others = problem.tensors.keys() - {"wei", "bias"}
    if not problem.has_constant_weights or any(problem.cuts[name] == "groups" for name in others):
        raise Unsupported("in ONNX, groups are mapped with constant weights and a bias")
    if {*problem.types[:2]} - {*FLOATS} or any(n.startswith(("src_", "wei_")) for n in others):
        raise Unsupported("in ONNX, groups are mapped for floats without scales")
    src, results = graph.floats("src"), []
    for group, rows, _ in problem.parts():
        span = (graph.constant((end,), "int64") for end in (rows.start, rows.stop))
        own = [graph.constant(graph.inputs[n][group]) for n in ("wei", "bias") if n in graph.inputs]
        results.append(graph.add("Gemm", graph.add("Slice", src, *span), *own))
    finish(graph, graph.add("Concat", *results, axis=0))


def restated(parts: Parts) -> None:
    graph, given, x = parts.graph, parts.attributes, parts.whole.inputs[0]
    width, code = graph.dims(x)[-1], graph.value(x).code
    tokens, used = graph.elements(x) // width, given.get("k", 1)
    bits = given.get("expert_weight_bits", 4) if parts.whole.kind == "QMoE" else 0
    if bits not in (0, 4, 8) or given.get("quant_type", b"int") != b"int":
        raise Unsupported("its experts' type is not implemented")
    result = x
    for positions in _PRODUCTS[parts.whole.kind]:
        if not (inputs := parts.inputs(*positions))[0]:
            continue
        experts, columns, stored = graph.dims(inputs[0])
        terms = stored * (8 // bits if bits else 1)
        rows = parts.add(LEFT_OUT, result, value=Value(code, (tokens * used, terms)))
        result = parts.add(
            "GroupedMatMul", parts.refused(rows, _AROUND), *inputs, bits=bits,
            value=Value(code, (tokens * used, columns)), groups=routed(tokens, experts, used),
        )  # fmt: skip
    parts.refused(parts.add(LEFT_OUT, result, gives=0, value=Value(code, graph.dims(x))), _AROUND)


def read(layer: Layer) -> Problem:
    graph, (src, wei, scales, bias, zeros) = layer.graph, layer.node.inputs
    (rows, terms), (experts, columns, _) = graph.dims(src), graph.dims(wei)
    dtype, bits, options = graph.dtype(src), layer.attributes["bits"], dict[str, str]()
    weights = f"{'u' if zeros else 's'}{bits}" if bits else graph.dtype(wei)
    if bits:
        group = terms * experts * columns // graph.elements(scales)
        mask = "wei:5:{}" if group == terms else f"wei:7:{{}}:{group}x1"
        options = {
            "attr-scales": mask.format(graph.dtype(scales)), "attr-fpmath": "strict:true",
            "attr-zero-points": zeros and mask.format(weights),
        }  # fmt: skip
    layer.remarks.add(BY_CHANCE)
    options |= {"dt": f"{dtype}:{weights}:{dtype}", "bia-dt": bias and graph.dtype(bias)}
    descriptor = show_dims((rows, terms), (experts, terms, columns))
    return MatmulProblem.from_texts(
        descriptor, options | {"grouped": str(layer.attributes["groups"])}
    )
