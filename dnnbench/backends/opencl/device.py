"""Finds the OpenCL devices, and builds and launches kernels on one."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyopencl as cl

from dnnbench.backends.opencl.forms import Abilities, Limits, program_text
from dnnbench.core.errors import KernelError, SetupError
from dnnbench.toolchain.cache import ensure_entry, entry_path, read_entry
from dnnbench.toolchain.tree import KernelTree

_PACKAGED_POCL = "on Debian apt-get install pocl-opencl-icd"
_HOW_TO_GET_ONE = (
    "Install your GPU vendor's OpenCL driver, or for the CPU PoCL "
    f"({_PACKAGED_POCL}, or pip install 'pyopencl[pocl]')"
)
# NVIDIA's compute capabilities.
_FIRST_WITH_DP4A, _FIRST_WITH_MMA = (6, 1), (8, 0)
# NVIDIA's driver keeps a little, and refuses to launch a kernel that asks for all.
_DRIVERS_LOCAL_BYTES = 256


def find_devices() -> list[Any]:
    """GPUs come first, so that device 0 is one if there is any."""
    devices = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise SetupError(f"no OpenCL runtime is installed. {_HOW_TO_GET_ONE}") from None
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except cl.Error:
            continue  # A driver without its hardware.
    if not devices:
        raise SetupError(f"the OpenCL runtimes here have no device. {_HOW_TO_GET_ONE}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


def abilities_of(device: Any) -> Abilities:
    extensions = set(device.extensions.split())
    dot = "khr" if "cl_khr_integer_dot_product" in extensions else "plain"
    generation = (0, 0)
    if "cl_nv_device_attribute_query" in extensions:
        generation = (device.compute_capability_major_nv, device.compute_capability_minor_nv)
    return Abilities(
        is_cpu=bool(device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU),
        dot="dp4a" if generation >= _FIRST_WITH_DP4A else dot,
        has_sub_group_reads={"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= extensions,
        has_mma=generation >= _FIRST_WITH_MMA,
    )


def name_of(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name} {device.driver_version.strip()})"


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except cl.MemoryError:
        raise MemoryError from None
    except cl.Error as error:
        if "unknown target CPU" in str(error):
            raise SetupError(
                "this OpenCL runtime's compiler is older than the CPU, and builds nothing for it. "
                f"Install another ({_PACKAGED_POCL}); dnnbench info lists the devices"
            ) from None
        raise KernelError(f"OpenCL: {error}") from None


class Device:
    def __init__(self, index: int) -> None:
        devices = find_devices()
        if index >= len(devices):
            known = "; ".join(f"{number}: {name_of(each)}" for number, each in enumerate(devices))
            raise SetupError(f"there is no OpenCL device {index}. There are {known}")
        self._device = device = devices[index]
        self.name, self.abilities = name_of(device), abilities_of(device)
        self.limits = Limits(
            device.max_work_group_size, tuple(device.max_work_item_sizes[:2]),
            device.local_mem_size - _DRIVERS_LOCAL_BYTES, device.max_mem_alloc_size,
            device.global_mem_size, device.max_compute_units,
        )  # fmt: skip
        # Guards around a buffer would hide from the simulator what strays into them.
        self.checks_accesses = "Oclgrind" in self.name
        try:
            self.context = cl.Context([device])
            profiled = cl.command_queue_properties.PROFILING_ENABLE
            self.queue = cl.CommandQueue(self.context, properties=profiled)
        except cl.Error as error:
            raise SetupError(f"cannot open the OpenCL device {self.name}: {error}") from None

    def _options(self, uses_extensions: bool) -> list[str]:
        is_version_3 = self._device.version.startswith("OpenCL 3")
        rounds = self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        return [
            "-w",
            "-cl-std=CL3.0" if uses_extensions and is_version_3 else "-cl-std=CL1.2",
            *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(rounds),
        ]

    def build(self, name: str, constants: Mapping[str, object]) -> Any:
        text = program_text(name, constants)
        options = self._options("DOT_KHR" in constants or "SUB_GROUP_READS" in constants)
        identity = (self.name, self._device.platform.version, *options, text)
        entry = entry_path(Path(name).stem, ".bin", identity)

        def built(*content: Any) -> Any:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                return cl.Program(self.context, *content).build(options, cache_dir=False)

        with KernelTree.while_building():
            ensure_entry(entry, lambda out: out.write_bytes(built(text).binaries[0]))
            return built([self._device], [read_entry(entry)])

    def largest_work_group(self, kernel: Any) -> int:
        """It is below the device's where the kernel needs many registers."""
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return int(kernel.get_work_group_info(query, self._device))
