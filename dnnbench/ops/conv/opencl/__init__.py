"""Puts a convolution's tensors and kernels on a device."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from dnnbench.backends.base import FILTERED_OUT, Run
from dnnbench.backends.memory import Memory
from dnnbench.backends.opencl.device import Device
from dnnbench.backends.opencl.forms import Form
from dnnbench.backends.opencl.run import DeviceRun, Launch, Mirror, seconds_of
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.errors import Unsupported
from dnnbench.core.values import round_up
from dnnbench.ops.conv.native.operands import weights_by_output
from dnnbench.ops.conv.opencl.arguments import (
    Operands,
    channel_row,
    conv_constants,
    factor_rows,
    packed_weights,
    padding_ranges,
    stores_padding,
)
from dnnbench.ops.conv.opencl.choice import form_for, make_plan
from dnnbench.ops.conv.opencl.flow import check_supported, choose_layouts
from dnnbench.ops.conv.opencl.plan import Plan
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.sets.entry import ImplFilter
from dnnbench.toolchain.buffers import Buffer
from dnnbench.toolchain.tensors import Tensor

_OPERAND_ALIGNMENT = 128


class _Setup:
    def __init__(self, device: Device, form: Form, problem: ConvProblem, inputs: Tensors) -> None:
        self._device, self._problem, self._inputs = device, problem, inputs
        self._flow, self._memory = choose_layouts(problem, form), Memory(inputs)
        self._form = form_for(self._flow, form)
        self._mirrors: list[Mirror] = []

    def _mirrored(self, host: Buffer) -> Any:
        needed, most = sum(b.size for b in self._memory.buffers), self._device.limits.global_bytes
        if needed > most:
            figures = f"needs {needed >> 20:,} MiB, and the device has {most >> 20:,} MiB"
            raise Unsupported(f"Not enough RAM: {figures}")
        self._mirrors.append(Mirror(self._device, host))
        return self._mirrors[-1].buffer

    def _uploaded(self, name: str, values: Array, is_constant: bool = True) -> Any:
        host = self._memory.allocate(name, values.nbytes)
        host.bytes[:] = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if is_constant:
            host.seal()
        return self._mirrored(host)

    def _helper(self, name: str) -> Any:
        return cl.Kernel(self._device.build("helpers.cl", {}), name)

    def _operands(self) -> tuple[Any, Operands]:
        """The post-ops' tensors share a buffer, since a kernel's arguments are limited."""
        places, parts, size = {}, [], 0
        for name, spec in self._problem.tensors.items():
            if name.startswith("post_op"):
                tensor = Tensor(spec, spec.layout("axb"))
                tensor.write(self._inputs[name])
                places[name] = size, tensor.layout
                parts.append(
                    np.pad(tensor.buffer.bytes, (0, -tensor.buffer.size % _OPERAND_ALIGNMENT))
                )
                size += round_up(tensor.buffer.size, _OPERAND_ALIGNMENT)
        return self._uploaded("the operands", np.concatenate(parts)) if parts else None, places

    def _compensation(self) -> Any:
        """Like the packed weights, it is made once for given weights, and so is not timed."""
        if "src_zero_point" not in self._inputs:
            return None
        flow, shape = self._flow, self._problem.shape
        row = channel_row(flow, self._form)
        zero_points = np.broadcast_to(
            self._inputs["src_zero_point"].astype(np.int32), flow.src.dims[1]
        )
        buffers = (
            self._uploaded("the plain weights", weights_by_output(self._problem, self._inputs)),
            self._uploaded("src_zero_point", zero_points),
            self._uploaded("the compensation", np.zeros((shape.taps + 1, row), np.int32), False),
        )
        sizes = map(np.int32, (flow.outputs, flow.inputs, shape.taps, row))
        launch = Launch(self._helper("compensate"), (*buffers, *sizes), (flow.dst.dims[1],))
        seconds_of([launch], self._device)
        return buffers[-1]

    def _clearing(self, dst: Any, plan: Plan) -> list[Launch]:
        layout, spec = self._flow.dst, self._problem.tensors[self._problem.result]
        if layout.padded_dims == layout.dims or stores_padding(self._flow, self._form, plan):
            return []
        ranges = padding_ranges(layout, item_bytes(spec.dtype))
        table = self._uploaded("the padding's ranges", ranges)
        return [Launch(self._helper("clear_padding"), (dst, table), (len(ranges),))]

    def _impl(self, plan: Plan) -> str:
        problem, form = self._problem, self._form
        name = plan.variant + "_bwd_d" * (not problem.is_forward)
        tile = f"{plan.pixels}x{plan.vectors * form.width}"
        return f"{name}:ocl_{form}:{problem.tensors[problem.factors[0]].dtype}:{tile}"

    def run(self, wanted: ImplFilter) -> Run:
        device, form, flow, specs = self._device, self._form, self._flow, self._problem.tensors
        plan = make_plan(flow, form, device.limits)
        if not wanted.accepts(self._impl(plan)):
            raise Unsupported(FILTERED_OUT)
        src = self._mirrored(self._memory.tensor(specs[flow.problem.factors[0]], flow.src).buffer)
        dst = self._mirrored(self._memory.tensor(specs[flow.problem.result], flow.dst).buffer)
        rows, inverse_scale = factor_rows(flow, self._inputs, channel_row(flow, form))
        factors, (shared, places) = self._uploaded("the factors", rows), self._operands()
        while True:
            packed = packed_weights(flow, form, plan, self._inputs)
            largest = max(packed.nbytes, *(each.size for each in self._memory.buffers))
            constants = conv_constants(flow, form, plan, places, inverse_scale, largest)
            kernel = cl.Kernel(device.build(plan.source, constants), "convolve")
            allowed = device.largest_work_group(kernel)
            items, tiles = plan.local_size(form)
            if items * tiles <= allowed:
                break
            plan = make_plan(flow, form, replace(device.limits, work_group=allowed))
        arguments = [src, self._uploaded("wei", packed), dst, factors, self._compensation(), shared]
        arguments += [cl.LocalMemory(plan.local_bytes)] if plan.local_bytes else []
        sizes = ((plan.work_groups * items, tiles), (items, tiles))
        launches = [Launch(kernel, arguments, *sizes), *self._clearing(dst, plan)]
        impl = self._impl(plan)
        run = DeviceRun(self._problem, impl, self._memory, device, launches, self._mirrors)
        sliced = f" in {plan.slices} slices" * (plan.slices > 1)
        run.facts.plan = (
            f"{plan.work_groups} work-groups of {items}x{tiles}, each for "
            f"{plan.items}x{plan.tiles} tiles{sliced}, "
            f"with {plan.local_bytes} bytes of local memory"
        )
        if plan.variant == "width" and self._problem.shape.mb > 1 and form.name != "mma":
            run.facts.notes = ["The minibatch variant needs ABx32a32b and a multiple of 16 images."]
        return run


def prepare(
    device: Device, form: Form, problem: ConvProblem, inputs: Tensors, wanted: ImplFilter
) -> Run:
    check_supported(problem)
    if problem.shape.mb == 0:
        memory, spec = Memory(inputs), problem.tensors[problem.result]
        memory.tensor(spec, spec.layout())
        return DeviceRun(problem, f"empty:ocl_{form}", memory, device, [], [])
    return _Setup(device, form, replace(problem, algorithm="direct"), inputs).run(wanted)
