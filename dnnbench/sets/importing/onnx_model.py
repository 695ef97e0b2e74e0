"""The layers of an ONNX model, as problems."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dnnbench.core.descriptor import show_pair
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_graph import Graph, Node, attributes_of, input_of
from dnnbench.sets.importing.onnx_windows import conv_descriptor
from dnnbench.sets.importing.workload import (
    UNKNOWN_SCALE,
    UNKNOWN_ZERO_POINT,
    Workload,
    build_problem,
)

_NO_WORK = ("Constant", "Identity")
_DEFAULT_EPSILON = 1e-5


@dataclass(frozen=True)
class _Quantized:
    """The names of an integer tensor, of its scale and of its zero point."""

    values: str
    scale: str = ""
    zero_point: str = ""


class _Importer:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.workload = graph, Workload()
        # The nodes that have become part of the layer being read, by their first output.
        self._taken: list[str] = []

    def _bound(self, clip: Node, position: int, key: str, otherwise: float) -> float | None:
        if not input_of(clip, position):
            return float(attributes_of(clip).get(key, otherwise))
        values = self._graph.constant(input_of(clip, position))
        return None if values is None else float(values[0])

    def _activation(self, node: Node, kinds: Sequence[str]) -> tuple[str, str]:
        """The post-op that alone follows a node, if any, and the tensor that then comes out."""
        after = self._graph.only_consumer(node.output[0])
        if after is None or after.op_type not in kinds or after.input[0] != node.output[0]:
            return "", node.output[0]
        post_op = "relu"
        if after.op_type == "Clip":
            bounds = (
                self._bound(after, 1, "min", -math.inf),
                self._bound(after, 2, "max", math.inf),
            )
            if None in bounds:
                return "", node.output[0]
            post_op = "clip:{:g}:{:g}".format(*bounds)
        self._taken.append(after.output[0])
        return post_op, after.output[0]

    def _scale(self, argument: str, name: str) -> str:
        if not name:
            return ""
        if math.prod(self._graph.dims(name)) > 1:
            return f"{argument}:per_oc"
        values = self._graph.constant(name)
        return f"{argument}:common:{UNKNOWN_SCALE if values is None else f'{float(values[0]):g}'}"

    def _zero_point(self, argument: str, name: str, shift: int) -> str:
        values = self._graph.constant(name) if name else [0]
        if values is None:
            self.workload.remarks.add(
                f"zero points that are computed stand as {UNKNOWN_ZERO_POINT}"
            )
            return f"{argument}:common:{UNKNOWN_ZERO_POINT}"
        value, *others = {int(each) - shift for each in values}
        return f"{argument}:per_dim_1" if others else f"{argument}:common:{value}" * bool(value)

    def _quantizers(self, tensors: dict[str, _Quantized]) -> dict[str, str]:
        """Unsigned weights are signed ones with a zero point that is 128 lower."""
        shifts = {"wei": 128 * (self._graph.dtype(tensors["wei"].values) == "u8")}
        scales = (self._scale(name, each.scale) for name, each in tensors.items())
        zero_points = (
            self._zero_point(name, each.zero_point, shifts.get(name, 0))
            for name, each in tensors.items()
        )
        return {
            "attr-scales": "+".join(filter(None, scales)),
            "attr-zero-points": "+".join(filter(None, zero_points)),
        }

    def _integer_options(self, tensors: dict[str, _Quantized], result: str) -> dict[str, str]:
        src, wei = (self._graph.dtype(tensors[name].values) for name in ("src", "wei"))
        dst = self._graph.dtype(tensors["dst"].values if "dst" in tensors else result)
        return {"dt": f"{src}:{wei.replace('u8', 's8')}:{dst}", **self._quantizers(tensors)}

    def _dequantized(self, node: Node, result: str) -> dict[str, _Quantized]:
        """A layer between DequantizeLinear and QuantizeLinear stands for an integer one."""
        sources = [self._graph.producer(name) for name in node.input]
        readers = [each for each in sources if each and each.op_type == "DequantizeLinear"]
        if readers[:2] != sources[:2]:
            return {}
        self._taken += [each.output[0] for each in readers]
        tensors = {"src": _Quantized(*readers[0].input), "wei": _Quantized(*readers[1].input)}
        after = self._graph.only_consumer(result)
        if after and after.op_type == "QuantizeLinear":
            self._taken.append(after.output[0])
            tensors["dst"] = _Quantized(after.output[0], *after.input[1:])
        return tensors

    def conv(self, node: Node) -> Problem:
        graph, names = self._graph, [input_of(node, position) for position in range(9)]
        data, weights, bias = names[:3]
        post_op, result = self._activation(
            node, ("Relu", "Clip") if node.op_type in ("Conv", "ConvTranspose") else ()
        )
        if node.op_type == "QLinearConv":
            weights, bias = names[3], names[8]
            tensors = {
                "src": _Quantized(*names[:3]),
                "wei": _Quantized(*names[3:6]),
                "dst": _Quantized(result, *names[6:8]),
            }
        elif node.op_type == "ConvInteger":
            bias = ""
            tensors = {
                "src": _Quantized(data, "", names[2]),
                "wei": _Quantized(weights, "", names[3]),
            }
        else:
            tensors = self._dequantized(node, result)
        options = {"dir": "FWD_I", "attr-post-ops": post_op, "bia-dt": "f32" if bias else ""}
        if tensors:
            options |= self._integer_options(tensors, result)
        else:
            options |= {"dt": graph.dtype(data), "bia-dt": bias and graph.dtype(bias)}
        descriptor = conv_descriptor(node, graph.dims(data), graph.dims(weights))
        return build_problem(
            "deconv" if node.op_type == "ConvTranspose" else "conv", options, descriptor
        )

    def matmul(self, node: Node) -> Problem:
        """Weights are what the model does not compute from its inputs."""
        graph, attributes, bias = self._graph, attributes_of(node), input_of(node, 2)
        swapped = [bool(attributes.get(name)) for name in ("transA", "transB")]
        src, wei = (
            graph.dims(n)[:: -1 if swap else 1]
            for n, swap in zip(node.input, swapped, strict=False)
        )
        src, wei = (1,) * (2 - len(src)) + src, wei + (1,) * (2 - len(wei))
        rank = max(len(src), len(wei))
        src, wei = ((1,) * (rank - len(dims)) + dims for dims in (src, wei))
        tags = ["ba" if swap else "abx" for swap in swapped]
        alpha, dtype = attributes.get("alpha", 1), graph.dtype(node.input[0])
        post_op, result = self._activation(node, ("Relu", "Clip"))
        options = {
            "dt": dtype, "stag": tags[0], "dtag": "abx", "attr-post-ops": post_op,
            "wtag": "any" if graph.is_constant(node.input[1]) else tags[1],
            "attr-scales": f"src:common:{alpha:g}" * (alpha != 1),
        }  # fmt: skip
        if tensors := self._dequantized(node, result):
            options |= self._integer_options(tensors, result)
        if bias and attributes.get("beta", 1):
            sizes = enumerate(graph.dims(bias)[::-1])
            mask = sum(1 << rank - 1 - dim for dim, size in sizes if size > 1)
            options |= {"bia-dt": dtype, "bia_mask": str(mask)}
        return build_problem("matmul", options, show_pair((src, wei), ""))

    def bnorm(self, node: Node) -> Problem:
        attributes, dims = attributes_of(node), self._graph.dims(node.input[0])
        if not 2 <= len(dims) <= 5:
            raise Unsupported("bnorm is implemented for ranks 2 to 5")
        is_training = bool(attributes.get("training_mode")) or len(node.output) > 1
        options = {
            "dir": "FWD_D" if is_training else "FWD_I",
            "flags": "CH" if is_training else "GCH",
            "dt": self._graph.dtype(node.input[0]),
            "attr-post-ops": self._activation(node, ("Relu",))[0],
        }
        keys = ("mb", "ic", *("id", "ih", "iw")[5 - len(dims) :])
        sizes = "".join(f"{key}{size}" for key, size in zip(keys, dims, strict=True))
        epsilon = attributes.get("epsilon", _DEFAULT_EPSILON)
        return build_problem("bnorm", options, f"{sizes}eps{epsilon:g}")

    def prelu(self, node: Node) -> Problem:
        """ONNX lines the slopes up with the data's last dimensions."""
        data, slopes = map(self._graph.dims, node.input)
        both = (data, (1,) * (len(data) - len(slopes)) + slopes)
        options = {"dir": "FWD_I", "sdt": self._graph.dtype(node.input[0])}
        return build_problem("prelu", options, show_pair(both, ""))

    def run(self) -> Workload:
        readers = dict.fromkeys(("Conv", "ConvTranspose", "QLinearConv", "ConvInteger"), self.conv)
        readers |= dict.fromkeys(("MatMul", "Gemm"), self.matmul)
        readers |= {"BatchNormalization": self.bnorm, "PRelu": self.prelu}
        others, absorbed = [], set()
        for node in self._graph.nodes:
            if node.op_type not in readers or node.domain not in ("", "ai.onnx"):
                others.append(node)
                continue
            self._taken = []
            try:
                name = (node.name or node.output[0]).replace("*", "_")  # It would give a count.
                self.workload.add(readers[node.op_type](node), name)
                absorbed.update(self._taken)
            except (InputError, Unsupported) as error:
                self.workload.omit(node.op_type, str(error))
            except (ValueError, IndexError, TypeError, ZeroDivisionError):
                self.workload.omit(node.op_type, "its inputs or attributes do not fit together")
        for node in others:
            if node.op_type not in _NO_WORK and absorbed.isdisjoint(node.output):
                self.workload.omit(node.op_type, "dnnbench has no such driver")
        return self.workload


def import_model(path: Path, shapes: Sequence[str]) -> Workload:
    return _Importer(Graph(path, shapes)).run()
