"""The layers of an ONNX model, as problems."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.sets.importing.onnx_model import profiling
from dnnbench.sets.importing.onnx_model.expansions import EXPANSIONS
from dnnbench.sets.importing.onnx_model.graph import Graph
from dnnbench.sets.importing.onnx_model.importer import MALFORMED, READERS, Importer
from dnnbench.sets.importing.onnx_model.inference import Inference, Observed
from dnnbench.sets.importing.onnx_model.loading import Model
from dnnbench.sets.importing.workload import Workload


def _graph_of(model: Model, observed: Observed) -> Graph:
    try:
        return Inference(model, observed).graph
    except (*MALFORMED, RecursionError) as error:
        raise InputError(
            f"{model.path} is damaged: its nodes do not fit together ({shorten(repr(error))})"
        ) from None


def import_model(path: Path, shapes: Sequence[str], may_run: bool = False) -> Workload:
    """With `may_run`, the model is run, for the shares of the time and for shapes that only a run
    can tell."""
    try:
        model = Model(path, shapes)
        data = model.external_files()
    except (*MALFORMED, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {shorten(repr(error))}") from None
    graph = _graph_of(model, {})
    if may_run and any(graph.value(node.output).dims is None for node in graph.nodes):
        with suppress(Unsupported):
            graph = _graph_of(model, profiling.observed_shapes(model, graph))
    importer, workload = Importer(graph), Workload()
    for found in importer.run():
        # At the end of a name, a star and a number would be a count.
        workload.add(found.problem, re.sub(r"\*(?=[0-9]+$)", "_", found.nodes[0]))
    for kind, reason in importer.omitted.values():
        workload.omit(kind, reason)
    workload.remarks |= importer.remarks
    workload.paths = data
    try:
        if may_run and workload:
            profiling.add_times(workload, model, graph, importer.omitted, {*READERS, *EXPANSIONS})
    except Unsupported as reason:
        workload.remarks.add(
            f"the model was not profiled, so no shares of time are known: {reason}"
        )
    return workload
