"""What a run in ONNX Runtime tells: where the time goes, and shapes that hang on data."""

import json
import math
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx

from dnnbench.core.errors import Unsupported, shorten
from dnnbench.core.host import available_memory, default_threads
from dnnbench.sets.importing.onnx_model.graph import VIEWS, Graph, Value
from dnnbench.sets.importing.onnx_model.inference import Observed
from dnnbench.sets.importing.onnx_model.loading import Model
from dnnbench.sets.importing.workload import Workload

_PATIENCE_SECONDS = 60
# Weights are held as read and as packed, and a few activations live at once.
_COPIES_OF_WEIGHTS, _LIVE_BYTES_PER_ELEMENT = 3, 16
_LAYOUT_CHANGES = ("ReorderInput", "ReorderOutput", "Transpose")
_MADE_BY_THE_RUNTIME = "ONNX Runtime adds it, or makes it from other nodes"


def _check_runnable(model: Model, graph: Graph) -> None:
    if not find_spec("onnxruntime"):
        raise Unsupported("it needs dnnbench's 'onnxruntime' extra")
    files = [model.path, *model.external_files()]
    if missing := [file for file in files if not file.is_file()]:
        raise Unsupported(f"its weights in {missing[0].name} are missing")
    largest = max(math.prod(each.dims or ()) for each in graph.values.values())
    weights = sum(file.stat().st_size for file in files)
    if _COPIES_OF_WEIGHTS * weights + _LIVE_BYTES_PER_ELEMENT * largest > available_memory():
        raise Unsupported("it needs more memory than is available")


def _run(model: Model, graph: Graph, optimises: bool) -> Any:
    """Raises Unsupported, with the reason, if the model does not run."""
    _check_runnable(model, graph)
    inputs = {}
    for name, described in model.inputs.items():
        value = graph.value(name)
        if value.dims is None or value.code not in onnx.helper.get_all_tensor_dtypes():
            raise Unsupported(f"its input {name} is no tensor of a known shape")
        inputs[name] = value.dims, onnx.helper.tensor_dtype_to_np_dtype(value.code)
        if model.is_resized:
            described.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.code, value.dims))
    if model.is_resized:
        del model.proto.graph.value_info[:]
    folder = str(model.path.parent.absolute())
    request = model.proto.SerializeToString(), folder, inputs, default_threads(), optimises
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer")
        command = (sys.executable, Path(__file__).with_name("one_run.py"), answer)
        try:
            done = subprocess.run(
                command, input=pickle.dumps(request), capture_output=True, timeout=_PATIENCE_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Unsupported(f"it was still running after {_PATIENCE_SECONDS} s") from None
        if not answer.is_file():
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Unsupported(shorten(said.rpartition(" : ")[2], 200) or "ONNX Runtime crashed")
        return json.loads(answer.read_text())


def observed_shapes(model: Model, graph: Graph) -> Observed:
    codes = dict(onnx.TensorProto.DataType.items())
    return {
        node["name"]: [
            Value(codes.get(kind.upper(), 0), tuple(dims))
            for output in node["outputs"]
            for kind, dims in output.items()
        ]
        for node in _run(model, graph, optimises=False)["nodes"]
    }


def _owner(name: str, known: Collection[str]) -> str:
    """A node that ONNX Runtime has rewritten is named after the old one, or after its output."""
    while name and name not in known:
        name = re.sub(r"[/_]?[^/_]*$", "", name, count=1)
    return name


def add_times(
    workload: Workload,
    model: Model,
    graph: Graph,
    omitted: Mapping[str, tuple[str, str]],
    readable: Collection[str],
) -> None:
    """`omitted` has the operator and the reason of each node that is left out, by its name."""
    profile = _run(model, graph, optimises=True)
    workload.measured = f"a run in ONNX Runtime {profile['version']}"
    names = {output: node.name for node in graph.nodes for output in node.outputs}
    names |= {node.name: node.name for node in graph.nodes}
    reasons = dict(omitted.values())
    for timed in (node for node in profile["nodes"] if node["op"] not in VIEWS):
        op, milliseconds = timed["op"], timed["milliseconds"]
        owner = names.get(_owner(timed["name"], names), "")
        if owner in omitted or (not owner and op in reasons):
            kind, reason = omitted.get(owner) or (op, reasons[op])
            workload.omit(kind, reason, 0, milliseconds)
        elif owner or (op.removeprefix("Nhwc") in readable and op not in _LAYOUT_CHANGES):
            workload.covered_ms += milliseconds
        else:
            workload.omit(op, _MADE_BY_THE_RUNTIME, 1, milliseconds)
