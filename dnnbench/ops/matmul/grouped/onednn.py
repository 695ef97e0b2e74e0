"""oneDNN's grouped kernel for CPUs is a reference one, so each group gets its own primitive."""

from itertools import pairwise
from typing import Any

from dnnbench.backends.base import Run
from dnnbench.backends.onednn.setup import OneDnnRun, Setup
from dnnbench.native.program import Place
from dnnbench.ops.matmul.grouped.places import laid_out, places_of
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.toolchain.runtime import TIMER, Launcher, runtime_function


def run(problem: GroupedProblem, setup: Setup, primitive: Any) -> Run:
    memory, prepared = setup.memory, []
    specs = (spec for spec in problem.tensors.values() if spec.role != "constant")
    tensors = (memory.tensor(spec, spec.layout()) for spec in specs)
    whole = {t.spec.name: Place(t.address, t.layout, t.spec.dtype) for t in tensors}
    for part in problem.parts():
        own, places = (
            setup.for_part(problem.inputs_of(part, setup.inputs)),
            places_of(problem, part, whole),
        )
        own.addresses = {name: place.address for name, place in places.items()}
        prepared.append(primitive(laid_out(part, places), own).prepared())
        memory.buffers += own.memory.buffers
        memory.weights += own.memory.weights
    _, impls, launchers, calls = zip(*prepared, strict=True)
    for call, following in pairwise(calls):
        call.next = following
    function = runtime_function(TIMER, "dnnb_run_onednn")
    launcher = Launcher(function, calls[0], launchers, setup.stream.team)
    return OneDnnRun(problem, "+".join(dict.fromkeys(impls)), setup, launcher, calls)
