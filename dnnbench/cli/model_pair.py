"""Reads the two models of a difference, and gives them the same inputs."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dnnbench.cli.model_files import ModelFiles
from dnnbench.cli.options import parameter_name
from dnnbench.core.arrays import widened
from dnnbench.core.errors import InputError, Unsupported, at, file_errors
from dnnbench.core.host import available_memory, return_freed_memory
from dnnbench.models.file import ModelFile
from dnnbench.models.given import Given
from dnnbench.models.hub import model_path
from dnnbench.models.inputs import feeds_of, whole_problem
from dnnbench.models.problem import FPMATH, ModelProblem, unescaped_path
from dnnbench.models.shapes import Model, listed, sizes_of
from dnnbench.runner.footprint import model_bytes
from dnnbench.runner.model_probe import ModelProbe

_MEND = "give two forms of one model, or name them alike with torch.onnx.export's {}_names"


def _can_agree(first: Any, second: Any) -> bool:
    sizes, others = sizes_of(first), sizes_of(second)
    if sizes is None or others is None:
        return True
    fixed = (pair for pair in zip(sizes, others, strict=False) if str not in map(type, pair))
    return len(sizes) == len(others) and all(a == b for a, b in fixed)


def _check_ends(what: str, ends: Mapping[str, Mapping[str, Any]]) -> None:
    """Takes each model's inputs or outputs, by the name of its file."""
    (name, first), (other_name, second) = ends.items()
    if first.keys() != second.keys():
        lone = {name: first.keys() - second.keys(), other_name: second.keys() - first.keys()}
        owners = (f"only {file} has {listed(sorted(own))}" for file, own in lone.items() if own)
        raise InputError(f"the {what}s do not match: {', and '.join(owners)}; {_MEND.format(what)}")
    for each in (each for each in first if not _can_agree(first[each], second[each])):
        raise InputError(
            f"the {what} {each} is {sizes_of(first[each])} in {name}, but {sizes_of(second[each])} "
            f"in {other_name}; export both at the same size, or with dynamic axes"
        )


def _runnable(problem: ModelProblem) -> ModelProblem:
    try:
        problem.validate()
    except Unsupported as reason:
        raise InputError(f"{problem.file}: {reason}") from None
    return problem


class ModelPair:
    """`paths` are all files that are read."""

    def __init__(self, first: str, second: str, options: Mapping[str, Any]) -> None:
        self._names = unescaped_path(first), unescaped_path(second)
        paths = {name: model_path(name) for name in self._names}
        self._files = ModelFiles(paths, options, is_one_shape=True)
        with at(f"--{FPMATH.name}"):
            self._fpmath = FPMATH.parse(options[parameter_name(FPMATH)] or FPMATH.default)
        self.paths, files = self._files.paths, self._files.files
        if len(files) > 1:
            _check_ends("input", {name: file.inputs for name, file in files.items()})
            outputs = {n: {e.name: e for e in file.proto.graph.output} for n, file in files.items()}
            _check_ends("output", outputs)
        return_freed_memory()

    def _on_inputs(self, name: str, file: ModelFile, given: Given) -> ModelProblem:
        """By their shapes alone, since the two may name their dimensions differently."""
        with at(name):
            model = Model(file, Given([(n, each.shape) for n, each in given.arrays.items()]))
            return _runnable(whole_problem(model, given, name)).but(fpmath=self._fpmath)

    def problems(self, seed: int, folder: Path) -> tuple[list[ModelProblem], dict[str, str]]:
        """Both read their inputs from a file in the folder. With where those came from."""
        sized, *others = self._files.sized(self._names[0])
        if others:
            raise InputError("a difference is of one shape; give --shape or --tokens no sweep")
        with closing(ModelProbe()) as probe:
            self._files.refuse_guesses(sized, probe, runs_whole=True)
        if model_bytes(_runnable(sized.problem), 2) > available_memory():
            raise InputError(f"{self._names[0]} needs more memory than is available")
        feeds, path = feeds_of(sized.problem, seed), folder / "inputs.npz"
        arrays = {name: v if v.dtype == bool else widened(v) for name, v in feeds.items()}
        with file_errors("write", path):
            np.savez(path, **arrays)  # type: ignore[arg-type]
        given = Given((), {}, str(path), arrays)
        problems = [self._on_inputs(n, self._files.files[n], given) for n in self._names]
        return [replace(e, dims=sized.problem.dims) for e in problems], sized.problem.shown_inputs()
