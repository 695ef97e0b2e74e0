"""Model files on OpenVINO, through its Python package.

A layer is cut from the file. Alone it needs conversions at its edges that it lacks inside the
model, so its time is the share of a call that its own nodes' counters show.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import ml_dtypes
import numpy as np
import openvino

from dnnbench.backends.models import WARMING_CALLS, RuntimeModels, Settings
from dnnbench.backends.timer import Executable
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported, shorten
from dnnbench.core.host import Target
from dnnbench.models.file import load_external_data, without_weights
from dnnbench.models.fragments import Cutter, Fragment, original_name
from dnnbench.models.fusions import stem, with_gaps_filled
from dnnbench.models.graphs import GraphIndex
from dnnbench.models.inputs import feeds_of
from dnnbench.models.kinds import kind_of
from dnnbench.models.layers import Placement
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Step
from dnnbench.models.staging import staged

STRICT = {
    "EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
}  # fmt: skip
_COUNTING = {"PERF_COUNT": "YES"}
_BURSTS, _MOST_CALLS, _LAYER_BURST_SECONDS = 4, 200, 0.02
_NO_WORK = ("Input", "Output", "Const")
# It finds an integer layer by the quantizers in front of it.
_QUANTIZERS = ("DequantizeLinear", "QuantizeLinear")
_INTEGERS = ("i8", "u8", "i4", "u4")
core = cache(openvino.Core)


@contextmanager
def refusals() -> Iterator[None]:
    """Its messages begin with the places in its source that passed them on."""
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:  # Its front ends' errors have no common base.
        lines = (line.strip() for line in str(error).splitlines())
        said = [n for n in lines if n and not re.match("Exception from|Check '|FrontEnd API", n)]
        raise Unsupported(f"OpenVINO: {shorten(' '.join(said) or repr(error), 300)}") from None


def _as_input(values: Array) -> Any:
    if values.dtype != ml_dtypes.bfloat16:
        return values
    return openvino.Tensor(
        values.view(np.float16), openvino.Shape(values.shape), openvino.Type.bf16
    )


class _Request(Executable):
    """With `copies`, it returns arrays of their own, as it does by default."""

    def __init__(self, compiled: Any, feeds: Tensors, outputs: Sequence[str], copies: bool) -> None:
        self.compiled, self.request = compiled, compiled.create_infer_request()
        self._names, self._shares, self._calls = outputs, not copies, 0
        ports = enumerate(port.get_names() & feeds.keys() for port in compiled.inputs)
        self._feeds = {number: _as_input(feeds[min(names)]) for number, names in ports if names}

    def run(self) -> None:
        with refusals():
            self.request.infer(self._feeds, share_inputs=True, share_outputs=self._shares)
        self._calls += 1

    def outputs(self) -> Tensors:
        found: Tensors = {}
        for port in self.compiled.outputs:
            tensor = self.request.get_tensor(port)
            if tensor.element_type != openvino.Type.string:
                is_bf16 = tensor.element_type == openvino.Type.bf16
                values = np.array(tensor.data.view(ml_dtypes.bfloat16) if is_bf16 else tensor.data)
                found |= dict.fromkeys(port.get_names().intersection(self._names), values)
        return found

    def _counters(self) -> dict[str, float]:
        """Each is a mean over all calls so far, in whole microseconds."""
        counters = self.request.profiling_info
        return {each.node_name: each.real_time.total_seconds() for each in counters}

    def burst(self, seconds: float) -> tuple[float, dict[str, float]]:
        """The mean time of some calls, and of each node in them."""
        before, first = self._counters() if self._calls else {}, self._calls
        started = time.perf_counter()
        while self._calls == first or (
            time.perf_counter() < started + seconds and self._calls < first + _MOST_CALLS
        ):
            self.run()
        calls, elapsed = self._calls - first, time.perf_counter() - started
        after = self._counters().items()
        return elapsed / calls, {n: t + (t - before.get(n, 0)) * first / calls for n, t in after}


def _facts_of(node: Any) -> dict[str, str]:
    return {key: value.astype(str) for key, value in node.get_rt_info().items()}


def _file_nodes(facts: Mapping[str, str], names: Mapping[str, str]) -> list[str]:
    """`names` has the node for the name of each node and tensor."""
    stems = (stem(original_name(n), names) for n in facts["originalLayersNames"].split(","))
    return list(dict.fromkeys(names[each] for each in stems if each))


def _source(problem: ModelProblem, is_staged: bool) -> str | bytes:
    """The file itself where that will do, since its weights are then only mapped. OpenVINO follows
    no link out of its folder, and a model hub's cache is made of those."""
    if not is_staged and problem.data_folder.is_relative_to(problem.path.parent.resolve()):
        return str(problem.path)
    model = staged(problem, fixes_noise=is_staged)
    load_external_data(model.graph, problem.data_folder)
    with refusals():
        return bytes(model.SerializeToString())


class _LayerRequest(_Request):
    """Its calls go in and out without Python's conversions."""

    def __init__(self, compiled: Any, feeds: Tensors, counted: Collection[str]) -> None:
        super().__init__(compiled, feeds, (), copies=False)
        for number, values in self._feeds.items():
            is_tensor = isinstance(values, openvino.Tensor)
            self.request.set_input_tensor(number, values if is_tensor else openvino.Tensor(values))
        for _ in range(WARMING_CALLS):
            self.run()
        if counted:
            whole, times = self.burst(_LAYER_BURST_SECONDS)
            own = sum(times.get(name, 0) for name in counted)
            self.counted_share = min(own / whole, 1) if own > 0 else 1

    def run(self) -> None:
        with refusals():
            self.request.infer(share_outputs=True)
        self._calls += 1


