"""Restates the fused attention operators, and names the steps that a problem lacks."""

import math
from typing import Any, NamedTuple

from onnx import TensorProto

from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.graph import Value
from dnnbench.models.reading.heads import by_head, by_token, heads_tag
from dnnbench.models.reading.layer import Layer
from dnnbench.models.reading.parts import LEFT_OUT, Parts
from dnnbench.ops.sdpa.onnx.problems import as_added, problem_of
from dnnbench.ops.sdpa.options import BOTTOM_RIGHT, TOP_LEFT
from dnnbench.spec.problem import Problem

_CACHE, _MASK, _WINDOW = "copy into the cache", "mask", "sliding window"
# Each attribute's step, and the value with which there is none.
_STEPS = {
    "right_window_size": (_WINDOW, -1), "sliding_window_cache": (_WINDOW, 0),
    "smooth_softmax": ("smoothing of the softmax", 0),
}  # fmt: skip
_UNSHARED = "where a model does not tell how full attention's cache is, all of it counts as keys"


class _Heads(NamedTuple):
    """Each is batch, head, token, element."""

    query: str
    key: str
    value: str


def _reason(step: str) -> str:
    return f"its {step} is in no layer"


def _cut(parts: Parts, name: str, widths: list[int]) -> list[str]:
    return [parts.sliced(name, -1, sum(widths[:n]), width) for n, width in enumerate(widths)]


def _unpacked(parts: Parts, name: str) -> list[str]:
    """From batch, token, head, tensor, element."""
    batch, tokens, heads, count, size = parts.graph.dims(name)
    pieces = (parts.sliced(name, 3, n, 1) for n in range(count))
    return [parts.view(each, (batch, tokens, heads * size)) for each in pieces]


def _appended(parts: Parts, past: str, new: str, held: int | None, gives: int | None) -> str:
    """The first `held` tokens of the cache, or all, and then the new ones."""
    graph = parts.graph
    if not past:
        return parts.view(new, graph.dims(new), gives)
    (*outer, tokens, size), room, code = graph.dims(new), graph.dims(past)[2], graph.value(new).code
    held = room if held is None else held
    if held + tokens <= room:
        parts.refused(parts.alike(LEFT_OUT, past, new, gives=gives), _reason(_CACHE))
        gives = None
    value = Value(code, (*outer, held + tokens, size))
    both = parts.sliced(past, 2, 0, held), new
    joined = parts.add("Concat", *both, value=value, gives=gives, axis=2)
    # A cache with room to spare stays where it is.
    return joined if held == room else parts.refused(joined, _reason(_CACHE))


def _cached(parts: Parts, heads: _Heads, past: list[str], held: int | None = None) -> _Heads:
    pairs = enumerate(zip(past, heads[1:], strict=True), start=1)
    return _Heads(heads.query, *(_appended(parts, *pair, held, n) for n, pair in pairs))


def _held(parts: Parts, name: str) -> int:
    if (count := parts.graph.scalar(name)) is None:
        raise Unsupported("how many keys its cache holds is known only once the model runs")
    return int(count)


def _positions(parts: Parts, queries: int, keys: int, held: int | None) -> dict[str, Any] | None:
    """The options for a causal mask whose first query stands after `held` keys. None if there are
    none that give it."""
    given = parts.attributes
    window = max(given.get("local_window_size", 0), given.get("left_window_size", -1) + 1)
    if held is None:
        return None if window else {}
    is_standard = parts.whole.op == "Attention"
    if held + queries != keys and (held or not is_standard):
        return None
    mask = TOP_LEFT if not held else BOTTOM_RIGHT if queries > 1 else ""
    return {"mask": mask, "window": str(window * (window < held + queries))}


