from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.layer import TRUNCATES, Layer, Reader, forward_problem
from dnnbench.models.reading.requantizing import take_requantization
from dnnbench.models.reading.windows import image_descriptor
from dnnbench.ops.resampling.onnx_places import algorithm_of
from dnnbench.ops.resampling.spec import ResamplingProblem
from dnnbench.spec.problem import Problem


def write(problem: ResamplingProblem, graph: Builder) -> None:
    if problem.algorithm == "nearest" and not any(new % old for old, new in problem.sizes):
        # As exporters spell it. It reads the same places, and has a kernel of its own.
        factors = graph.constant(
            tuple(new // old for old, new in zip(*problem.shape, strict=True)), "f32"
        )
        places = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        finish(graph, graph.add("Resize", graph.floats("src"), "", factors, **places))
        return
    inputs = graph.floats("src"), "", "", graph.constant(problem.shape[1], "int64")
    finish(
        graph,
        graph.add("Resize", *inputs, mode=problem.algorithm, nearest_mode="round_prefer_ceil"),
    )


def _read(layer: Layer) -> Problem:
    algorithm, result = (
        algorithm_of(layer.graph, layer.node),
        layer.graph.dims(layer.result),
    )
    if algorithm == "linear" and layer.types[1] in INTEGER_RANGES:
        raise Unsupported(TRUNCATES)
    outputs = zip(("od", "oh", "ow")[2 - len(result) :], result[2:], strict=False)
    descriptor = image_descriptor(layer.dims()) + "".join(f"{key}{size}" for key, size in outputs)
    chain = take_requantization(layer)
    first, second = layer.types
    return forward_problem(
        ResamplingProblem, descriptor, alg=algorithm, sdt=first, ddt=second, attr_post_ops=chain
    )


READERS: dict[str, Reader] = {"Resize": _read, "Upsample": _read}
