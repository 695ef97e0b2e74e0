"""YAML as nodes. Scalars stay text: to YAML 1.1, the shape 11:11 would be the number 671."""

from collections.abc import Collection
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from dnnbench.core.errors import InputError, unknown

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# The composer recurses, and no set needs a tenth of this.
_DEEPEST_NESTING = 64
_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    """Reads nodes of one file, and names the line in each error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mappings: dict[int, dict[str, tuple[Node, Node]] | None] = {}

    def compose(self, text: str) -> list[Node]:
        text = text.replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
        try:
            depth = 0
            for event in yaml.parse(text, _LOADER):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > _DEEPEST_NESTING:
                    raise InputError(f"{self.path}: nested more than {_DEEPEST_NESTING} deep")
            return [node for node in yaml.compose_all(text, _LOADER) if not is_null(node)]
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            what = " ".join(filter(None, (error.context, error.problem)))
            raise InputError(
                f"{self.path}{line}: bad YAML: {what}; check the indentation, and quote text "
                "that has any of : * # , [ ] { }"
            ) from None
        except yaml.YAMLError as error:
            raise InputError(f"{self.path}: bad YAML: {str(error).splitlines()[0]}") from None

    def place(self, node: Node) -> str:
        return f"{self.path}:{node.start_mark.line + 1}"

    def error(self, node: Node, message: object) -> InputError:
        return InputError(f"{self.place(node)}: {message}")

    def text(self, node: Node, what: str) -> str:
        if not isinstance(node, ScalarNode):
            raise self.error(node, f"{what} must be a single value")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self.error(node, f"the tag {node.tag} has no meaning in a problem set")
        return "" if is_null(node) else str(node.value).strip()

    def items(self, node: Node | None) -> list[Node]:
        """A list's items. Anything else stands for a list of itself."""
        if node is None or is_null(node):
            return []
        return list(node.value) if isinstance(node, SequenceNode) else [node]

    def mapping(self, node: Node, what: str, keys: Collection[str]) -> dict[str, Node]:
        """A key may have - for _ and the other way round."""
        pairs, known = self._pairs(node, what, 0), {key.replace("_", "-"): key for key in keys}
        for name, (key, _) in pairs.items():
            if name not in known:
                raise self.error(key, unknown(f"key of {what}", name, keys))
        return {known[name]: value for name, (_, value) in pairs.items()}

    def _pairs(self, node: Node, what: str, depth: int) -> dict[str, tuple[Node, Node]]:
        if is_null(node):
            return {}
        if not isinstance(node, MappingNode):
            raise self.error(node, f"{what} must be a mapping of key: value")
        if id(node) in self._mappings or depth > _DEEPEST_NESTING:
            known = self._mappings.get(id(node))
            if known is None:
                raise self.error(node, "a mapping merges itself, or merges too deeply")
            return known
        self._mappings[id(node)] = None
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == _MERGE_TAG:
                for base in self.items(value):
                    merged = self._pairs(base, what, depth + 1) | merged
                continue
            name = self.text(key, "a key").lower().replace("_", "-").removeprefix("--")
            if name in own:
                raise self.error(key, f"{name} is given twice; for several values use a list")
            own[name] = key, value
        self._mappings[id(node)] = merged | own
        return merged | own


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == _NULL_TAG
