"""Spoils one layer of a model, in the ways that quantizing goes wrong."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

FAULTS = ("coarse weights", "wrong scale", "clipped range")
COARSE_LEVELS, CLIPPED_SHARE = 3, 0.2


class Spoiler:
    """For a float model, or one with Q and DQ nodes around its products."""

    def __init__(self, path):
        self.model = onnx.load(path)
        graph = self.model.graph
        self._stored = {each.name: each for each in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self.layers = [
            node
            for node in graph.node
            if node.op_type in ("Conv", "MatMul", "Gemm") and self._weights(node) is not None
        ]

    def _weights(self, node):
        maker = self._makers.get(node.input[1])
        is_quantized = maker is not None and maker.op_type == "DequantizeLinear"
        return self._stored.get(maker.input[0] if is_quantized else node.input[1])

    def _change(self, tensor, change):
        values = numpy_helper.to_array(tensor)
        changed = np.asarray(change(values.astype(np.float64))).astype(values.dtype)
        tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))

    def _scale(self, node, factor):
        """Of its weights. The bias's scale is a product of theirs, and goes wrong with it."""
        makers = [self._makers.get(name) for name in node.input[1:]]
        scales = [e.input[1] for e in makers if e and e.op_type == "DequantizeLinear"]
        for name in scales or [node.input[1]]:
            self._change(self._stored[name], lambda values: values * factor)

    def _clip(self, node, largest):
        graph, result = self.model.graph, node.output[0]
        ends = [f"{result}/{end}" for end in ("lowest", "highest")]
        for name, sign in zip(ends, (-1, 1), strict=True):
            graph.initializer.append(numpy_helper.from_array(np.float32(sign * largest), name))
        node.output[0] = f"{result}/unclipped"
        clip = helper.make_node("Clip", [node.output[0], *ends], [result], f"{node.name}/clip")
        graph.node.insert(list(graph.node).index(node) + 1, clip)

    def _result(self, node, feeds):
        import onnxruntime

        self.model.graph.output.append(onnx.ValueInfoProto(name=node.output[0]))
        session = onnxruntime.InferenceSession(self.model.SerializeToString())
        self.model.graph.output.pop()
        return session.run([node.output[0]], feeds)[0]

    def spoil(self, node, fault, feeds):
        if fault == "coarse weights":
            step = np.abs(numpy_helper.to_array(self._weights(node))).max() / COARSE_LEVELS
            self._change(self._weights(node), lambda values: np.rint(values / step) * step)
        elif fault == "wrong scale":
            self._scale(node, 1.5)
        elif node.input[1] in self._makers:
            (rounding,) = (e for e in self.model.graph.node if node.output[0] in e.input)
            self._change(self._stored[rounding.input[1]], lambda scale: scale * CLIPPED_SHARE)
        else:
            self._clip(node, CLIPPED_SHARE * np.abs(self._result(node, feeds)).max())
        return self.model
