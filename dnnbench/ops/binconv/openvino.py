"""The BinaryConvolution node, which ONNX lacks. It is built and timed through Python."""

import os
import time
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import openvino
from openvino import opset1

from dnnbench.backends.base import Facts, Run, Schedule
from dnnbench.backends.openvino.models import core, refusals
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.ops.binconv.spec import BinconvProblem

_NODE = "BinaryConvolution"
_CALLS_PER_SAMPLE, _CALLS_PER_MODEL = 10, 40
_RESOLUTION = 1e-6


def _model(problem: BinconvProblem, weights: Array) -> Any:
    """The CPU plug-in takes its binary kernel only for this very form of input and weights."""
    shape = problem.shape
    source = opset1.parameter(list(shape.src_dims), np.float32)
    zero, one = (opset1.constant(np.full((1, 1, 1, 1), bound, np.float32)) for bound in (0, 1))
    bits = opset1.fake_quantize(source, zero, zero, zero, one, 2)
    packed = openvino.Tensor(openvino.Type.u1, [shape.oc, shape.ic, *shape.kernel])
    packed.data.view(np.uint8)[:] = np.packbits(weights.ravel() > 0, bitorder="little")
    node = opset1.binary_convolution(
        bits,
        openvino.op.Constant(packed),
        [axis.stride for axis in shape.axes],
        [axis.padding for axis in shape.axes],
        [max(axis.right_padding, 0) for axis in shape.axes],
        [axis.dilation + 1 for axis in shape.axes],
        "xnor-popcount",
        float(problem.pad_value),
    )
    return openvino.Model([node], [source])


class OpenVinoRun(Run):
    """Timed by the node's own counter, which leaves out the quantizing and reorders around it.

    The counter is a mean over all calls so far, in whole microseconds. So a sample is the growth
    of its total over a few calls, and the model is compiled anew before rounding could matter.
    """

    def __init__(self, problem: BinconvProblem, compile_: Callable[[], Any], source: Array) -> None:
        self.problem, self._compile = problem, compile_
        self._source = openvino.Tensor(source.astype(np.float32))
        self._renew()
        threads = int(self._request.get_compiled_model().get_property("INFERENCE_NUM_THREADS"))
        self.facts = Facts(
            self._counter().exec_type, threads_used=threads,
            cores_used=min(threads, len(os.sched_getaffinity(0))),
            can_be_cold=False, least_calls=_CALLS_PER_SAMPLE,
        )  # fmt: skip

    def _renew(self) -> None:
        self._request, self._calls = self._compile().create_infer_request(), 0
        self._request.set_input_tensor(self._source)
        self._total_after(_CALLS_PER_SAMPLE)

    def _counter(self) -> Any:
        found = [each for each in self._request.profiling_info if each.node_type == _NODE]
        if not found:
            raise Unsupported(f"OpenVINO replaced the {_NODE} node with another kernel")
        return found[0]

    def _total_after(self, calls: int) -> float:
        for _ in range(calls):
            self.execute()
        return float(self._counter().real_time.total_seconds() * self._calls)

    def execute(self, schedule: Schedule = "usual") -> None:
        self._request.infer(share_outputs=True)
        self._calls += 1

    def read(self, name: str) -> Array:
        return np.array(self._request.get_output_tensor().data)

    def checksums(self) -> dict[str, int]:
        return {"dst": zlib.crc32(self.read("dst").data)}

    def reset(self, activations: Tensors, poisons: bool) -> None:
        if poisons:
            self._request.get_output_tensor().data[...] = np.nan
        if "src" in activations:
            self._source.data[...] = activations["src"]

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        samples: list[float] = []
        while not samples or (len(samples) < most and seconds > 0):
            if self._calls >= _CALLS_PER_MODEL:
                self._renew()
            started, before = time.monotonic(), self._total_after(0)
            samples.append((self._total_after(calls) - before) / calls)
            seconds -= time.monotonic() - started
        return np.maximum(samples, _RESOLUTION)


def prepare(problem: BinconvProblem, inputs: Tensors, threads: int) -> Run:
    shape = problem.shape
    is_plain = problem.types[2] == "f32" and not problem.attributes.post_ops
    if len(shape.axes) != 2 or shape.groups != 1 or not is_plain:
        raise Unsupported("mapped to OpenVINO are 2D images, one group, f32 and no post-ops")
    if shape.ic % 8:
        raise Unsupported("OpenVINO's packed weights are mapped for whole bytes of channels")
    settings = {
        "PERF_COUNT": "YES",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    compile_ = partial(core().compile_model, _model(problem, inputs["wei"]), "CPU", settings)
    with refusals():
        return OpenVinoRun(problem, compile_, inputs["src"])
