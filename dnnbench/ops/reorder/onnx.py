from onnx import TensorProto

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import Unsupported
from dnnbench.core.tags import spell_tag
from dnnbench.models.reading.layer import TRUNCATES, Layer, Reader, forward_problem
from dnnbench.models.reading.quantized_tensors import quantized_by
from dnnbench.models.reading.quantizers import quantizer_options
from dnnbench.models.reading.requantizing import take_if_alike
from dnnbench.ops.reorder.spec import ReorderProblem
from dnnbench.spec.problem import Problem


def write(problem: ReorderProblem, graph: Builder) -> None:
    if (
        problem.types[0] == problem.types[1]
        and len(problem.tensors) == 2
        and not problem.attributes.post_ops
    ):
        graph.output(graph.stored("src"))
    else:
        finish(graph, graph.floats("src", "src"))


def _transpose(layer: Layer) -> Problem | None:
    dims = layer.dims()
    order = layer.attributes.get("perm", range(len(dims))[::-1])
    take_if_alike(layer)
    if (moved := [dim for dim in order if dims[dim] > 1]) == sorted(moved):
        return None
    dtype, tag = layer.types[0], spell_tag(order, ())
    return forward_problem(ReorderProblem, show_dims(dims), sdt=dtype, ddt=dtype, dtag=tag)


def _refuse_saturation(layer: Layer) -> None:
    if layer.types[1].startswith("f8") and layer.attributes.get("saturate", 1):
        raise Unsupported("it saturates in fp8, and a reorder overflows")


def _cast(layer: Layer) -> Problem | None:
    source, result = layer.types
    codes = [layer.graph.value(name).code for name in (layer.node.inputs[0], layer.result)]
    if codes[0] != codes[1] == TensorProto.BOOL:
        raise Unsupported("a reorder does not compare with zero, as a Cast to bool does")
    if source == result:
        return None
    if result in INTEGER_RANGES:
        if source not in INTEGER_RANGES:
            raise Unsupported(TRUNCATES)
        (low, high), (lowest, highest) = INTEGER_RANGES[source], INTEGER_RANGES[result]
        if codes[0] != TensorProto.BOOL and (low < lowest or high > highest):
            raise Unsupported("a Cast to narrower integers wraps around, and a reorder saturates")
    _refuse_saturation(layer)
    return forward_problem(ReorderProblem, show_dims(layer.dims()), sdt=source, ddt=result)


def _quantization(layer: Layer) -> Problem:
    _refuse_saturation(layer)
    (source, result), side = layer.types, "dst" if layer.node.op == "QuantizeLinear" else "src"
    tensor = quantized_by(layer.graph, layer.node)
    options = quantizer_options(layer, {side: tensor}, lambda _, mask: str(mask))
    return forward_problem(
        ReorderProblem, show_dims(layer.dims()), sdt=source, ddt=result, **options
    )


READERS: dict[str, Reader] = {
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantization),
    "Transpose": _transpose,
}
