import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import function
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.windows import image_descriptor
from dnnbench.ops.bnorm.spec import BnormProblem
from dnnbench.spec.problem import Problem


def write(problem: BnormProblem, graph: Builder) -> None:
    if "G" not in problem.flags:
        raise Unsupported("for inference, the operator needs given statistics: flag G")
    defaults = {"scale": 1, "shift": 0, "mean": 0, "variance": 1}
    vectors = (graph.optional(name, n, problem.shape.dims[1]) for name, n in defaults.items())
    x = graph.add(
        "BatchNormalization", graph.floats("src"), *vectors, epsilon=problem.shape.epsilon
    )
    x = graph.add("Add", x, graph.floats("src_add")) if "A" in problem.flags else x
    slope = problem.relu_slope
    graph.store(x if slope is None else function(graph, PostOp("relu", slope), x))


def _read(layer: Layer) -> Problem:
    node, dims, dtype = layer.node, layer.dims(), layer.graph.dtype(layer.result)
    if not layer.attributes.get("spatial", 1):
        dims = dims[0], math.prod(dims[1:])
    is_training = bool(layer.attributes.get("training_mode")) or any(node.outputs[1:])
    layer.operands = dict(
        zip(("src", "scale", "shift", "mean", "variance"), node.inputs, strict=True)
    )
    if relu := layer.following("Relu"):
        layer.take(relu)
    return forward_problem(
        BnormProblem, f"{image_descriptor(dims)}eps{layer.epsilon}",
        dir="FWD_D" if is_training else "FWD_I", flags="CH" if is_training else "GCH", dt=dtype,
        attr_post_ops="relu" if relu else "",
    )  # fmt: skip


READERS: dict[str, Reader] = {"BatchNormalization": _read}
