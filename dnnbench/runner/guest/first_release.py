"""A guest for the first release of dnnbench, which has none of its own.

It runs as a script with that release's package on its path, so every name that it takes from
`dnnbench` is that release's. Its kernels count on zeroed scratch, and it has only one schedule.
"""

import gc
import runpy
import zlib
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any


def _old(module: str) -> Any:
    return import_module(f"dnnbench.{module}")


class Host:
    def __init__(self, building: Any) -> None:
        _old("toolchain.tree").KernelTree.while_building = building
        self._run: Any = None

    def open(self, kind: str, argument: str, isa: str, threads: int, caches: list[int]) -> None:
        (target,) = _old("toolchain.machine").detect_machine().targets([isa], [threads])
        self._target = replace(target, caches=_old("core.host").Caches(*caches))
        self._backend = _old("backends.native.backend").open_backend("", self._target)
        import_module("numpy").seterr(all="ignore")
        gc.freeze()
        gc.enable()

    def prepare(self, driver: str, text: str, inputs: Any, wanted: Any, choices: Any) -> Any:
        errors, self._run = _old("core.errors"), None
        try:
            found, overrides = _old("primitives").find_driver(driver), _old("sets.overrides")
            source = _old("sets.batch").BatchSource(found, text.split(), overrides.Overrides())
            (problem,) = (e.problem for family in source.families() for e in family.entries())
            problem.validate()
        except errors.InputError as error:
            raise errors.Unsupported(
                f"that version of dnnbench does not take it: {error}"
            ) from None
        accepts = _old("sets.entry").ImplFilter(*wanted).accepts
        run = self._run = self._backend.tuned(choices).prepare(problem, inputs, accepts)
        facts = {"impl": run.impl, "plan": run.plan, "notes": run.notes, "layouts": run.layouts()}
        return str(run.problem), {**facts, "threads_used": self._target.threads}

    def on_run(self, method: str, *arguments: Any) -> Any:
        return getattr(self._run if method in ("read", "fault") else self, method)(*arguments)

    def on_backend(self, method: str) -> Any:
        return self._backend.describe() if method == "describe" else None

    def explain_failure(self, fill: str) -> None:
        return None

    def execute(self, schedule: str) -> None:
        self._run.execute()

    def sample(self, *arguments: Any) -> Any:
        with _old("toolchain.runtime").subnormals_flushed(self._target.threads):
            return self._run.sample(*arguments)

    def checksums(self) -> dict[str, int]:
        outputs = (t for t in self._run._memory.tensors.values() if t.spec.is_written)
        return {each.spec.name: zlib.crc32(each.buffer.bytes.data) for each in outputs}

    def reset(self, activations: Any, poisons: bool) -> None:
        tensors = self._run._memory.tensors
        for tensor in tensors.values():
            if poisons and not tensor.spec.is_read:
                tensor.buffer.bytes[:] = tensor._poison
        for name in activations.keys() & tensors.keys():
            tensors[name].write(activations[name])
            if tensors[name].buffer._checksum is not None:
                tensors[name].buffer.seal()


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).with_name("serving.py")))["serve"](Host)
