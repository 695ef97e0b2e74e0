"""Tensors of a transformer by sequence, head, token and element."""

from dnnbench.models.reading.graph import Graph
from dnnbench.models.reading.parts import Parts

HEADS_FIRST = (0, 2, 1, 3)


def by_head(parts: Parts, name: str, heads: int) -> str:
    """Of rank 4, or of rank 3 with the heads of a token side by side."""
    if len(dims := parts.graph.dims(name)) == 4:
        return name
    batch, tokens, width = dims
    if width % heads:
        raise ValueError("the heads do not divide the width")
    return parts.permuted(parts.view(name, (batch, tokens, heads, width // heads)), HEADS_FIRST)


def by_token(parts: Parts, name: str, is_flat: bool) -> None:
    """Makes it the first output of the whole, which has rank 3 if it `is_flat`."""
    batch, heads, tokens, size = parts.graph.dims(name)
    if is_flat:
        parts.view(parts.permuted(name, HEADS_FIRST), (batch, tokens, heads * size), 0)
    else:
        parts.finish(name)


def heads_tag(graph: Graph, name: str) -> str:
    """The layout of what `by_head` gave."""
    node = graph.producer(name, "Transpose")
    return "acbd" if node and node.is_addressing else "abx"
