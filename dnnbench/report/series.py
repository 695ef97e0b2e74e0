"""Results as a report shows them: each belongs to a layer and to a series."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dnnbench.core.result import Result
from dnnbench.report.cells import counted, layer_kind, printable

_MINIBATCH = re.compile(r"(?<![a-z])mb([0-9]+)(?=\S*$)")
_DEFAULT_MINIBATCH = 2
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Row:
    """`layer` names its problem, and `family` that problem at any minibatch. `side` is its backend,
    with its file or CPU where nothing else tells two results apart."""

    result: Result
    layer: str
    family: str
    side: str
    series: str

    @property
    def minibatch(self) -> int:
        found = _MINIBATCH.search(self.result.problem)
        return int(found[1]) if found else _DEFAULT_MINIBATCH


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _labels(results: Sequence[Result], text_of: Callable[[Result], str]) -> list[str]:
    """Names, followed by the words in which the problems of one name differ. A model's layer goes
    by its kind and shape."""

    def name_of(result: Result) -> str:
        return layer_kind(result) if result.model else result.name

    texts: dict[str, set[str]] = defaultdict(set)
    for result in results:
        texts[name_of(result)].add(text_of(result))
    common = {
        name: set.intersection(*(set(t.split()) for t in each)) for name, each in texts.items()
    }

    def label(result: Result) -> str:
        words = text_of(result).split()
        own = [word for word in words if word not in common[name_of(result)]]
        if name_of(result):
            return " ".join([name_of(result), *own])
        shape = [word for word in words[-2:] if word not in own and not word.startswith("-")]
        return " ".join([*own, *shape])

    return [printable(label(result)) for result in results]


def _without_minibatch(result: Result) -> str:
    return _MINIBATCH.sub("", result.problem)


def _minibatch_apart(result: Result) -> str:
    found = _MINIBATCH.search(result.problem)
    return f"{_without_minibatch(result)} {found[0] if found else ''}"


def rows_of(files: Mapping[Path, Sequence[Result]]) -> list[Row]:
    results = [result for each in files.values() for result in each]
    paths = [path for path, each in files.items() for _ in each]
    places = [(r.driver, r.name, r.problem, r.backend, r.isa, r.threads, r.cpu) for r in results]
    typed = {result.backend for result in results}
    kinds_suffice = len({name.partition(":")[0] for name in typed}) == len(typed)
    names_suffice = len({path.name for path in files}) == len(files)
    varies = {
        field: len({getattr(each, field) for each in results}) > 1
        for field in ("cpu", "isa", "threads")
    }
    has_repeats = len(set(zip(paths, places, strict=True))) > len(set(places))
    rows, labels = [], (_labels(results, _minibatch_apart), _labels(results, _without_minibatch))
    for result, path, layer, family in zip(results, paths, *labels, strict=True):
        side = [result.backend.partition(":")[0] if kinds_suffice else result.backend]
        side += [path.name if names_suffice else str(path)] * has_repeats
        side += [result.cpu] * varies["cpu"]
        threads = counted(result.threads, "thread")
        target = [result.isa] * varies["isa"] + [threads] * varies["threads"]
        names = (printable(", ".join(each)) for each in (side, side + target))
        rows.append(Row(result, layer, family, *names))
    return rows