def _attend(
    parts: Parts, heads: _Heads, bias: str, held: int | None, steps: dict[str, bool]
) -> None:
    """`held` is None without a causal mask. `steps` says of further ones whether it has them."""
    graph, given = parts.graph, parts.attributes
    (*outer, queries, size), (*_, keys, value_size) = map(graph.dims, (heads.query, heads.value))
    options = _positions(parts, queries, keys, held)
    lacking = [step for key, (step, off) in _STEPS.items() if given.get(key, off) not in (off, -1)]
    lacking += [step for step, is_there in steps.items() if is_there]
    lacking += [_WINDOW if held is None else "causal mask"] * (options is None)
    is_usable = bias and graph.dims(bias)[-1] == keys and not (options or {}).get("mask")
    lacking += [_MASK] * bool(bias and not is_usable)
    is_flat = len(graph.dims(parts.whole.inputs[0])) != 4
    result = parts.add(
        "Sdpa", *heads, *[bias] * bool(is_usable),
        value=Value(graph.value(heads.query).code, (*outer, queries, value_size)),
        scale=given.get("scale") or 1 / math.sqrt(size),
        options={**(options or {}), "softcap": f"{given.get('softcap', 0):g}"},
        dtag="acbd" if is_flat else "abx",
    )  # fmt: skip
    for step in dict.fromkeys(lacking):
        result = parts.left_out(result, _reason(step))
    by_token(parts, result, is_flat)


def read(layer: Layer) -> Problem:
    graph, given, (q, k, v), mask = (
        layer.graph,
        layer.attributes,
        layer.node.inputs[:3],
        layer.node.input(3),
    )
    if graph.value(mask).code == TensorProto.BOOL:
        mask = as_added(graph, mask, q, False, -math.inf)
    inputs = {"q": q, "k": graph.transposed(k, (0, 1, 3, 2)), "v": v}
    tags = {
        "qtag": heads_tag(graph, q), "ktag": "abdc" if heads_tag(graph, k) == "abx" else "adbc",
        "vtag": heads_tag(graph, v), "dtag": given["dtag"],
    }  # fmt: skip
    options = {name: value for name, value in given["options"].items() if name != "mask"}
    problem = problem_of(layer, inputs, mask, given["scale"], **tags, **options)
    return problem.but(mask=causal) if (causal := given["options"].get("mask")) else problem


def _held_if(parts: Parts, is_causal: object, new: _Heads, heads: _Heads) -> int | None:
    """The keys that were in the cache."""
    dims = parts.graph.dims
    return dims(heads.key)[2] - dims(new.key)[2] if is_causal else None


def _standard(parts: Parts) -> None:
    given = parts.attributes
    counts = (given.get(f"{each}_num_heads", 1) for each in ("q", "kv", "kv"))
    pairs = zip(parts.inputs(0, 1, 2), counts, strict=True)
    new = _Heads(*(by_head(parts, *pair) for pair in pairs))
    heads, steps = _cached(parts, new, parts.inputs(4, 5)), {_MASK: any(parts.whole.inputs[6:])}
    _attend(
        parts,
        heads,
        parts.whole.input(3),
        _held_if(parts, given.get("is_causal"), new, heads),
        steps,
    )


