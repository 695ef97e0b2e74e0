from functools import cached_property
from typing import cast

import numpy as np
import pyopencl as cl

from dnnbench import __version__
from dnnbench.backends.base import Backend, Run
from dnnbench.backends.opencl.device import Device, abilities_of, find_devices, name_of, reported
from dnnbench.backends.opencl.forms import FORMS, Form, choose_form, form_constants
from dnnbench.backends.opencl.run import Launch, seconds_of
from dnnbench.backends.origin import Origin, commit_of, digest_of_kernels
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported, at
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS, PACKAGE
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec import part_of
from dnnbench.spec.problem import Problem

_PEAK_CHAINS, _PEAK_ITEMS_PER_UNIT, _PEAK_SECONDS = 8, 2048, 0.02
_IDLE_LAUNCHES = 10
# The products that one instruction adds to each sum.
_DOT_DEPTH, _MMA_DEPTH = 4, 32


def measure_dot_peak(device: Device, form: Form) -> float:
    """Operations per second. The kernel is made longer until its launch no longer counts."""
    constants = {**form_constants(form, "u8"), "CHAINS": _PEAK_CHAINS}
    constants["IN_MATRICES"] = int(form.name == "mma")
    operations = 2 * form.width * (_MMA_DEPTH if form.name == "mma" else _DOT_DEPTH)
    kernel = cl.Kernel(device.build("peak.cl", constants), "dot_peak")
    items = device.limits.compute_units * _PEAK_ITEMS_PER_UNIT
    results = cl.Buffer(device.context, cl.mem_flags.WRITE_ONLY, items * form.width * 4)
    steps, seconds, best = 1, 0.0, 0.0
    while seconds < _PEAK_SECONDS:
        launch = Launch(kernel, (results, np.uint32(0x01020304), np.int32(steps)), (items,))
        seconds = max(min(seconds_of([launch], device) for _ in range(3)), 1e-9)
        best = max(best, items * steps * _PEAK_CHAINS * operations / seconds)
        steps *= 4
    return best


class OpenClBackend(Backend):
    def __init__(self, device: Device, form: Form) -> None:
        self._device, self._form = device, form

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        if not (kernels := part_of(problem.driver, "opencl")):
            raise Unsupported(f"there are no OpenCL kernels for {problem.driver}")
        with reported():
            run = cast(Run, kernels.prepare(self._device, self._form, problem, inputs, wanted))
            run.facts.overhead_ms = self._launch_seconds * 1e3
        return run

    @cached_property
    def _launch_seconds(self) -> float:
        """What the events of a kernel that does nothing report."""
        launch = Launch(cl.Kernel(self._device.build("helpers.cl", {}), "do_nothing"), (), (1,))
        batches = (seconds_of([launch] * _IDLE_LAUNCHES, self._device) for _ in range(5))
        return min(batches) / _IDLE_LAUNCHES

    def own_peak(self) -> float | None:
        return self._peak

    @cached_property
    def _peak(self) -> float | None:
        if self._device.abilities.is_cpu:
            return None
        name = "mma" if self._form.name == "mma" and self._form.has_mma else "lanes"
        return measure_dot_peak(self._device, choose_form(name, self._device.abilities))

    def describe(self) -> str:
        lines = [
            f"{index}: {name_of(device)}, {choose_form('', abilities_of(device))} form"
            for index, device in enumerate(find_devices())
        ]
        peak = [f"dot product peak {self._peak / 1e9:.0f} GOPS"] if self._peak else []
        return "\n".join([f"yes: {self._device.name}", *peak, *lines])

    def origin(self) -> Origin:
        digest = digest_of_kernels(KERNELS / "opencl", PACKAGE, "opencl")
        return Origin(__version__, commit_of(KERNELS, PACKAGE), digest=digest)


def open_backend(argument: str, target: Target) -> Backend:
    """The argument is INDEX, FORM or INDEX:FORM."""
    index, _, form = argument.partition(":") if not argument[:1].isalpha() else ("", "", argument)
    with at(f"opencl:{argument}"):
        number, form = parse_integer(index or "0"), form and parse_word("form", form, FORMS)
    device = Device(number)
    return OpenClBackend(device, choose_form(form, device.abilities))
