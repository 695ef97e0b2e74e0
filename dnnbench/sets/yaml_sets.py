"""Problem sets in YAML, built in or the user's own. docs/problems.md describes the format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from dnnbench.core.errors import InputError, at, shorten, unknown
from dnnbench.core.paths import PROBLEMS
from dnnbench.core.values import parse_integer
from dnnbench.primitives import DRIVERS, find_driver
from dnnbench.primitives.base import Driver
from dnnbench.sets.entry import Family, OptionLists
from dnnbench.sets.files import Files, check_include, exists
from dnnbench.sets.overrides import Overrides, Survey
from dnnbench.sets.yaml_nodes import Document

_SET_KEYS = ("driver", "description", "include", "options", "problems")
_PROBLEM_KEYS = ("name", "count", "desc", "options")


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
        if "driver" not in fields:
            if "problems" in fields or "options" in fields:
                raise document.error(root, f"driver is missing: one of {', '.join(DRIVERS)}")
            return _Part(description, None, {}, tuple(includes), ())
        name = document.text(fields["driver"], "driver")
        with at(document.place(fields["driver"])):
            driver = find_driver(name)
        families = (self._family(node, driver) for node in document.items(fields.get("problems")))
        lists = self._lists(fields.get("options"), driver)
        return _Part(description, driver, lists, tuple(includes), tuple(families))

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
        texts = {key: document.text(value, key) for key, value in fields.items()}
        sizes = {key: value for key, value in texts.items() if key in driver.keys}
        with at(document.place(node)):
            if sizes and "desc" in texts:
                raise InputError(f"give desc or sizes such as {next(iter(sizes))}, not both")
            for key, value in sizes.items():
                with at(key):
                    if key != "eps":
                        parse_integer(value)
            descriptor = texts.get("desc") or "".join(f"{k}{v}_" for k, v in sizes.items())
            if not descriptor:
                raise InputError("a problem needs a descriptor, as in desc: ic64ih56oc256kh1")
            with at(shorten(descriptor)):
                shape, name = driver.parse(descriptor)
            with at("count"):
                count = parse_integer(texts["count"]) if "count" in texts else None
        return Family(driver, shape, texts.get("name", name), lists, count)


# The options that an including set hands down, by driver.
_Inherited = tuple[tuple[str, tuple[tuple[str, tuple[Any, ...]], ...]], ...]


class YamlSource:
    """Later wins: an included set's options, the includer's, a problem's, the command line's."""

    def __init__(self, names: Iterable[str], overrides: Overrides | None = None) -> None:
        self._paths = [find_set(name) for name in names]
        self._overrides = overrides or Overrides()
        self._files = Files()
        self.paths = self._files.paths
        self._parts: dict[Path, list[_Part]] = {}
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
        for part in self._read(path):
            handed_down, lists = inherited, part.lists
            if part.driver:
                lists = {**lists, **dict(dict(inherited).get(part.driver.name, ()))}
                own = {part.driver.name: tuple(lists.items())}
                handed_down = tuple((dict(inherited) | own).items())
            yield from ((included, handed_down) for included in part.includes)
            for family in part.families:
                yield self._overrides.applied(replace(family, lists={**lists, **family.lists}))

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
