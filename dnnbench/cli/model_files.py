"""Reads the models that a command names, with their inputs. All that can be wrong with them comes
to light here, before any problem runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from dnnbench.cli.model_families import layer_families, whole_family
from dnnbench.core.errors import InputError, Unsupported, at, shorten, unknown
from dnnbench.models.dependence import refuse_guesses
from dnnbench.models.file import MALFORMED_FILE, ModelFile
from dnnbench.models.given import Given, parse_values, read_arrays
from dnnbench.models.inputs import whole_problem
from dnnbench.models.layers import InModel
from dnnbench.models.problem import USUAL_TOKENS, ModelProblem, unescaped_path
from dnnbench.models.shapes import BATCH, CACHED, TOKENS, Model, known_name, listed, symbols_of
from dnnbench.runner.model_probe import ModelProbe
from dnnbench.sets.entry import Family
from dnnbench.sets.importing.onnx_model import import_model
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.models import Shapes, shape_sweep

_USUAL_SENTENCE = 128


@dataclass(frozen=True)
class Sized:
    """A file at one shape. `variant` tells it from the file's other shapes."""

    model: Model
    problem: ModelProblem
    variant: str
    swept: str | None


def _check_names(option: str, names: Sequence[str], files: Sequence[ModelFile]) -> None:
    """Each must be an input of some model."""
    for name in names:
        if not any(known_name(file, name) in file.inputs for file in files):
            inputs = [each for file in files for each in file.inputs]
            raise InputError(f"{option}: {unknown('input', name, inputs)}. It has {listed(inputs)}")


def _own_part(given: Given, shapes: Shapes, file: ModelFile, others: Sequence[ModelFile]) -> Given:
    """What is only for another model is left out. A name that none has stays, and is an error."""

    def own(named: Mapping[str, Any]) -> dict[str, Any]:
        found = {known_name(file, name): each for name, each in named.items()}
        return {name: each for name, each in found.items() if name and name in file.inputs}

    kept = [
        (known_name(file, name) or name, dims)
        for name, dims in shapes
        if known_name(file, name) or not any(known_name(each, name) for each in others)
    ]
    return replace(given, shapes=kept, values=own(given.values), arrays=own(given.arrays))


def _variant(problem: ModelProblem, others: Sequence[ModelProblem]) -> str:
    def sizes(each: ModelProblem) -> dict[str, str]:
        shapes = {i.name: "x".join(map(str, i.dims)) for i in each.inputs}
        return {name: str(size) for name, size in each.dims} or shapes

    own = sizes(problem).items()
    return " ".join(
        f"{n}={size}" for n, size in own if any(sizes(o).get(n) != size for o in others)
    )


class ModelFiles:
    """`paths` are all files that the models and their inputs lie in."""

    def __init__(
        self, names: Mapping[str, Path], options: Mapping[str, Any], is_one_shape: bool = False
    ) -> None:
        self._tokens, self._contexts = options.get("tokens"), options.get("context") or [None]
        self._is_one_shape = is_one_shape
        self._sweep, self._swept = shape_sweep(options["shapes"])
        inputs = options["inputs"] and unescaped_path(options["inputs"])
        arrays = read_arrays(Path(inputs)) if inputs else {}
        self._given = Given((), parse_values(options["input_values"]), inputs, arrays)
        self.files = {name: ModelFile(path) for name, path in names.items()}
        files = list(self.files.values())
        _check_names("--input", list(self._given.values), files)
        _check_names(f"--inputs {inputs}", list(arrays), files)
        self.paths = {path for file in files for path in (file.path, *file.external_files)}
        self.paths |= {Path(inputs)} if inputs else set()
        self._may_run = not options.get("no_profile")

    def _token_counts(self, file: ModelFile) -> Sequence[int | None]:
        """A model that we have exported needs no option."""
        symbols, given = symbols_of(file), self._given
        is_sized = given.arrays or given.values or any(n != BATCH for n, _ in self._sweep[0])
        if self._tokens or is_sized or not file.is_our_export or TOKENS not in symbols:
            return self._tokens or [None]
        return USUAL_TOKENS if CACHED in symbols and not self._is_one_shape else [_USUAL_SENTENCE]

    def sized(self, name: str) -> list[Sized]:
        file, found = self.files[name], dict[ModelProblem, Model]()
        for shapes, tokens, context in product(
            self._sweep, self._token_counts(file), self._contexts
        ):
            given = _own_part(self._given, shapes, file, list(self.files.values()))
            given = replace(given, tokens=tokens, context=context)
            with at(name):
                try:
                    model = Model(file, given)
                    found[whole_problem(model, given, name)] = model
                except MALFORMED_FILE as error:
                    raise InputError(f"it is damaged: {shorten(repr(error))}") from None
        swept = self._swept if len(found) > 1 else None
        return [Sized(found[each], each, _variant(each, list(found)), swept) for each in found]

    def _workload(self, sized: Sized, probe: ModelProbe, has_shares: bool) -> Workload:
        problem = sized.problem
        observe = partial(probe.observe, problem) if self._may_run else None
        profile = partial(probe.profile, problem) if self._may_run and has_shares else None
        workload = import_model(sized.model, observe, profile)
        workload.measured, workload.paths = f"a run in {probe.version}", self.paths
        workload.in_model = InModel(problem.file, problem.touched_bytes)
        return workload

    def refuse_guesses(self, sized: Sized, probe: ModelProbe, runs_whole: bool) -> None:
        """Without a run, a layer whose shape depends on values is left out instead."""
        if not sized.problem.refusal and (runs_whole or (self._may_run and probe.is_installed)):
            refuse_guesses(sized.problem, sized.model.file.proto.graph, probe.observe)

    def imported(self, name: str) -> Workload:
        sized, *others = self.sized(name)
        if others:
            raise InputError("a set holds one shape; give --shape or --tokens no sweep")
        with closing(ModelProbe()) as probe:
            self.refuse_guesses(sized, probe, runs_whole=False)
            return self._workload(sized, probe, has_shares=True)

    def _families(
        self, sized: Sized, probe: ModelProbe, whole: bool, layers: bool, in_rounds: bool
    ) -> Iterator[Family]:
        problem, in_place = sized.problem, whole and layers and not in_rounds
        if not layers:
            try:
                problem.validate()
            except Unsupported as reason:
                raise InputError(f"{problem.file}: {reason}") from None
        self.refuse_guesses(sized, probe, whole)
        if whole:
            profiles = self._may_run if in_place else None
            yield whole_family(problem, in_rounds, profiles, sized.variant, sized.swept)
        if layers:
            workload = self._workload(sized, probe, has_shares=not (whole or in_rounds))
            is_placed = in_place and self._may_run and not (problem.refusal or problem.resized)
            yield from layer_families(workload, problem, sized.variant, whole, in_rounds, is_placed)

    def families(self, whole: bool, layers: bool, in_rounds: bool) -> dict[str, list[Family]]:
        """Of each file: at each shape its whole run, its layers, or both. With both, a runtime's
        layers are timed on the model's own nodes. A gate's or a tuner's rounds have time budgets
        of their own, and there a layer is a problem like any other."""
        shapes = {name: self.sized(name) for name in self.files}
        with closing(ModelProbe()) as probe:
            of_shape = partial(
                self._families, probe=probe, whole=whole, layers=layers, in_rounds=in_rounds
            )
            return {name: list(chain(*map(of_shape, own))) for name, own in shapes.items()}
