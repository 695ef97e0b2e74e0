"""Runs the steps of several independent plans as one, so that no thread waits between them."""

import numpy as np

from dnnbench.core.arrays import ranges, table
from dnnbench.native.program import Program, Step
from dnnbench.toolchain.buffers import Buffer
from dnnbench.toolchain.structs import new_structs


class SideBySide:
    def __init__(self, program: Program) -> None:
        self._program, self._branches = program, list[Program]()
        self._scratch: dict[str, list[Buffer]] = {}

    def branch(self) -> Program:
        """A task uses its thread's scratch memory only while it runs, so the branches share it."""
        branch = self._program.auxiliary()
        branch.steps, branch.shared_scratch = [], self._scratch
        self._branches.append(branch)
        return branch

    def _join(self, steps: list[Step]) -> None:
        program, counts = self._program, np.array([tasks for _, tasks, _ in steps])
        function = program.function(program.unit("runtime/branches.c"), "run_branch")
        ffi, owned = program.tree.ffi, program.owned
        tasks = table(
            branch=np.arange(len(steps)).repeat(counts), task=ranges(np.zeros_like(counts), counts)
        )

        def call() -> tuple[object, object]:
            lists = [ffi.new("dnnb_call[]", [each() for each in calls]) for calls, _, _ in steps]
            branches = ffi.new("dnnb_step[]", [(each, len(each)) for each in lists])
            owned.extend((lists, branches))
            fields = {"branches": int(ffi.cast("uintptr_t", branches)), "tasks": tasks}
            return function(), new_structs(ffi, "dnnb_branches", [fields], owned)

        program.step([call], len(tasks))

    def join(self) -> None:
        """The nth steps of all branches make one."""
        for number in range(max(len(each.steps) for each in self._branches)):
            self._join([each.steps[number] for each in self._branches if number < len(each.steps)])
