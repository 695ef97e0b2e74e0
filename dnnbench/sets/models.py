"""Models as sources of problems: each at each of its shapes, whole and then layer by layer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.layout import Dims
from dnnbench.core.result import WHOLE_MODEL
from dnnbench.models.given import parse_sizes
from dnnbench.models.problem import FPMATH, ModelProblem
from dnnbench.sets.braces import parse_braces
from dnnbench.sets.entry import Entry, Family
from dnnbench.sets.overrides import Expanding, Overrides, Survey

_MOST_SHAPES = 1000
_OUTSIDE_BRACES = r"(?![^{}]*\})"
Shapes = tuple[tuple[str, Dims], ...]


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """`a=1,b=2` is two, and `a=1,3,8,8` is one."""
    for part in re.split(rf",(?=[^,{{}}]*=){_OUTSIDE_BRACES}", text):
        *name, sizes = re.split(f"={_OUTSIDE_BRACES}", part)
        yield "=".join(name).strip(), sizes


def shape_sweep(texts: Sequence[str]) -> tuple[list[Shapes], str | None]:
    """Each choice of sizes that the --shape options give, and their text if it is a sweep."""
    pairs = [pair for text in texts for pair in _settings(text)]
    typed, values = " ".join(texts), ";".join(sizes for _, sizes in pairs)
    with at(f"--shape {shorten(typed)}"):
        braces = parse_braces(values, "--shape")
        if braces and braces.size > _MOST_SHAPES:
            raise InputError(f"this is more than {_MOST_SHAPES:,} shapes; take longer steps")
        choices = [text for text, _ in braces.descriptors()] if braces else [values]
        sweep = [
            tuple(
                (name, parse_sizes(n)) for (name, _), n in zip(pairs, text.split(";"), strict=False)
            )
            for text in choices
        ]
    return sweep, typed if braces else None


@dataclass(frozen=True)
class _Whole:
    entry: Entry

    def entries(self) -> Iterator[Entry]:
        yield self.entry


@dataclass(frozen=True)
class ModelRun:
    """A model at one shape. Without `whole`, only its layers run."""

    whole: Entry | None
    layers: Sequence[Family]


@dataclass(frozen=True)
class ModelSource:
    runs: Sequence[ModelRun]
    paths: Collection[Path]
    overrides: Overrides

    def _modes(self) -> tuple[str, ...]:
        texts = {**self.overrides.defaults, **self.overrides.texts}
        return FPMATH.parse_list(texts.get(FPMATH.name, ""))

    def _whole(self, entry: Entry, fpmath: str) -> Entry:
        assert isinstance(entry.problem, ModelProblem)
        told = f" {FPMATH.name}={fpmath}" * (len(self._modes()) > 1)
        return replace(
            entry, problem=replace(entry.problem, fpmath=fpmath),
            variant=f"{entry.variant}{told}".strip(),
            settings=tuple(p for p in entry.settings if p[0] not in self.overrides.fixed_settings),
        )  # fmt: skip

    def _layers(self, run: ModelRun) -> Iterator[Family]:
        """They belong to the whole run before them."""
        for family in run.layers:
            if (layer := family.in_model) and layer.whole:
                whole = replace(layer.whole, fpmath=self._modes()[-1])
                family = replace(family, in_model=replace(layer, whole=whole))
            yield self.overrides.applied(family)

    def families(self) -> Iterator[Expanding]:
        match = self.overrides.match
        for run in self.runs:
            for entry in (
                (self._whole(run.whole, mode) for mode in self._modes()) if run.whole else ()
            ):
                if not match or match.search(f"--{WHOLE_MODEL} {entry.problem}"):
                    yield _Whole(entry)
            yield from self._layers(run)

    def survey(self) -> Survey:
        size = len(self._modes()) * sum(bool(run.whole) for run in self.runs)
        wholes = Survey(
            size, frozenset([WHOLE_MODEL]), frozenset([None]), bool(self.overrides.match),
            frozenset(["cpu"]),
        )  # fmt: skip
        layers = (Survey.of(family) for run in self.runs for family in self._layers(run))
        return sum(layers, wholes if size else Survey())
