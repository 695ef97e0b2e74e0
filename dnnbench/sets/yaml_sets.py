"""Problem sets in YAML, built in or the user's own. docs/problems.md describes the format."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from dnnbench.core.errors import InputError, at, shorten, unknown
from dnnbench.core.paths import PROBLEMS
from dnnbench.core.values import parse_integer, parse_number
from dnnbench.models.layers import InModel
from dnnbench.sets.coverage import Coverage, Omission
from dnnbench.sets.entry import LIKE_THE_MODEL, Family, OptionLists
from dnnbench.sets.files import Files, check_include, exists
from dnnbench.sets.overrides import Overrides, Survey
from dnnbench.sets.yaml_nodes import Document
from dnnbench.spec import DRIVERS, find_driver
from dnnbench.spec.problem import Driver

_SET_KEYS = ("driver", "description", "include", "coverage", "model", "options", "problems")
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


@dataclass(frozen=True)
class _Part:
    """One YAML document. Each family comes with the options of its own line alone."""

    description: str
    driver: Driver | None
    lists: OptionLists
    includes: tuple[Path, ...]
    families: tuple[Family, ...]
    coverage: Coverage | None
    in_model: InModel | None


class _Reader:
    def __init__(self, path: Path) -> None:
        self._document = Document(path)
        # An alias is the same node again, and is parsed once however often it is used.
        self._parsed: dict[tuple[int, str], Any] = {}

    def parts(self, text: str) -> list[_Part]:
        roots = self._document.compose(text)
        return [self._part(root) for root in roots]

    def _part(self, root: Node) -> _Part:
        document = self._document
        if isinstance(root, ScalarNode):
            raise document.error(
                root, "not a YAML set; for a batch file use 'dnnbench conv --batch FILE'"
            )
        fields = document.mapping(root, "a set", _SET_KEYS)
        includes = []
        for node in document.items(fields.get("include")):
            name = document.text(node, "an include")
            with at(document.place(node)):
                includes.append(find_set(name, document.path.parent))
        described = "description" in fields
        description = document.text(fields["description"], "description") if described else ""
        coverage = self._coverage(fields["coverage"]) if "coverage" in fields else None
        in_model = self._model(fields["model"]) if "model" in fields else None
        if "driver" not in fields:
            if "problems" in fields or "options" in fields:
                raise document.error(root, f"driver is missing: one of {', '.join(DRIVERS)}")
            return _Part(description, None, {}, tuple(includes), (), coverage, in_model)
        name = document.text(fields["driver"], "driver")
        with at(document.place(fields["driver"])):
            driver = find_driver(name)
        families = (self._family(node, driver) for node in document.items(fields.get("problems")))
        lists = self._lists(fields.get("options"), driver)
        return _Part(
            description, driver, lists, tuple(includes), tuple(families), coverage, in_model
        )

    def _texts(self, fields: Mapping[str, Node]) -> dict[str, str]:
        return {key: self._document.text(value, key) for key, value in fields.items()}

    def _omission(self, node: Node) -> Omission:
        keys = ("operator", "count", "share", "reason")
        texts = self._texts(self._document.mapping(node, "what is left out", keys))
        with at(self._document.place(node)):
            count, share = parse_integer(texts.get("count", "1")), _amount(texts, "share")
        return Omission(texts.get("operator", ""), count, texts.get("reason", ""), share)

    def _coverage(self, node: Node) -> Coverage:
        fields = self._document.mapping(node, "coverage", ("share", "measured", "left_out"))
        left_out = tuple(map(self._omission, self._document.items(fields.pop("left_out", None))))
        texts = self._texts(fields)
        with at(self._document.place(node)):
            return Coverage(left_out, _amount(texts, "share"), texts.get("measured", ""))

    def _model(self, node: Node) -> InModel:
        texts = self._texts(self._document.mapping(node, "model", ("file", "bytes")))
        with at(self._document.place(node)):
            if texts.keys() != {"file", "bytes"}:
                raise InputError(
                    "model needs its file and bytes, as in {file: m.onnx, bytes: 9000}"
                )
            return InModel(texts["file"], parse_integer(texts["bytes"], highest=2**63))

    def _lists(self, node: Node | None, driver: Driver) -> OptionLists:
        document, options = self._document, {option.name: option for option in driver.options}
        lists = {}
        for name, value in (document.mapping(node, "options", options) if node else {}).items():
            if (id(value), name) not in self._parsed:
                if isinstance(value, SequenceNode) and not value.value:
                    raise document.error(value, f"{name} is an empty list, so nothing would run")
                text = ",".join(document.text(item, name) for item in document.items(value))
                with at(document.place(value)):
                    self._parsed[id(value), name] = options[name].parse_list(text)
            lists[name] = self._parsed[id(value), name]
        return lists

    def _family(self, node: Node, driver: Driver) -> Family:
        if (id(node), "") not in self._parsed:
            self._parsed[id(node), ""] = self._read_family(node, driver)
        family: Family = self._parsed[id(node), ""]
        return family

    def _read_family(self, node: Node, driver: Driver) -> Family:
        document = self._document
        if isinstance(node, SequenceNode):
            raise document.error(node, "a problem is a descriptor or a mapping, not a list")
        fields = {"desc": node}
        if isinstance(node, MappingNode):
            fields = document.mapping(node, "a problem", (*_PROBLEM_KEYS, *driver.keys))
        lists = self._lists(fields.pop("options", None), driver)
        fields.pop("layers", None)  # For people: the names of all that were merged into it.
        sizes = {
            key: self._size(fields.pop(key), key) for key in list(fields) if key in driver.keys
        }
        texts, place = self._texts(fields), document.place(node)
        with at(place):
            if sizes and "desc" in texts:
                raise InputError(f"give desc or sizes such as {next(iter(sizes))}, not both")
            descriptor = texts.get("desc") or "".join(f"{k}{v}_" for k, v in sizes.items())
            if not descriptor:
                raise InputError("a problem needs a descriptor, as in desc: ic64ih56oc256kh1")
            with at(shorten(descriptor)):
                family = Family.parsed(driver, descriptor, f"{place}: {shorten(descriptor)}")
            with at("count"):
                count = parse_integer(texts["count"]) if "count" in texts else None
            name, logged_ms = texts.get("name", family.typed_name), _amount(texts, "logged_ms")
        return replace(family, typed_name=name, lists=lists, count=count, logged_ms=logged_ms)

    def _size(self, node: Node, key: str) -> str:
        """As a descriptor has it. A list or a range is a sweep."""
        document = self._document
        is_list = isinstance(node, SequenceNode)
        if is_list and not node.value:
            raise document.error(node, f"{key} is an empty list, so nothing would run")
        items = document.items(node) if is_list else [node]
        text = ",".join(document.text(item, key) for item in items)
        if text.startswith("{") or is_list or ".." in text:
            return "{" + text.removeprefix("{").removesuffix("}") + "}"
        if key != "eps":
            with at(f"{document.place(node)}: {key}"):
                parse_integer(text)
        return text


def _amount(texts: Mapping[str, str], key: str) -> float | None:
    if not texts.get(key):
        return None
    with at(key):
        if not 0 <= (amount := parse_number(texts[key])) < math.inf:
            raise InputError("it must be finite, and not negative")
    return amount


# The options that an including set hands down, by driver.
_Inherited = tuple[tuple[str, tuple[tuple[str, tuple[Any, ...]], ...]], ...]


class YamlSource:
    """Later wins: an included set's options, the includer's, a problem's, the command line's.

    `imported` has the text of sets that stand for other files, by those files' names.
    """

    def __init__(
        self,
        names: Iterable[str],
        overrides: Overrides | None = None,
        imported: Mapping[str, str] | None = None,
    ) -> None:
        self._paths = [find_set(name) for name in names]
        self._overrides = overrides or Overrides()
        self._files = Files()
        self.paths = self._files.paths
        texts = {Path(name): text for name, text in (imported or {}).items()}
        self._parts = {path: _Reader(path).parts(text) for path, text in texts.items()}
        self.paths.update(texts)
        self._surveys: dict[tuple[Path, _Inherited, int], Survey] = {}

    @property
    def description(self) -> str:
        return next((p.description for p in self._read(self._paths[0]) if p.description), "")

    def _read(self, path: Path) -> list[_Part]:
        if path not in self._parts:
            self._parts[path] = _Reader(path).parts("".join(self._files.lines(path)))
        return self._parts[path]

    def _contents(
        self, path: Path, inherited: _Inherited
    ) -> Iterator[Family | tuple[Path, _Inherited]]:
        coverage = next((part.coverage for part in self._read(path) if part.coverage), None)
        in_model = next((part.in_model for part in self._read(path) if part.in_model), None)
        settings = LIKE_THE_MODEL if in_model else ()
        for part in self._read(path):
            handed_down, lists = inherited, part.lists
            if part.driver:
                lists = {**lists, **dict(dict(inherited).get(part.driver.name, ()))}
                own = {part.driver.name: tuple(lists.items())}
                handed_down = tuple((dict(inherited) | own).items())
            yield from ((included, handed_down) for included in part.includes)
            for family in part.families:
                whole = replace(family, lists={**lists, **family.lists}, coverage=coverage)
                yield self._overrides.applied(replace(whole, in_model=in_model, settings=settings))

    def _survey(self, path: Path, inherited: _Inherited, parents: tuple[Path, ...]) -> Survey:
        check_include(path, parents)
        key = (path, inherited, len(parents))
        if key not in self._surveys:
            total = Survey()
            for item in self._contents(path, inherited):
                if isinstance(item, Family):
                    total += Survey.of(item)
                else:
                    total += self._survey(*item, (*parents, path))
            self._surveys[key] = total
        return self._surveys[key]

    def survey(self) -> Survey:
        return sum((self._survey(path, (), ()) for path in self._paths), Survey())

    def _families(
        self, path: Path, inherited: _Inherited, parents: tuple[Path, ...]
    ) -> Iterator[Family]:
        if self._survey(path, inherited, parents).size:
            for item in self._contents(path, inherited):
                if isinstance(item, Family):
                    yield item
                else:
                    yield from self._families(*item, (*parents, path))

    def families(self) -> Iterator[Family]:
        for path in self._paths:
            yield from self._families(path, (), ())
