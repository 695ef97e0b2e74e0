"""The times of a model's nodes inside llama.cpp.

Its callback may ask for any node. The nodes up to that one then run as a graph of their own, and
the callback is called again. What such a cut costs is measured on nodes that do no work.
"""

import time
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from dnnbench.backends.ggml.library import Library, TensorHead
from dnnbench.backends.ggml.llama import LlamaModel, LlamaRun, NodeCallback
from dnnbench.models.gguf import ATTENTION, ROPE
from dnnbench.models.kinds import kind_of
from dnnbench.models.profile import Step, node_name

_VIEWS = ("VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "NONE")
# It is fused with the multiplication after it, unless a cut comes between them.
_FUSED_NORM = "RMS_NORM"
_KINDS = {
    **dict.fromkeys(("MUL_MAT", "MUL_MAT_ID"), "matmul"),
    **dict.fromkeys(("GET_ROWS", "SET_ROWS", "CPY"), "data movement"),
    **dict.fromkeys(("SWIGLU", "GEGLU", "SCALE"), "elementwise"),
    ATTENTION: "attention",
    "SOFT_MAX": "softmax",
    "CONT": "layout change",
}
_FLOAT_CODES = {0: "f32", 1: "f16", 30: "bf16"}
_FEWEST_CALLS, _QUICKER_SHARE = 3, 0.25


class _Node(NamedTuple):
    """`name` is that of its weights, if it has any."""

    name: str
    op: str
    precision: str | None


class _Recorder:
    def __init__(self, library: Library) -> None:
        self._library, self.is_on, self._started = library, False, 0.0
        self.seconds: list[float] = []
        self.nodes: list[_Node] = []
        self._op_of = cache(lambda code: library.text("op_name", code))

    def _described(self, tensor: int) -> _Node:
        library, head = self._library, TensorHead.from_address(tensor)
        names = [library.text("get_name", each) for each in head.src if each]
        stored = [name for name in names if name.endswith((".weight", ".bias"))]
        op, precision = library.text("op_desc", tensor), None
        if op.startswith("MUL_MAT"):
            precision = _FLOAT_CODES.get(TensorHead.from_address(head.src[0]).type, "int8")
        elif op == "MUL" and self._op_of(TensorHead.from_address(head.src[0]).op) == _FUSED_NORM:
            op = f"{_FUSED_NORM}+MUL"
        name = op if op in (ATTENTION, ROPE) else library.text("get_name", tensor)
        return _Node(stored[0] if stored and op != "GET_ROWS" else name, op, precision)

    def __call__(self, tensor: int, is_asking: bool, _: int) -> bool:
        now = time.perf_counter()
        if not self.is_on:
            return not is_asking
        if is_asking:
            is_wanted = self._op_of(TensorHead.from_address(tensor).op) != _FUSED_NORM
            self._started = time.perf_counter()
            return is_wanted
        if len(self.seconds) == len(self.nodes):
            self.nodes.append(self._described(tensor))
        self.seconds.append(now - self._started)
        return True


def profile(library: Library, model: LlamaModel, threads: int, seconds: float) -> list[Step]:
    recorder, calls = _Recorder(library), list[list[float]]()
    run = LlamaRun(model, threads, 0, NodeCallback(recorder))
    recorder.is_on, deadline = True, time.monotonic() + seconds
    while not calls or (seconds and (len(calls) < _FEWEST_CALLS or time.monotonic() < deadline)):
        recorder.seconds = []
        run.run()
        calls.append(recorder.seconds)
    times = np.quantile([c for c in calls if len(c) == len(recorder.nodes)], _QUICKER_SHARE, axis=0)
    idle = [each for node, each in zip(recorder.nodes, times, strict=True) if node.op in _VIEWS]
    overhead, seen, steps = np.median(idle or [0]), Counter[str](), list[Step]()
    for number, (node, own) in enumerate(zip(recorder.nodes, times, strict=True)):
        if node.op not in _VIEWS:
            kind = _KINDS.get(node.op) or kind_of([node.op])
            milliseconds = max(0, own - overhead) * 1e3
            name = node_name(node.name, seen[node.name])
            seen[node.name] += 1
            steps.append(
                Step(str(number), node.op, kind, (name,), float(milliseconds), node.precision)
            )
    return steps
