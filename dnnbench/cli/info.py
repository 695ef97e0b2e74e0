"""`dnnbench info`"""

from contextlib import closing
from typing import Any

import click

from dnnbench import __version__
from dnnbench.backends import BACKENDS, BackendSpec, parse_backends
from dnnbench.cli import completion
from dnnbench.cli.help import Command
from dnnbench.cli.options import option, target_options
from dnnbench.core.environment import isa_cap
from dnnbench.core.errors import SetupError
from dnnbench.core.host import Target, default_threads
from dnnbench.core.isa import ISAS
from dnnbench.core.paths import KERNELS
from dnnbench.runner.jobs import WorkerConfig
from dnnbench.runner.process import probe_machine, start_worker
from dnnbench.toolchain.cache import cache_dir
from dnnbench.toolchain.machine import Machine

_ARITHMETIC = {
    "f32": "f32 GFLOPS", "bf16": "bf16 GFLOPS", "int8": "int8 GOPS", "binary": "binary GOPS",
}  # fmt: skip


def _ask(config: WorkerConfig, method: str) -> Any:
    with closing(start_worker(config)) as worker:
        return worker.ask(method)


def _show_machine(machine: Machine) -> None:
    caches = machine.caches
    click.echo(f"dnnbench   {__version__}")
    click.echo(f"CPU        {machine.cpu}{' (emulated)' * machine.emulated}")
    click.echo(f"threads    {default_threads()}")
    click.echo(
        f"caches     L1 {caches.l1 >> 10} KiB, L2 {caches.l2 >> 10} KiB, L3 {caches.l3 >> 10} KiB"
    )
    click.echo(f"compiler   {machine.compiler}")
    click.echo(f"builds     {cache_dir()}")
    click.echo("\nISAs")
    for name, isa in ISAS.items():
        if reason := isa.missing(machine.features):
            state = f"no: {reason}"
        else:
            extras = "".join(f", with {extra}" for extra in machine.isa(name).extras)
            state = f"yes{extras}{' (default)' * (name == machine.best_isa(isa_cap()).name)}"
        click.echo(f"  {name:<18}{state}")


def _show_peaks(target: Target) -> None:
    click.echo(f"\nMeasured peaks, {target.isa.name} on {target.threads} threads")
    peaks = _ask(WorkerConfig((), target, is_timed=True), "peaks")
    for name, value in peaks.items():
        click.echo(f"  {_ARITHMETIC.get(name, f'{name} GB/s'):<18}{value / 1e9:.1f}")


_BACKENDS = option(
    "--backend",
    "backends",
    "LIST",
    parse_backends,
    "The backends to try. [all]",
    completion.backends,
)


@click.command(
    "info",
    cls=Command,
    examples=[
        "info --backend onednn",
    ],
    params=[*target_options(), _BACKENDS],
)
@click.option("--include-dir", is_flag=True, help="Only print the folder of dnnbench.h.")
def command(
    include_dir: bool,
    isas: tuple[str, ...] | None,
    threads: tuple[int, ...] | None,
    backends: tuple[BackendSpec, ...] | None,
) -> int:
    """Show the CPU, ISAs, compiler, backends and measured peaks."""
    if include_dir:
        click.echo(KERNELS / "include")
        return 0
    machine = probe_machine()
    targets = machine.targets(isas or (), threads or (default_threads(),), isa_cap())
    _show_machine(machine)
    click.echo("\nBackends")
    for spec in backends or parse_backends(
        ",".join(kind for kind in reversed(BACKENDS) if kind != "plugin")
    ):
        try:
            state = _ask(WorkerConfig((spec,), targets[0], is_timed=False), "describe")
        except SetupError as error:
            state = f"no: {error}"
        click.echo(f"  {spec.kind:<18}{state}".replace("\n", "\n" + " " * 22))
    for target in () if machine.emulated else targets:
        _show_peaks(target)
    return 0