def _projecting(parts: Parts) -> None:
    """ONNX Runtime's Attention. Its cache has the keys and the values in one tensor."""
    graph, given = parts.graph, parts.attributes
    data, weights, bias, mask, past, scores_bias, held = parts.inputs(*range(7))
    widths = given.get("qkv_hidden_sizes") or [graph.dims(weights)[1] // 3] * 3
    packed = parts.plus(parts.add("MatMul", data, weights), bias)
    new = _Heads(*(by_head(parts, n, given["num_heads"]) for n in _cut(parts, packed, widths)))
    heads, is_shared = new, past and given.get("past_present_share_buffer")
    if past:
        halves = (parts.view(parts.sliced(past, 0, n, 1), graph.dims(past)[1:]) for n in (0, 1))
        count, pairs = _held(parts, held) if is_shared else None, zip(halves, new[1:], strict=True)
        heads = _Heads(new.query, *(_appended(parts, *pair, count, None) for pair in pairs))
    if any(parts.whole.outputs[1:]):
        dims = graph.dims(past) if is_shared else (2, *graph.dims(heads.key))
        present = parts.add(LEFT_OUT, data, gives=1, value=Value(graph.value(data).code, dims))
        parts.refused(present, _reason(_CACHE))
    before = _held_if(parts, given.get("unidirectional"), new, heads)
    _attend(parts, heads, scores_bias, before, {_MASK: bool(mask)})


def attention(parts: Parts) -> None:
    (_standard if parts.whole.op == "Attention" else _projecting)(parts)


def multi_head_attention(parts: Parts) -> None:
    dims, given = parts.graph.dims, parts.attributes
    bias, mask, scores_bias, held, beams = parts.inputs(3, 4, 5, 8, 9)
    three = [
        each
        for name in filter(None, parts.inputs(0, 1, 2))
        for each in (_unpacked(parts, name) if len(dims(name)) == 5 else [name])
    ]
    if bias:
        # Keys and values that come by head have had their bias.
        widths = [math.prod(dims(n)[1::2]) if len(dims(n)) == 4 else dims(n)[2] for n in three]
        pairs = zip(three, _cut(parts, bias, widths), strict=True)
        three = [parts.plus(name, addend * (len(dims(name)) == 3)) for name, addend in pairs]
    new = _Heads(*(by_head(parts, each, given["num_heads"]) for each in three))
    heads = _cached(parts, new, parts.inputs(6, 7), _held(parts, held) if held else None)
    before = _held_if(parts, given.get("unidirectional"), new, heads)
    steps = {_MASK: bool(mask), "choice of beams": bool(beams)}
    _attend(parts, heads, scores_bias, before, steps)


def _total_length(parts: Parts, tokens: int) -> int:
    """Of GroupQueryAttention's keys. Its cache may have room for many more."""
    graph, (past, lasts, total) = parts.graph, parts.inputs(3, 5, 6)
    if not past:
        return tokens
    if (known := graph.value(lasts).array) is not None:
        return max(tokens, int(known.max()) + 1)
    room = graph.dims(past)[2]
    is_shared = any(each.dims == graph.dims(past) for each in parts.stated[1:2])
    if is_shared or graph.scalar(total) is not None:
        return _held(parts, total)
    graph.remarks.add(_UNSHARED)
    return room + tokens


def group_query_attention(parts: Parts) -> None:
    graph, given, three = parts.graph, parts.attributes, parts.inputs(0, 1, 2)
    counts = [given["num_heads"], *[given["kv_num_heads"]] * 2]
    if not three[1]:
        size = graph.dims(three[0])[-1] // sum(counts)
        three = _cut(parts, three[0], [size * each for each in counts])
    new = _Heads(*(by_head(parts, *pair) for pair in zip(three, counts, strict=True)))
    tokens = graph.dims(new.key)[2]
    total, lasts = _total_length(parts, tokens), graph.value(parts.whole.input(5)).array
    if given.get("do_rotary"):
        rotation: dict[str, Any] = {
            "turned": 2 * graph.dims(parts.whole.input(7))[-1], "position": total - tokens,
            "is_adjacent": given.get("rotary_interleaved"),
        }  # fmt: skip
        query, key = (parts.alike("Rope", each, **rotation) for each in new[:2])
        new = _Heads(query, key, new.value)
    is_padded = lasts is not None and bool((lasts != total - 1).any())
    steps = {
        _MASK: is_padded or any(parts.whole.inputs[16:]),
        "sink": any(parts.inputs(11)),
        "quantization of the cache": any(parts.inputs(12, 13)),
        "normalization of queries and keys": any(parts.inputs(14, 15)),
    }
    heads = _cached(parts, new, parts.inputs(3, 4), total - tokens)
    before = _held_if(parts, given.get("causal", 1), new, heads)
    _attend(parts, heads, parts.whole.input(10), before, steps)
