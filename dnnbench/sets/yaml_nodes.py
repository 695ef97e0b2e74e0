"""YAML as nodes. Scalars stay text: to YAML 1.1, the shape 11:11 would be the number 671."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from dnnbench.core.errors import InputError, at, unknown

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# The composer recurses, and no set needs a tenth of this.
_DEEPEST_NESTING = 64
_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
T = TypeVar("T")


@dataclass(frozen=True)
class Item:
    """A node whose errors name its file and line, and call it `what`. Aliases compare equal."""

    node: Node
    path: Path
    what: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.node.start_mark.line + 1}"

    def error(self, message: object) -> InputError:
        return InputError(f"{self.place}: {message}")

    @property
    def is_null(self) -> bool:
        return isinstance(self.node, ScalarNode) and self.node.tag == _NULL_TAG

    @property
    def text(self) -> str:
        if not isinstance(self.node, ScalarNode):
            raise self.error(f"{self.what} must be a single value")
        if not self.node.tag.startswith("tag:yaml.org,2002:") or "python" in self.node.tag:
            raise self.error(f"the tag {self.node.tag} has no meaning in a problem set")
        return "" if self.is_null else str(self.node.value).strip()

    def parsed(self, parse: Callable[[str], T]) -> T:
        text = self.text
        with at(self.place):
            return parse(text)

    def number(self, parse: Callable[[str], T]) -> T:
        """Unlike other parsers, that of a number does not say what it was reading."""
        return self.parsed(at(self.what)(parse))

    def items(self, what: str) -> list["Item"]:
        """A list's items. Anything else stands for a list of itself."""
        nodes = self.node.value if isinstance(self.node, SequenceNode) else [self.node]
        return [] if self.is_null else [Item(node, self.path, what) for node in nodes]

    @property
    def comma_list(self) -> str:
        if isinstance(self.node, SequenceNode) and not self.node.value:
            raise self.error(f"{self.what} is an empty list, so nothing would run")
        return ",".join(each.text for each in self.items(self.what))

    def fields(self, keys: Collection[str]) -> dict[str, "Item"]:
        """A mapping's values. A key may have - for _ and the other way round."""
        pairs, known = self._pairs(0), {key.replace("_", "-"): key for key in keys}
        for name, (key, _) in pairs.items():
            if name not in known:
                raise replace(self, node=key).error(unknown(f"key of {self.what}", name, keys))
        return {known[n]: Item(value, self.path, known[n]) for n, (_, value) in pairs.items()}

    def _pairs(self, depth: int) -> dict[str, tuple[Node, Node]]:
        """Merge keys are resolved in place, so that a mapping's aliases do not repeat the work."""
        if self.is_null:
            return {}
        if not isinstance(self.node, MappingNode):
            raise self.error(f"{self.what} must be a mapping of key: value")
        if depth > _DEEPEST_NESTING:
            raise self.error("a mapping merges itself, or merges too deeply")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in self.node.value:
            if key.tag == _MERGE_TAG:
                for base in replace(self, node=value).items(self.what):
                    merged = base._pairs(depth + 1) | merged
                continue
            named = Item(key, self.path, "a key")
            if (name := named.text.lower().replace("_", "-").removeprefix("--")) in own:
                raise named.error(f"{name} is given twice; for several values use a list")
            own[name] = key, value
        self.node.value = list((merged | own).values())
        return merged | own


ABSENT = Item(ScalarNode(_NULL_TAG, ""), Path(), "")
"""Stands for a key that is left out: an empty text, list or mapping."""


def documents(text: str, path: Path) -> list[Item]:
    text = text.replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
    try:
        depth = 0
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST_NESTING:
                raise InputError(f"{path}: nested more than {_DEEPEST_NESTING} deep")
        roots = (Item(node, path, "a set") for node in yaml.compose_all(text, _LOADER))
        return [root for root in roots if not root.is_null]
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        what = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(
            f"{path}{line}: bad YAML: {what}; check the indentation, and quote text "
            "that has any of : * # , [ ] { }"
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: bad YAML: {str(error).splitlines()[0]}") from None