class OpenVinoModels(RuntimeModels):
    prunes = True
    settings_by_fpmath: ClassVar[Mapping[str, Settings]] = {
        "strict": STRICT, "tf32": STRICT,
        **{name: {"INFERENCE_PRECISION_HINT": name} for name in ("bf16", "f16")},
    }  # fmt: skip

    def __init__(self, target: Target, has_vnni: bool) -> None:
        super().__init__(target)
        self._has_vnni = has_vnni

    def _compiled(self, model: Any, settings: Settings) -> Any:
        threads = {"INFERENCE_NUM_THREADS": str(self._target.threads)}
        with refusals():
            model = core().read_model(model) if isinstance(model, bytes) else model
            return core().compile_model(model, "CPU", threads | dict(settings))

    def _load_file(
        self, problem: ModelProblem, feeds: Tensors, is_reference: bool, fixes_noise: bool
    ) -> Executable:
        settings = STRICT if is_reference else self._settings_for(problem)
        compiled = self._compiled(_source(problem, fixes_noise), settings)
        return _Request(compiled, feeds, problem.outputs, copies=True)

    def _read_staged(self, problem: ModelProblem) -> Any:
        """With its nodes under the names that we know them by."""
        source = _source(problem, problem.draws_noise or problem.has_functions)
        with refusals():
            return core().read_model(source)

    def _precision(self, node: Any, facts: Mapping[str, str], compiled: Any) -> str:
        """Under integer weights it rounds f32 activations to 8 bits, though it names them f32."""
        name = facts["runtimePrecision"]
        if (facts["layerType"], name) == ("FullyConnected", "f32") and self._has_vnni:
            is_allowed = int(compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE"))
            weights = node.get_input_element_type(1).get_type_name()
            name = weights if is_allowed and weights in _INTEGERS else name
        return "int8" if name in _INTEGERS else name

    def _steps(self, graph: Any, compiled: Any, seconds: Mapping[str, float]) -> Iterator[Step]:
        index = GraphIndex(graph)
        nodes, readers = compiled.get_runtime_model().get_ordered_ops(), defaultdict(list)
        for node in nodes:
            for value in node.input_values():
                readers[value.get_node().get_friendly_name()].append(node.get_friendly_name())
        for node in nodes:
            name, facts = node.get_friendly_name(), _facts_of(node)
            if (op := facts["layerType"]) in _NO_WORK or name not in seconds:
                continue
            own = with_gaps_filled(index, _file_nodes(facts, index.names), kind_of([op]))
            kind = kind_of(index.operators(own) if op == "Subgraph" and own else [op])
            yield Step(
                name, op, kind, tuple(own), max(seconds[name], 0) * 1e3,
                self._precision(node, facts, compiled), tuple(readers[name]),
            )  # fmt: skip

    def _profile(self, problem: ModelProblem, folder: Path, seconds: float) -> list[Step]:
        graph = without_weights(staged(problem)).graph
        settings = self._settings_for(problem) | _COUNTING
        compiled = self._compiled(self._read_staged(problem), settings)
        request = _Request(compiled, feeds_of(problem), (), copies=False)
        for _ in range(WARMING_CALLS * bool(seconds)):
            request.run()
        # A busy machine only ever adds to a time.
        bursts = (request.burst(seconds / _BURSTS) for _ in range(_BURSTS if seconds else 1))
        _, times = min(bursts, key=lambda burst: burst[0])
        return list(self._steps(graph, compiled, times))

    def _cut(
        self, problem: ModelProblem, folder: Path, layers: Sequence[Placement]
    ) -> Iterator[Fragment | None]:
        cutter, values = Cutter(staged(problem), problem.data_folder), feeds_of(problem)
        parts = [cutter.nodes(layer.nodes, _QUANTIZERS) for layer in layers]
        model = self._read_staged(problem)
        # It picks other kernels for sizes that are open.
        open_dims = {
            name: [dim.is_dynamic for dim in shape] if shape.rank.is_static else []
            for op in model.get_ops()
            for each in op.outputs()
            for shape in [each.get_partial_shape()]
            for name in each.get_names()
        }
        read = {name for nodes in parts for name in cutter.inputs(nodes)}
        wanted = read & open_dims.keys() - values.keys()
        if wanted:
            with refusals():
                model.add_outputs(sorted(wanted))
            request = _Request(self._compiled(model, STRICT), values, list(wanted), copies=False)
            request.run()
            values = values | request.outputs()
        return (cutter.cut(nodes, values, open_dims) for nodes in parts)

    def _load_fragment(
        self, fragment: Fragment, settings: Settings, own: Collection[str]
    ) -> Executable:
        compiled = self._compiled(fragment.model.SerializeToString(), {**settings, **_COUNTING})
        names = {
            name: original_name(n) for name, n in GraphIndex(fragment.model.graph).names.items()
        }
        counted = [
            node.get_friendly_name()
            for node in (compiled.get_runtime_model().get_ordered_ops() if own else ())
            if not set(own).isdisjoint(_file_nodes(_facts_of(node), names))
        ]
        with refusals():
            return _LayerRequest(compiled, dict(fragment.feeds), counted)
