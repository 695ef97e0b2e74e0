"""Model files on ONNX Runtime.

A layer is cut from the graph that it has optimized, so the same kernels run in the same layouts.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import onnx

from dnnbench.backends.models import WARMING_CALLS, RuntimeModels, Settings
from dnnbench.backends.onnxruntime import events
from dnnbench.backends.onnxruntime.library import Library
from dnnbench.backends.onnxruntime.session import Session
from dnnbench.backends.timer import Executable
from dnnbench.core.arrays import Tensors
from dnnbench.core.host import Target
from dnnbench.models.file import name_nodes, without_weights
from dnnbench.models.fragments import Cutter, Fragment
from dnnbench.models.fusions import covered_nodes
from dnnbench.models.graphs import GraphIndex, attributes_of
from dnnbench.models.inputs import feeds_of
from dnnbench.models.kinds import kind_of
from dnnbench.models.layers import Placement
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Observation, Step
from dnnbench.models.staging import staged

FLOAT_ACTIVATIONS = {"session.qdq_matmulnbits_accuracy_level": "1"}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SAVED_DATA = {"session.optimized_model_external_initializers_file_name": "weights"}
_OPTIMIZED = "optimized.onnx"
_FEWEST_CALLS, _MOST_EVENTS_A_SECOND = 4, 40_000
_INTEGER_OPERATORS = re.compile("^Q[A-Z]|Integer|DynamicQuantize(?!Linear)")
_TYPES = {
    "float": "f32", "double": "f64", "float16": "f16", "bfloat16": "bf16", "int8": "int8",
    "uint8": "int8",
}  # fmt: skip
_INT8_ACCURACY = 4


def _precision(event: events.Event, node: Any) -> str | None:
    level = attributes_of(node).get("accuracy_level")
    is_integer = level == _INT8_ACCURACY or _INTEGER_OPERATORS.search(event.op)
    return "int8" if is_integer else _TYPES.get(event.first_type)


def _read_optimized(folder: Path) -> Any:
    model = onnx.load(folder / _OPTIMIZED, load_external_data=False)
    name_nodes(model.graph)
    return model


def _steps(original: Any, folder: Path, timed: Sequence[tuple[events.Event, float]]) -> list[Step]:
    """The profiler numbers the nodes that have no name. They were saved in the order of a call."""
    graph = _read_optimized(folder).graph
    covered, index = covered_nodes(original, graph), GraphIndex(graph)
    readers = index.readers
    seen, unnamed = {event.name for event, _ in timed}, defaultdict[str, list[Any]](list)
    for node in (node for node in reversed(graph.node) if node.name not in seen):
        unnamed[node.op_type].append(node)
    steps = []
    for event, milliseconds in timed:
        spare = unnamed[event.op]
        node = index.nodes.get(event.name) or (
            spare.pop() if spare else onnx.NodeProto(name=event.name)
        )
        steps.append(
            Step(
                node.name, event.op, kind_of([event.op]), covered.get(node.name, ()), milliseconds,
                _precision(event, node), tuple(each for n in node.output for each in readers[n]),
            )
        )  # fmt: skip
    return steps


class OnnxRuntimeModels(RuntimeModels):
    """`settings` are those of its threads."""

    settings_by_fpmath: ClassVar[Mapping[str, Settings]] = {
        "strict": FLOAT_ACTIVATIONS,
        "bf16": {"mlas.enable_gemm_fastmath_arm64_bfloat16": "1"},
    }

    def __init__(self, library: Library, target: Target, settings: Settings) -> None:
        super().__init__(target)
        self._library, self._settings = library, dict(settings)

    def _session(
        self,
        model: bytes | Path,
        feeds: Tensors,
        outputs: Sequence[str],
        settings: Settings,
        **options: Any,
    ) -> Session:
        threads, settings = self._target.threads, self._settings | dict(settings)
        handle = self._library.session(model, threads, settings, **options)
        return Session(self._library, handle, feeds, outputs)

    def _load_file(
        self, problem: ModelProblem, feeds: Tensors, is_reference: bool, fixes_noise: bool
    ) -> Executable:
        settings = self._settings_for(problem)
        source = staged(problem).SerializeToString() if fixes_noise else problem.path
        settings = settings | {_DATA_FOLDER: str(problem.data_folder)} if fixes_noise else settings
        return self._session(source, feeds, problem.outputs, settings, optimizes=not is_reference)

    def _profiled_calls(
        self, problem: ModelProblem, folder: Path, seconds: float, **options: Any
    ) -> tuple[list[list[events.Event]], Any]:
        """The calls after the warm-up, or with no time a single one; and the graph that the runtime
        was given."""
        model = staged(problem)
        content, model = model.SerializeToString(), without_weights(model)
        settings = self._settings_for(problem) | _SAVED_DATA
        settings |= {_DATA_FOLDER: str(problem.data_folder)}
        feeds, prefix = feeds_of(problem), folder / "profile"
        session = self._session(
            content, feeds, problem.outputs, settings, profile=prefix, **options
        )
        del content
        warming = WARMING_CALLS if seconds else 0
        for _ in range(warming):
            session.run()
        deadline = time.monotonic() + seconds
        most = max(_FEWEST_CALLS, int(seconds * _MOST_EVENTS_A_SECOND) // len(model.graph.node))
        for call in range(1, most + 1):
            session.run()
            if not seconds or (call >= _FEWEST_CALLS and time.monotonic() > deadline):
                break
        session.close()
        return events.read_calls(next(folder.glob("profile*")))[warming:], model.graph

    def observe(self, problem: ModelProblem, folder: Path) -> Observation:
        (call,), _ = self._profiled_calls(problem, folder, 0, optimizes=False)
        return events.observation(call)

    def _profile(self, problem: ModelProblem, folder: Path, seconds: float) -> list[Step]:
        saved = folder / _OPTIMIZED
        calls, graph = self._profiled_calls(problem, folder, seconds, optimizes=True, saved=saved)
        return _steps(graph, folder, events.typical_ms(calls))

    def _cut(
        self, problem: ModelProblem, folder: Path, layers: Sequence[Placement]
    ) -> Iterator[Fragment | None]:
        model, values = _read_optimized(folder), feeds_of(problem)
        cutter = Cutter(model, folder)
        parts = [cutter.nodes([step.name for step in layer.steps]) for layer in layers]
        wanted = list({name for nodes in parts for name in cutter.inputs(nodes)} - values.keys())
        if wanted:
            stated = {each.name for each in model.graph.output}
            model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in {*wanted} - stated)
            content, settings = model.SerializeToString(), {_DATA_FOLDER: str(folder)}
            session = self._session(content, values, wanted, settings, optimizes=False)
            session.run()
            values = values | session.outputs()
            session.close()
        return (cutter.cut(nodes, values, {}) for nodes in parts)

    def _load_fragment(
        self, fragment: Fragment, settings: Settings, own: Collection[str]
    ) -> Executable:
        """As it is, since it has been optimized. So it has no edges to leave out."""
        outputs = [each.name for each in fragment.model.graph.output]
        content = fragment.model.SerializeToString()
        return self._session(content, dict(fragment.feeds), outputs, settings, optimizes=False)
