"""No GPU is needed to see that the kernels build cleanly for one, and keep sums in registers."""

import re
import subprocess
from pathlib import Path

from dnnbench.backends.opencl.forms import (
    Abilities,
    Limits,
    choose_form,
    form_constants,
    program_text,
)
from dnnbench.ops.conv.opencl.arguments import conv_constants
from dnnbench.ops.conv.opencl.choice import form_for, make_plan
from dnnbench.ops.conv.opencl.flow import choose_layouts
from tests.helpers import problem
from tests.isa import tools
from tests.opencl.cases import BACKWARD, EDGES, FORWARD

# With libclc's built-in functions linked in, the code is what a driver would get.
_LIBCLC = Path("/usr/lib/clc")
_TARGETS = {
    "NVPTX": ("dp4a", "nvptx64--nvidiacl.bc", "--target=nvptx64-nvidia-nvcl", "-march=sm_70"),
    "Ampere": ("dp4a", "nvptx64--nvidiacl.bc", "--target=nvptx64-nvidia-nvcl", "-march=sm_80"),
    "AMDGPU": ("plain", "amdgcn--amdhsa.bc", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx906"),
}
_STRICT = (
    "-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-Wno-unused-parameter",
    "-Wno-unused-function", "-Wno-constant-logical-operand", "-Wno-linker-warnings",
    "-cl-no-stdinc", "-include", "opencl-c.h", "-Xclang", "-cl-ext=+__opencl_c_images",
)  # fmt: skip
_LIMITS = Limits(1024, (1024, 1024), 48 << 10, 1 << 32, 1 << 34, 132)
_LAYERS = (
    "ic64ih56oc64kh3ph1",
    "ic1024ih14oc256kh1",
    "ic3ih224oc64kh7sh2ph3",
    "mb32ic256ih14oc256kh3ph1",
)


def _is_in_a_loop(product, ptx):
    branches = re.finditer(r"\bbra(?:\.uni)?\s+([$\w]+);", ptx)
    return any(product in ptx[ptx.index(f"\n{each[1]}:") : each.start()] for each in branches)


def _faults(form, variant, assembly):
    if re.search(r"\b(ld|st)\.local|ScratchSize: [1-9]", assembly):
        yield "it keeps values in private memory"
    if form.dot != "dp4a":
        return
    product = "mma.sync" if form.name == "mma" else "dp4a"
    if product not in assembly:
        yield f"it has no {product}"
    if product == "dp4a" and variant == "layer" and not _is_in_a_loop(product, assembly):
        yield f"no loop has {product}"


def _abilities(target):
    dot = _TARGETS[target][0]
    return Abilities(is_cpu=False, dot=dot, has_sub_group_reads=False, has_mma=target == "Ampere")


def _check(target, variant, text):
    form = choose_form("", _abilities(target))
    flow = choose_layouts(problem(text), form)
    form = form_for(flow, form)
    plan = make_plan(flow, form, _LIMITS)
    specs = flow.problem.tensors.items()
    operands = {name: (0, spec.layout()) for name, spec in specs if name.startswith("post_op")}
    source = program_text(plan.source, conv_constants(flow, form, plan, operands, 1.0, 0))
    return _built(target, form, variant, text, source)


def _check_peak(target, name):
    form = choose_form(name, _abilities(target))
    constants = {**form_constants(form, "u8"), "CHAINS": 8, "IN_MATRICES": int(name == "mma")}
    return _built(target, form, "peak", f"the peak of {name}", program_text("peak.cl", constants))


def _built(target, form, variant, text, source):
    _, library, *flags = _TARGETS[target]
    linked = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", _LIBCLC / library)
    for standard, mode in (("CL3.0", ["-fsyntax-only"]), ("CL1.2", [*linked, "-O2", "-S", "-o-"])):
        command = ["clang", "-x", "cl", f"-cl-std={standard}", "-nogpulib", *flags, *_STRICT, *mode]
        done = subprocess.run([*command, "-"], input=source, capture_output=True, text=True)
        if done.returncode:
            return [f"{target}, {standard}, {text}:\n{done.stderr[:2000]}"]
    return [f"{target}, {text}: {fault}" for fault in _faults(form, variant, done.stdout)]


def complaints():
    version = subprocess.check_output(["clang", "-dumpversion"], text=True).partition(".")[0]
    tools.install([f"libclc-{version}"] * (not _LIBCLC.is_dir()))
    layers = [("layer", f"--dt=u8:s8:u8 --attr-post-ops=relu {each}") for each in _LAYERS]
    cases = {
        "NVPTX": [*FORWARD, *BACKWARD, *EDGES, *layers],
        "Ampere": [*FORWARD, *layers],
        "AMDGPU": [*FORWARD, layers[-1]],
    }
    found = [each for name in _TARGETS for case in cases[name] for each in _check(name, *case)]
    return found + _check_peak("NVPTX", "lanes") + _check_peak("Ampere", "mma")
