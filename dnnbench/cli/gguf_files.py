"""Reads the GGUF files that a command names."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from dnnbench.cli.model_families import layer_families, whole_family
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import InputError, at, shorten
from dnnbench.models.gguf.header import GgufFile
from dnnbench.models.gguf.layers import FAMILIES, layers_of, touched_bytes
from dnnbench.models.layers import InModel
from dnnbench.models.problem import USUAL_TOKENS, Input, ModelProblem
from dnnbench.sets.entry import Family
from dnnbench.sets.importing.workload import Workload
from dnnbench.spec.groups import BY_CHANCE

_INT32 = 6


class GgufFiles:
    def __init__(self, names: Mapping[str, Path], options: Mapping[str, Any]) -> None:
        self._files = {name: GgufFile(path) for name, path in names.items()}
        self._tokens, self._contexts = options["tokens"], options["context"] or (0,)
        self._may_run = not options.get("no_profile")
        self.paths = {path for file in self._files.values() for path in file.paths}

    def _workload(self, name: str, tokens: int, cached: int) -> Workload:
        file, workload = self._files[name], Workload()
        with at(name):
            for kind, problem, nodes in layers_of(file, tokens, cached):
                if isinstance(problem, str):
                    workload.omit(kind, problem)
                else:
                    workload.add(problem, nodes[0].removesuffix(".weight"), nodes=nodes)
        if file.architecture not in FAMILIES:
            workload.remarks.add(
                f"the architecture {shorten(file.architecture)} is not known, so only its matmuls "
                "with the usual names are layers"
            )
        if file.number("expert_count", 0):
            workload.remarks.add(BY_CHANCE)
        workload.paths, workload.in_model = self.paths, InModel(name, touched_bytes(file))
        return workload

    def imported(self, name: str) -> Workload:
        tokens, *others = self._tokens or USUAL_TOKENS[:1]
        if others or self._contexts[1:]:
            raise InputError("a set holds one shape; give --tokens and --context one number")
        return self._workload(name, tokens, self._contexts[0])

    def _families(self, name: str, whole: bool, layers: bool, in_rounds: bool) -> Iterator[Family]:
        file, axes = self._files[name], (self._tokens or USUAL_TOKENS, self._contexts)
        digest, size = digest_of(file.paths), sum(path.stat().st_size for path in file.paths)
        for sizes in product(*axes):
            dims = tuple(zip(("tokens", "context"), sizes, strict=True))
            problem = ModelProblem(
                name, file.paths[0].absolute(), file.paths[0].parent,
                (Input("tokens", _INT32, sizes[:1], "indices"),), None, ("logits",),
                tuple(f"--{key}={n}" for key, n in dims), dims, size, touched_bytes(file), digest,
                "gguf",
            )  # fmt: skip
            varying = (f"{key}={n}" for (key, n), axis in zip(dims, axes, strict=True) if axis[1:])
            variant, in_place = " ".join(varying), whole and layers and not in_rounds
            if whole:
                yield whole_family(problem, in_rounds, self._may_run if in_place else None, variant)
            if layers:
                workload, is_placed = self._workload(name, *sizes), in_place and self._may_run
                yield from layer_families(workload, problem, variant, whole, in_rounds, is_placed)

    def families(self, whole: bool, layers: bool, in_rounds: bool) -> dict[str, list[Family]]:
        return {name: list(self._families(name, whole, layers, in_rounds)) for name in self._files}
