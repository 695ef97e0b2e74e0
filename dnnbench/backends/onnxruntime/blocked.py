"""Lets a tensor whose layout is open stay in ONNX Runtime's own, with its channels in blocks.

Inside a model, convolutions hand that layout to each other. A model of one node has reorders on
both sides instead, which are no part of the node's time. So they are cut from the optimized model.
"""

from typing import Any

from dnnbench.backends.onnx_graphs.builder import OLD_DST, Builder
from dnnbench.core.layout import Layout

_DOMAIN = "com.microsoft.nchwc"


def uses_blocks(model: Any) -> bool:
    return any(node.domain == _DOMAIN for node in model.graph.node)


def _cut(nodes: Any, node: Any, kept: str, dropped: str) -> None:
    nodes.remove(node)
    for names in (names for each in nodes for names in (each.input, each.output)):
        names[:] = [kept if name == dropped else name for name in names]


def _only_neighbour(nodes: Any, name: str, op: str) -> Any:
    found = [node for node in nodes if name in (*node.input, *node.output)]
    is_plain = not any(a.name == "channels_last" and a.i for n in found for a in n.attribute)
    return found[0] if len(found) == 1 and found[0].op_type == op and is_plain else None


def cut_reorders(model: Any, graph: Builder, names: list[str], block: int) -> None:
    """Those next to these tensors, whose layouts and shapes then change."""
    nodes = model.graph.node
    for name in names:
        node = _only_neighbour(nodes, name, "ReorderOutput" if name == "dst" else "ReorderInput")
        if node:
            _cut(nodes, node, name, node.input[0] if name == "dst" else node.output[0])
            graph.layouts[name] = Layout.from_tag(graph.layouts[name].dims, f"aBx{block}b")
            graph.shapes[name] = graph.layouts[name].padded_dims
    if stand_in := _only_neighbour(nodes, OLD_DST, "MaxPool"):
        _cut(nodes, stand_in, OLD_DST, stand_in.output[0])
    del model.graph.value_info[:]
    for each in (*model.graph.input, *model.graph.output):
        if each.name in graph.shapes:
            each.CopyFrom(graph.described(each.name))
