"""Writes the attention operators as two products and a softmax, and names what those lack."""

import math
from typing import NamedTuple

from onnx import TensorProto

from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.graph import Value
from dnnbench.models.reading.parts import LEFT_OUT, Parts

_HEADS_FIRST = (0, 2, 1, 3)
_CACHE, _MASK, _WINDOW = "copy into the cache", "mask", "sliding window"
_FLOAT_MASKS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Each attribute's step, and the value with which there is none.
_STEPS = {
    "do_rotary": ("rotary embedding", 0), "softcap": ("softcap", 0),
    "local_window_size": (_WINDOW, -1), "left_window_size": (_WINDOW, -1),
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


def _by_head(parts: Parts, name: str, heads: int) -> str:
    if len(dims := parts.graph.dims(name)) == 4:
        return name
    batch, tokens, width = dims
    if width % heads:
        raise ValueError("the heads do not divide the width")
    return parts.permuted(parts.view(name, (batch, tokens, heads, width // heads)), _HEADS_FIRST)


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
    return parts.refused(
        parts.add("Concat", *both, value=value, gives=gives, axis=2), _reason(_CACHE)
    )


def _cached(parts: Parts, heads: _Heads, past: list[str], held: int | None = None) -> _Heads:
    pairs = enumerate(zip(past, heads[1:], strict=True), start=1)
    return _Heads(heads.query, *(_appended(parts, *pair, held, n) for n, pair in pairs))


def _held(parts: Parts, name: str) -> int:
    if (count := parts.graph.scalar(name)) is None:
        raise Unsupported("how many keys its cache holds is known only once the model runs")
    return int(count)


def _attend(
    parts: Parts, heads: _Heads, bias: str, is_causal: bool, steps: dict[str, bool]
) -> None:
    """`steps` says of further ones whether the node has them."""
    graph, given = parts.graph, parts.attributes
    batch, count, queries, size = graph.dims(heads.query)
    _, shared, length, value_size = graph.dims(heads.value)
    if count % shared:
        raise ValueError("the heads of the keys do not divide those of the queries")
    # Heads that share their keys are further rows of one product.
    rows = batch, shared, count // shared * queries
    scores = parts.add("MatMul", parts.view(heads.query, (*rows, size)), parts.swapped(heads.key))
    parts.annotated(scores, alpha=given.get("scale") or 1 / math.sqrt(size))
    lacking = [step for key, (step, off) in _STEPS.items() if given.get(key, off) not in (off, -1)]
    lacking += [step for step, is_there in steps.items() if is_there] + ["causal mask"] * is_causal
    if bias and graph.value(bias).code in _FLOAT_MASKS and graph.dims(bias)[-1] == length:
        scores = parts.plus(parts.view(scores, (batch, count, queries, length)), bias)
        scores = parts.view(scores, (*rows, length))
    elif bias:
        lacking.append(_MASK)
    for step in dict.fromkeys(lacking):
        scores = parts.left_out(scores, _reason(step))
    mixed = parts.add("MatMul", parts.add("Softmax", scores, axis=-1), heads.value)
    mixed, dims = parts.view(mixed, (batch, count, queries, value_size)), graph.dims
    if len(dims(parts.whole.inputs[0])) == 4:
        parts.finish(mixed)
    else:
        parts.view(parts.permuted(mixed, _HEADS_FIRST), (batch, queries, count * value_size), 0)


def _hides_keys(parts: Parts, new: _Heads) -> bool:
    """Whether a causal mask would. One new token sees all keys."""
    return any(parts.graph.dims(each)[2] > 1 for each in new)


def _standard(parts: Parts) -> None:
    given = parts.attributes
    counts = (given.get(f"{each}_num_heads", 1) for each in ("q", "kv", "kv"))
    pairs = zip(parts.inputs(0, 1, 2), counts, strict=True)
    new = _Heads(*(_by_head(parts, *pair) for pair in pairs))
    is_causal = bool(given.get("is_causal")) and _hides_keys(parts, new)
    heads, steps = _cached(parts, new, parts.inputs(4, 5)), {_MASK: any(parts.whole.inputs[6:])}
    _attend(parts, heads, parts.whole.input(3), is_causal, steps)


def _projecting(parts: Parts) -> None:
    """ONNX Runtime's Attention. Its cache has the keys and the values in one tensor."""
    graph, given = parts.graph, parts.attributes
    data, weights, bias, mask, past, scores_bias, held = parts.inputs(*range(7))
    widths = given.get("qkv_hidden_sizes") or [graph.dims(weights)[1] // 3] * 3
    packed = parts.plus(parts.add("MatMul", data, weights), bias)
    new = _Heads(*(_by_head(parts, n, given["num_heads"]) for n in _cut(parts, packed, widths)))
    heads, is_shared = new, past and given.get("past_present_share_buffer")
    if past:
        halves = (parts.view(parts.sliced(past, 0, n, 1), graph.dims(past)[1:]) for n in (0, 1))
        count, pairs = _held(parts, held) if is_shared else None, zip(halves, new[1:], strict=True)
        heads = _Heads(new.query, *(_appended(parts, *pair, count, None) for pair in pairs))
    if any(parts.whole.outputs[1:]):
        dims = graph.dims(past) if is_shared else (2, *graph.dims(heads.key))
        present = parts.add(LEFT_OUT, data, gives=1, value=Value(graph.value(data).code, dims))
        parts.refused(present, _reason(_CACHE))
    is_causal = bool(given.get("unidirectional")) and _hides_keys(parts, new)
    _attend(parts, heads, scores_bias, is_causal, {_MASK: bool(mask)})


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
    new = _Heads(*(_by_head(parts, each, given["num_heads"]) for each in three))
    heads = _cached(parts, new, parts.inputs(6, 7), _held(parts, held) if held else None)
    is_causal = bool(given.get("unidirectional")) and _hides_keys(parts, new)
    steps = {_MASK: bool(mask), "choice of beams": bool(beams)}
    _attend(parts, heads, scores_bias, is_causal, steps)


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
    new = _Heads(*(_by_head(parts, *pair) for pair in zip(three, counts, strict=True)))
    tokens = graph.dims(new.key)[2]
    total, lasts = _total_length(parts, tokens), graph.value(parts.whole.input(5)).array
    if given.get("do_rotary"):
        new = new._replace(key=parts.left_out(new.key, _reason(_STEPS["do_rotary"][0])))
    is_padded = lasts is not None and bool((lasts != total - 1).any())
    steps = {
        _MASK: is_padded or any(parts.whole.inputs[16:]),
        "sink": any(parts.inputs(11)),
        "quantization of the cache": any(parts.inputs(12, 13)),
        "normalization of queries and keys": any(parts.inputs(14, 15)),
    }
    heads = _cached(parts, new, parts.inputs(3, 4), total - tokens)
    is_causal = bool(given.get("causal", 1)) and _hides_keys(parts, new)
    _attend(parts, heads, parts.whole.input(10), is_causal, steps)
