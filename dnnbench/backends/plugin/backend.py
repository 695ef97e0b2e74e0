from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from dnnbench.backends.base import FILTERED_OUT, Backend, Run
from dnnbench.backends.native.program import Prepared, Program
from dnnbench.backends.native.reorders import prepare_empty
from dnnbench.backends.origin import Origin, commit_of
from dnnbench.backends.plugin.description import Description
from dnnbench.backends.plugin.placing import placed
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import KernelError, SetupError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS
from dnnbench.primitives.base import Problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.toolchain.compiler import find_compiler
from dnnbench.toolchain.runtime import own_team
from dnnbench.toolchain.tree import INTERFACE_VERSION, Unit, kernel_tree


class PluginBackend(Backend):
    def __init__(self, path: Path, target: Target) -> None:
        self._path, self._target, self._tree = path, target, kernel_tree(KERNELS)
        unit = Unit(str(path), target.isa, target.isa.matrix_flags)
        # The user's headers may lie anywhere, so the compiler says what goes into the build.
        text = find_compiler().preprocessed(path, (*unit.all_flags, *self._tree.include_flags()))
        self._unit = replace(unit, flags=(f"-DDNNB_SOURCE_DIGEST={sha256(text).hexdigest()}",))
        self._tree.load(self._unit)
        own_team(target.threads)
        version = self._symbol("dnnb_plugin_version")
        if version != INTERFACE_VERSION:
            raise SetupError(
                f"{path} is for kernel interface version {version}, "
                f"and this dnnbench has version {INTERFACE_VERSION}"
            )
        self._plan, self._run = map(self._symbol, ("dnnb_plugin_plan", "dnnb_plugin_run"))
        try:
            self._pack = self._symbol("dnnb_plugin_pack")
        except SetupError:
            self._pack = None

    def _symbol(self, name: str) -> Any:
        try:
            return self._tree.function(self._unit, name)
        except SetupError as error:
            header = KERNELS / "include/dnnbench.h"
            raise SetupError(f"{error}, or has it static; {header} declares it") from None

    def _planned(self, description: Description) -> Any:
        ffi = self._tree.ffi
        plan = ffi.new("dnnb_plan *", {"tasks": 1})
        with own_team(self._target.threads).float_state(flushes=False):
            reason = self._plan(description.struct, plan)
        if reason:
            raise Unsupported(description.text(reason) or "the plug-in gave no reason")
        if min(plan.tasks, plan.packed_bytes, plan.scratch_bytes) < 0:
            raise KernelError("the plan has a negative number of tasks or bytes")
        return plan

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        program = Program(self._tree, self._target, dict(inputs))
        if problem.is_empty:
            return program.run(prepare_empty(problem, program))
        description = Description(program, problem)
        plan, struct = self._planned(description), description.struct
        tag = description.text(plan.layout) or "abx"
        with placed(program, problem, tag) as places:
            description.bind(places)
            packed = program.memory.allocate("packed", plan.packed_bytes, is_weights=True)
            scratch = program.per_thread("scratch", plan.scratch_bytes)
            description.set({"packed": {"base": packed.address}, "scratch": scratch})
            if self._pack:
                with own_team(self._target.threads).float_state(flushes=False):
                    self._pack(struct)
            program.step([lambda: (self._run, struct)], plan.tasks)
        name = description.text(plan.name) or self._path.stem
        run = program.run(Prepared(problem, "plugin", name))
        if not wanted.accepts(run.facts.impl):
            raise Unsupported(FILTERED_OUT)
        return run

    def describe(self) -> str:
        return f"yes: {self._path}"

    def origin(self) -> Origin:
        return Origin(commit=commit_of(self._path))


def open_backend(argument: str, target: Target) -> Backend:
    path = Path(argument).expanduser().resolve()
    if not argument or not path.is_file() or path.suffix != ".c":
        named = f"there is no C file {argument}" if argument else "name a C file"
        raise SetupError(f"{named}, as in --backend plugin:my_kernel.c")
    return PluginBackend(path, target)
