"""Its primitive is private and only for GPUs. On a CPU the graph API fuses these operators."""

import numpy as np

from dnnbench.backends.onednn.graph import Partition, Value
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.ops.sdpa.positions import as_bias, seen_ranges
from dnnbench.ops.sdpa.spec import SdpaProblem


class SdpaPrimitive(Partition[SdpaProblem]):
    def _by_group(self, dims: Dims, strides: Dims = (0, 0)) -> tuple[Dims, Dims]:
        """Heads that share their keys are a dimension of their own."""
        sizes = self.problem.sizes
        if sizes.group == 1:
            return dims, strides
        group = sizes.group if dims[1] == sizes.heads else 1
        return (
            (dims[0], dims[1] // group, group, *dims[2:]),
            (strides[0], strides[1] * group, *strides[1:]),
        )

    def _tensor(self, name: str, order: Dims = (0, 1, 2, 3)) -> Value:
        spec = self.problem.tensors[name]
        if (layout := spec.layout()).blocks:
            raise Unsupported("oneDNN's graphs take no blocked layouts")
        address, view = self.setup.memory.tensor(spec, layout).address, layout.permuted(order)
        dims, strides = self._by_group(view.dims, view.strides)
        return self.value(dims, spec.dtype, strides, address)

    def build(self) -> str:
        problem = self.problem
        if not problem.is_forward or len(set(problem.types)) > 1:
            raise Unsupported("oneDNN's attention is mapped for the forward pass, in one type")
        dims, _ = self._by_group((*problem.shape[0][:-1], problem.sizes.keys))

        def step(op: str, *inputs: Value, dtype: str = "f32", **given: bool | int | str) -> Value:
            return self.add(op, inputs, self.value(dims, dtype), **given)

        has_key_lines = problem.tensors["k"].layout().strides[2] == 1
        k = self._tensor("k", (0, 1, 3, 2) if has_key_lines else (0, 1, 2, 3))
        scores = step("matmul", self._tensor("q"), k, transpose_b=has_key_lines)
        gain = np.array([problem.scale / (problem.softcap or 1)])
        scores = step("multiply", scores, self.constant(gain))
        if problem.softcap:
            scores = step(
                "multiply", step("tanh", scores), self.constant(np.array([problem.softcap]))
            )
        if "mask" in problem.tensors:
            scores = step("add", scores, self._tensor("mask"))
        if not problem.sees_all:
            # A causal mask that is spelled in operators would take a slower path.
            bias = as_bias(problem).reshape(*[1] * (len(dims) - 2), *dims[-2:])
            scores = step("add", scores, self.constant(bias))
        # Older releases have no mode, and give NaN for a query that sees no key.
        may_be_empty = "mask" in problem.tensors or np.greater_equal(*seen_ranges(problem)).any()
        mode = {"mode": "inf_as_zero"} if may_be_empty else {}
        weights = step("softmax", scores, dtype=problem.types[2], axis=-1, **mode)
        self.add("matmul", (weights, self._tensor("v")), self._tensor("dst"))
        return "sdpa"
