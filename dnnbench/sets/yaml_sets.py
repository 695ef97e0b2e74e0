"""Problem sets in YAML, built in or the user's own. docs/usage.md describes the format."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

from yaml import MappingNode, ScalarNode, SequenceNode

from dnnbench.core.errors import InputError, at, shorten, unknown
from dnnbench.core.options import Option
from dnnbench.core.paths import PROBLEMS
from dnnbench.core.values import parse_integer, parse_number
from dnnbench.models.layers import InModel
from dnnbench.sets.coverage import Coverage, Omission
from dnnbench.sets.entry import LIKE_THE_MODEL, Family, OptionLists
from dnnbench.sets.files import Files, check_include
from dnnbench.sets.overrides import Overrides, Survey
from dnnbench.sets.yaml_nodes import ABSENT, Item, documents
from dnnbench.spec import DRIVERS, find_driver
from dnnbench.spec.problem import Driver

_SET_KEYS = ("driver", "description", "include", "coverage", "model", "options", "problems")
# `layers` is for people: the names of all that were merged into the problem.
_PROBLEM_KEYS = ("name", "count", "desc", "options", "logged_ms", "layers")


def builtin_sets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PROBLEMS.glob("*.yaml"))}


def find_set(name: str, folder: Path = Path()) -> Path:
    builtin = builtin_sets()
    if name.lower() in builtin:
        return builtin[name.lower()]
    if exists(folder / name):
        return folder / name
    if "/" in name or "." in name:
        raise InputError(f"no such file: {folder / name}")
    raise unknown("set", name, builtin)


def _parse_amount(text: str) -> float | None:
    if text and not 0 <= parse_number(text) < math.inf:
        raise InputError("it must be finite, and not negative")
    return parse_number(text) if text else None


def _amount(item: Item | None) -> float | None:
    return item.number(_parse_amount) if item else None


def _omission(item: Item) -> Omission:
    fields = item.fields(("operator", "count", "share", "reason"))
    operator, reason = (fields.get(key, ABSENT).text for key in ("operator", "reason"))
    count = fields["count"].number(parse_integer) if "count" in fields else 1
    return Omission(operator, count, reason, _amount(fields.get("share")))


def _coverage(item: Item) -> Coverage:
    fields = item.fields(("share", "measured", "left_out"))
    left_out = tuple(map(_omission, fields.get("left_out", ABSENT).items("what is left out")))
    return Coverage(left_out, _amount(fields.get("share")), fields.get("measured", ABSENT).text)


def _model(item: Item) -> InModel:
    fields = item.fields(("file", "bytes"))
    if len(fields) < 2:
        raise item.error("model needs its file and bytes, as in {file: m.onnx, bytes: 9000}")
    size = fields["bytes"].number(partial(parse_integer, highest=2**63))
    return InModel(fields["file"].text, size)


def _size(item: Item, driver: Driver) -> str:
    """As a descriptor has it. A list or a range is a sweep."""
    text = item.comma_list
    if text.startswith("{") or isinstance(item.node, SequenceNode) or ".." in text:
        return "{" + text.removeprefix("{").removesuffix("}") + "}"
    if item.what not in driver.decimal_keys:
        item.number(parse_integer)
    return text


def _option_values(item: Item, option: Option) -> tuple[Any, ...]:
    text = item.comma_list
    with at(item.place):
        return option.parse_list(text)


class _Document:
    """Each of its families comes with the options of its own line alone."""

    def __init__(self, root: Item) -> None:
        if isinstance(root.node, ScalarNode):
            raise root.error("not a YAML set; for a batch file use 'dnnbench conv --batch FILE'")
        fields, find = root.fields(_SET_KEYS), partial(find_set, folder=root.path.parent)
        self.includes = [n.parsed(find) for n in fields.get("include", ABSENT).items("include")]
        self.description = fields.get("description", ABSENT).text
        self.coverage = _coverage(fields["coverage"]) if "coverage" in fields else None
        self.in_model = _model(fields["model"]) if "model" in fields else None
        self.driver = fields["driver"].parsed(find_driver) if "driver" in fields else None
        if not self.driver and ("problems" in fields or "options" in fields):
            raise root.error(f"driver is missing: one of {', '.join(DRIVERS)}")
        # An alias is parsed once, however often it is used.
        self._option_values, family = cache(_option_values), cache(self._family)
        problems = fields.get("problems", ABSENT).items("a problem")
        self.families = [family(item, self.driver) for item in problems]
        self.lists = self._lists(fields, self.driver) if self.driver else {}

    def _lists(self, fields: Mapping[str, Item], driver: Driver) -> OptionLists:
        options = {option.name: option for option in driver.options}
        given = fields.get("options", ABSENT).fields(options)
        return {name: self._option_values(item, options[name]) for name, item in given.items()}

    def _family(self, item: Item, driver: Driver) -> Family:
        if isinstance(item.node, SequenceNode):
            raise item.error("a problem is a descriptor or a mapping, not a list")
        is_mapping = isinstance(item.node, MappingNode)
        fields = item.fields((*_PROBLEM_KEYS, *driver.keys)) if is_mapping else {"desc": item}
        sizes = {key: _size(each, driver) for key, each in fields.items() if key in driver.keys}
        if sizes and "desc" in fields:
            raise item.error(f"give desc or sizes such as {next(iter(sizes))}, not both")
        descriptor = fields.get("desc", ABSENT).text or "".join(f"{k}{sizes[k]}_" for k in sizes)
        if not descriptor:
            raise item.error("a problem needs a descriptor, as in desc: ic64ih56oc256kh1")
        with at(place := f"{item.place}: {shorten(descriptor)}"):
            family = Family.parsed(driver, descriptor, place)
        return replace(
            family,
            typed_name=fields["name"].text if "name" in fields else family.typed_name,
            lists=self._lists(fields, driver),
            count=fields["count"].number(parse_integer) if "count" in fields else None,
            logged_ms=_amount(fields.get("logged_ms")),
        )


# The options that an including set hands down, by driver.
_Inherited = tuple[tuple[str, tuple[tuple[str, tuple[Any, ...]], ...]], ...]


class _Include(NamedTuple):
    path: Path
    inherited: _Inherited = ()
    parents: tuple[Path, ...] = ()


class YamlSource:
    """Later wins: an included set's options, the includer's, a problem's, the command line's.

    `files` may hold the text of a set under the name of the log that it was imported from.
    """

    def __init__(
        self, names: Iterable[str], overrides: Overrides | None = None, files: Files | None = None
    ) -> None:
        self._sets = [_Include(find_set(name)) for name in names]
        self._overrides, self._files = overrides or Overrides(), files or Files()
        self.paths, self._read = self._files.paths, cache(self._documents)
        self._surveys: dict[tuple[Path, _Inherited, int], Survey] = {}

    @property
    def description(self) -> str:
        return next((d.description for d in self._read(self._sets[0].path) if d.description), "")

    def _documents(self, path: Path) -> list[_Document]:
        return list(map(_Document, documents("".join(self._files.lines(path)), path)))

    def _contents(self, include: _Include) -> Iterator[Family | _Include]:
        path, inherited, parents = include
        coverage = next((each.coverage for each in self._read(path) if each.coverage), None)
        in_model = next((each.in_model for each in self._read(path) if each.in_model), None)
        settings = LIKE_THE_MODEL if in_model else ()
        for document in self._read(path):
            handed_down, lists = dict(inherited), document.lists
            if document.driver:
                lists = {**lists, **dict(handed_down.get(document.driver.name, ()))}
                handed_down[document.driver.name] = tuple(lists.items())
            for included in document.includes:
                yield _Include(included, tuple(handed_down.items()), (*parents, path))
            for family in document.families:
                whole = replace(family, lists={**lists, **family.lists}, coverage=coverage)
                yield self._overrides.applied(replace(whole, in_model=in_model, settings=settings))

    def _survey(self, item: Family | _Include) -> Survey:
        if isinstance(item, Family):
            return Survey.of(item)
        check_include(item.path, item.parents)
        if (key := (item.path, item.inherited, len(item.parents))) not in self._surveys:
            self._surveys[key] = sum(map(self._survey, self._contents(item)), Survey())
        return self._surveys[key]

    def survey(self) -> Survey:
        return sum(map(self._survey, self._sets), Survey())

    def _families(self, items: Iterable[Family | _Include]) -> Iterator[Family]:
        for item in items:
            if isinstance(item, Family):
                yield item
            elif self._survey(item).size:
                yield from self._families(self._contents(item))

    def families(self) -> Iterator[Family]:
        return self._families(self._sets)
