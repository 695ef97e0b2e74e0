import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.descriptor import show_spatial
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.ops.lrn.spec import LrnProblem
from dnnbench.spec.problem import Problem


def write(problem: LrnProblem, graph: Builder) -> None:
    if problem.algorithm != "ACROSS":
        raise Unsupported("ONNX's LRN runs across channels")
    shape, size = problem.shape, 2 * problem.reach + 1
    given = {"size": size, "alpha": problem.gain * size, "beta": shape.beta, "bias": shape.k}
    x = graph.floats("src")
    if len(shape.dims) == 4:
        graph.store(graph.add("LRN", x, **given))
        return
    # ONNX Runtime takes only images.
    image = graph.add("Reshape", x, graph.constant((*shape.dims[:2], 1, -1), "int64"))
    result = graph.add("LRN", image, **given)
    graph.store(graph.add("Reshape", result, graph.constant(shape.dims, "int64")))


def _read(layer: Layer) -> Problem:
    given = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | layer.attributes
    if given["size"] % 2 == 0:
        raise Unsupported("its even window has one channel more than lrn's")
    mb, channels, *spatial = layer.dims()
    spatial = spatial if len(spatial) <= 3 else [math.prod(spatial)]
    numbers = "ls{size}alpha{alpha:g}beta{beta:g}k{bias:g}".format_map(given)
    descriptor = f"mb{mb}ic{channels}{show_spatial(spatial, canonical=True)}{numbers}"
    return forward_problem(LrnProblem, descriptor, dt=layer.types[0])


READERS: dict[str, Reader] = {"LRN": _read}
