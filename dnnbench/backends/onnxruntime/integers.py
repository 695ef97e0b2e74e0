"""Products of bytes, as the operators that ONNX Runtime's own quantizer makes.

On x86 its fast kernels take an unsigned first factor, and inside a model it moves s8 activations up
by 128 for them. So they are moved here too, inside the time.
"""

import os
from typing import Any

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.backends.onnx_graphs.products import flat, weight_parameters
from dnnbench.core.arrays import Array, rounded
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import Unsupported

_WANTS_UNSIGNED = os.uname().machine == "x86_64"
_SIGN = 128


class IntegerProduct:
    def __init__(
        self, graph: Builder, op: str, attributes: dict[str, Any], weights: Array | None
    ) -> None:
        if op == "ConvTranspose":
            raise Unsupported("ONNX Runtime has no deconvolution of integers")
        self._graph, self._op, self._attributes = graph, op, attributes
        dims = graph.problem.tensors["dst"].dims
        self._per_channel = (dims[1], *[1] * (len(dims) - 2)) if op == "Conv" else (dims[-1],)
        self._scales, zero_points = weight_parameters(graph, self._per_channel[0])
        self._is_matrix = len(dims) == 2
        dtype, src_scale = graph.dtype("wei"), graph.single("src_scale", 1)
        self._factor = np.float32(src_scale) * self._scales
        if np.ptp(zero_points) == 0 and op == "Conv":
            zero_points = zero_points.flat[0]
        # Its depthwise kernels take either.
        is_depthwise = op == "Conv" and weights is not None and weights.shape[1] == 1
        is_signed = graph.dtype("src") == "s8" and not (is_depthwise and self._can_requantize())
        self._shift = _SIGN * (_WANTS_UNSIGNED and is_signed)
        if self._shift:
            src = graph.in_logical_order("src", self._flipped(graph.cast("src", "u8")))
        else:
            src = graph.stored("src")
        self._src = flat(graph, src), graph.constant(src_scale), self._zero_point("src")
        # ConvInteger has the weights as its first factor.
        if _WANTS_UNSIGNED and op == "Conv" and dtype == "s8" and not self._can_requantize():
            assert weights is not None
            weights, zero_points, dtype = (
                weights.astype(np.int16) + _SIGN,
                zero_points + _SIGN,
                "u8",
            )
        self._wei = (
            graph.stored("wei") if weights is None else graph.constant(weights, dtype),
            graph.constant(self._scales), graph.constant(zero_points, dtype),
        )  # fmt: skip

    def _flipped(self, value: str) -> str:
        return self._graph.add("BitwiseXor", value, self._graph.constant(_SIGN, "u8"))

    def _signed(self, value: str) -> str:
        return self._graph.cast(self._flipped(value), "s8")

    def _zero_point(self, name: str) -> str:
        graph = self._graph
        stated = graph.zero_point(name, graph.dtype(name))
        moved = graph.single(f"{name}_zero_point", 0) + self._shift
        return graph.constant(moved, "u8") if self._shift else stated

    def _integer_bias(self) -> list[str]:
        """It is added to the sums, so it is a whole multiple of their scale."""
        graph = self._graph
        if (bias := graph.inputs.get("bias")) is None:
            return []
        whole = rounded(bias.ravel().astype(float) / self._factor, "s32")
        taken = whole * self._factor.astype(float)
        graph.rounded_inputs["bias"] = taken.astype(np.float32).reshape(bias.shape)
        return [graph.constant(whole, "s32")]

    def _can_requantize(self) -> bool:
        graph, bias = self._graph, self._graph.inputs.get("bias")
        chain = graph.problem.attributes.post_ops
        only_clips = all(op.kind == "clip" or (op.kind == "relu" and not op.alpha) for op in chain)
        takes_bias = bias is None or (
            (self._op == "Conv" or self._is_matrix)
            and bias.size == bias.shape[-1] == self._per_channel[0]
            and bool(np.all(np.abs(bias.ravel().astype(float)) < 2**30 * self._factor))
        )
        return graph.dtype("dst") == graph.dtype("src") and only_clips and takes_bias

    def _requantized(self) -> str:
        graph, dtype = self._graph, self._graph.dtype("dst")
        scale, bias = graph.single("dst_scale", 1), self._integer_bias()
        factors, result = (
            (*self._src, *self._wei),
            (graph.constant(scale), self._zero_point("dst")),
        )
        if bias and self._op == "MatMul":
            value = graph.add("com.microsoft.QGemm", *factors, *bias, *result)
        else:
            value = graph.add(f"QLinear{self._op}", *factors, *result, *bias, **self._attributes)
        for op in graph.problem.attributes.post_ops:
            bounds = np.array((op.alpha, op.beta) if op.kind == "clip" else (0, np.inf))
            low, high = rounded(bounds / scale + graph.single("dst_zero_point", 0), dtype)
            if (low, high) != (TYPES[dtype].lowest, TYPES[dtype].highest):
                moved = "u8" if self._shift else dtype
                limits = (graph.constant(int(n) + self._shift, moved) for n in (low, high))
                value = graph.add("Clip", value, *limits)
        return value

    def _sums(self) -> str:
        inputs = self._src[0], self._wei[0], self._src[2], self._wei[2]
        return self._graph.add(f"{self._op}Integer", *inputs, **self._attributes)

    def _in_floats(self) -> str:
        graph, bias = self._graph, self._graph.inputs.get("bias")
        if self._op == "MatMul":
            inputs = [name for pair in zip(self._src, self._wei, strict=True) for name in pair]
            if bias is not None and bias.size == bias.shape[-1] == self._per_channel[0]:
                inputs, bias = [*inputs, graph.constant(bias.ravel())], None
            value = graph.add("com.microsoft.MatMulIntegerToFloat", *inputs)
        else:
            factor = self._factor.reshape(self._per_channel if self._factor.ndim else ())
            value = graph.add("Mul", graph.cast(self._sums(), "f32"), graph.constant(factor))
            bias = None if bias is None else bias.reshape(self._per_channel)
        return value if bias is None else graph.add("Add", value, graph.constant(bias))

    def build(self) -> None:
        graph = self._graph
        others = graph.inputs.keys() - {"src", "wei", "src_zero_point", "wei_zero_point"}
        if graph.dtype("dst") == "s32" and not others and not graph.problem.attributes.post_ops:
            graph.output(self._sums())
        elif self._can_requantize():
            graph.output(self._requantized(), self._signed if self._shift else None)
        else:
            finish(graph, self._in_floats())
