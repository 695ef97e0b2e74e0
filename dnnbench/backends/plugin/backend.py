"""A plug-in that implements dnnbench.h."""

import ctypes
import os
import re
from pathlib import Path
from typing import Any

from dnnbench.backends.base import FILTERED_OUT, Backend, Run, refuse_f64
from dnnbench.backends.origin import Origin, commit_of
from dnnbench.backends.plugin.building import Build
from dnnbench.backends.plugin.description import Description
from dnnbench.backends.plugin.loading import loading
from dnnbench.backends.plugin.placing import placed
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import KernelError, SetupError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS
from dnnbench.native.program import Program
from dnnbench.native.reorders import prepare_empty
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Team, own_team
from dnnbench.toolchain.tree import INTERFACE_VERSION, kernel_tree

_REQUIRED = ("dnnb_plugin_version", "dnnb_plugin_plan", "dnnb_plugin_run")


def _loaded(build: Build, seconds: float) -> ctypes.CDLL:
    library = build.library()
    try:
        with loading(seconds):
            return ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_NODELETE)
    except OSError as error:
        if missing := re.search(r"undefined symbol: (\w+)", str(error)):
            how = "link it with that" if build.is_built else "name that in --plugin-flags"
            raise SetupError(
                f"{build.path} uses {missing[1]}, which nothing defines. "
                f"If a library or another source has it, {how}"
            ) from None
        cause = str(error).removeprefix(f"{library}: ")
        raise SetupError(f"cannot load {build.path}: {cause}") from None


class PluginBackend(Backend):
    def __init__(self, build: Build, target: Target, seconds_to_load: float) -> None:
        self._files, self._path, self._target = build.files, build.path, target
        self._tree, self._library = kernel_tree(KERNELS), _loaded(build, seconds_to_load)
        self._digest = build.digest()
        for name in (name for name in _REQUIRED if not self._symbol(name, "void *")):
            raise SetupError(
                f"{self._path} does not define {name}, or has it static, hidden or with other "
                f"parameters; {KERNELS / 'include/dnnbench.h'} declares it"
            )
        if (version := self._symbol("dnnb_plugin_version", "int *")[0]) != INTERFACE_VERSION:
            raise SetupError(
                f"{self._path} is for kernel interface version {version}, "
                f"and this dnnbench has version {INTERFACE_VERSION}"
            )
        self._plan = self._symbol("dnnb_plugin_plan", "char *(*)(dnnb_problem *, dnnb_plan *)")
        self._pack = self._symbol("dnnb_plugin_pack", "void (*)(dnnb_problem *)")
        self._run = self._symbol("dnnb_plugin_run", "dnnb_kernel")
        declared = self._symbol("dnnb_plugin_own_threads", "int *")
        self._has_own_threads = bool(declared and declared[0])
        if self._has_own_threads:
            # The loader looks in the libraries that it uses too, and so finds its own OpenMP.
            self._team = Team(target.threads, self._symbol("GOMP_parallel", "void *"))
        else:
            self._team = own_team(target.threads)

    def _symbol(self, name: str, ctype: str) -> Any:
        """A null pointer if it is missing."""
        found = getattr(self._library, name, 0)
        return self._tree.ffi.cast(ctype, ctypes.cast(found, ctypes.c_void_p).value or 0)

    def _planned(self, description: Description) -> Any:
        ffi = self._tree.ffi
        plan = ffi.new("dnnb_plan *", {"tasks": 1})
        with self._team.float_state(flushes=False):
            reason = self._plan(description.struct, plan)
        if reason:
            raise Unsupported(description.text(reason) or "the plug-in gave no reason")
        if min(plan.tasks, plan.packed_bytes, plan.scratch_bytes) < 0:
            raise KernelError("the plan has a negative number of tasks or bytes")
        return plan

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        refuse_f64(problem)
        program = Program(self._tree, self._target, dict(inputs))
        program.foreign_team = self._team if self._has_own_threads else None
        if problem.is_empty:
            return program.run(problem, prepare_empty(problem, program))
        description = Description(program, problem)
        plan, struct = self._planned(description), description.struct
        tag = description.text(plan.layout) or "abx"
        with placed(program, problem, tag) as places:
            description.bind(places)
            packed = program.memory.allocate("packed", plan.packed_bytes, is_weights=True)
            scratch = program.per_thread("scratch", plan.scratch_bytes)
            description.set({"packed": {"base": packed.address}, "scratch": scratch})
            if self._pack:
                with self._team.float_state(flushes=False):
                    self._pack(struct)
            program.step([lambda: (self._run, struct)], plan.tasks)
        name = description.text(plan.name) or self._path.stem
        program.choice.name = "plugin"
        run = program.run(problem, name)
        if not wanted.accepts(run.facts.impl):
            raise Unsupported(FILTERED_OUT)
        return run

    def describe(self) -> str:
        return f"yes: {self._path}"

    def origin(self) -> Origin:
        commit = commit_of(self._path, *filter(self._is_beside, self._files))
        return Origin(commit=commit, digest=self._digest)

    def _is_beside(self, file: Path) -> bool:
        """git refuses a path outside its repository."""
        return file.is_relative_to(self._path.parent)
