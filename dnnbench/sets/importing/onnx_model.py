"""The layers of an ONNX model, as problems."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.models.layers import unplaced
from dnnbench.models.profile import Observation, Step, total_ms
from dnnbench.models.reading.graph import Graph, Value
from dnnbench.models.reading.importer import MALFORMED, Importer
from dnnbench.models.reading.inference import Inference, Observed
from dnnbench.models.shapes import Model
from dnnbench.sets.importing.workload import Workload

_MADE_BY_THE_RUNTIME = "ONNX Runtime adds it"
_NO_LAYER = "it works on shapes, constants or views"


def _graph_of(model: Model, observed: Observed) -> Graph:
    try:
        return Inference(model, observed).graph
    except (*MALFORMED, RecursionError) as error:
        raise InputError(
            f"{model.file.path} is damaged: its nodes do not fit together ({shorten(repr(error))})"
        ) from None


def _add_times(
    workload: Workload, steps: Sequence[Step], omitted: Mapping[str, tuple[str, str]]
) -> None:
    others = unplaced(steps, workload.layer_nodes())
    workload.covered_ms = total_ms(steps) - total_ms(others)
    for step in others:
        if node := next((each for each in step.nodes if each in omitted), None):
            workload.omit(*omitted[node], 0, step.milliseconds)
        elif step.milliseconds:
            reason = _NO_LAYER if step.nodes else _MADE_BY_THE_RUNTIME
            workload.omit(step.op, reason, 1, step.milliseconds)


def import_model(
    model: Model,
    observe: Callable[[], Observation] | None = None,
    profile: Callable[[], Sequence[Step]] | None = None,
) -> Workload:
    """`observe` runs it, for shapes that only a run can tell, and `profile` for the shares of the
    time. Either may raise Unsupported."""
    graph = _graph_of(model, {})
    if observe and any(graph.value(node.output).dims is None for node in graph.nodes):
        with suppress(Unsupported):
            seen = observe().outputs.items()
            graph = _graph_of(model, {name: [Value(*v) for v in each] for name, each in seen})
    importer, workload = Importer(graph), Workload()
    for found in importer.run():
        # At the end of a name, a star and a number would be a count.
        name = re.sub(r"\*(?=[0-9]+$)", "_", found.nodes[0])
        workload.add(found.problem, name, nodes=found.nodes)
    for kind, reason in importer.omitted.values():
        workload.omit(kind, reason)
    workload.remarks |= importer.remarks
    workload.left_out_nodes = frozenset(importer.omitted)
    try:
        if profile and workload:
            _add_times(workload, profile(), importer.omitted)
    except Unsupported as reason:
        workload.remarks.add(
            f"the model was not profiled, so no shares of time are known: {reason}"
        )
    return workload
