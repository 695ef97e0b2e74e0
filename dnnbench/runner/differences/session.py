"""The parent's end: has a worker take the steps of a difference."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from select import select
from typing import Any

from dnnbench.backends import BackendSpec
from dnnbench.core.errors import Crashed, SetupError
from dnnbench.core.settings import Settings
from dnnbench.models.differences.findings import Findings
from dnnbench.runner.jobs import WorkerConfig
from dnnbench.runner.process import probe_machine, take_worker


def find_differences(
    findings: Findings,
    backends: tuple[BackendSpec, BackendSpec],
    settings: Settings,
    tries: int,
    folder: Path,
    say: Callable[[str], None],
) -> Findings:
    """`findings` has the sides. `say` gets what each step is about to do."""
    machine = probe_machine()
    (target,), findings.cpu = machine.targets((), [findings.threads]), machine.cpu
    with closing(take_worker()) as worker:

        def step(doing: str, *call: Any) -> Any:
            say(doing)
            worker.send(*call)
            if not select([worker.channel], [], [], min(settings.timeout, 1 << 30))[0]:
                raise SetupError(f"still {doing} after {settings.timeout:g} s; raise --timeout")
            try:
                return worker.receive()
            except Crashed as death:
                raise SetupError(f"the worker {death.reason(f'while {doing}')}") from None
            except MemoryError:
                raise SetupError(f"out of memory while {doing}; try a smaller --shape") from None

        config = WorkerConfig(backends, target, is_timed=True)
        step("reading the models", "begin_difference", findings, config, settings, folder)
        step("timing them whole", "on_difference", "compare_outputs")
        step("comparing their layers", "on_difference", "compare_layers")
        step("profiling them", "on_difference", "profile")
        found: Findings = step("trying layers in float", "on_difference", "advise", tries)
        return found
