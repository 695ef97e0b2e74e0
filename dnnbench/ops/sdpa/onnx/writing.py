"""A problem as the fastest fused operator that a runtime has for it."""

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.layout import Dims
from dnnbench.models.reading.heads import HEADS_FIRST
from dnnbench.ops.sdpa.positions import as_bias
from dnnbench.ops.sdpa.spec import SdpaProblem

_SWAPPED = (0, 1, 3, 2)


def _reshaped(graph: Builder, value: str, *dims: int) -> str:
    return graph.add("Reshape", value, graph.constant(dims, "int64"))


def _flat(graph: Builder, value: str, dims: Dims) -> str:
    """With the heads of a token side by side."""
    return _reshaped(graph, graph.add("Transpose", value, perm=HEADS_FIRST), dims[0], dims[2], -1)


def _unflattened(graph: Builder, value: str, dims: Dims) -> str:
    by_token = _reshaped(graph, value, *(dims[dim] for dim in HEADS_FIRST))
    return graph.add("Transpose", by_token, perm=HEADS_FIRST)


def _suits_a_cache(problem: SdpaProblem) -> bool:
    """Whether the queries stand at the last keys, and k and v lie as a cache does."""
    sizes, specs = problem.sizes, problem.tensors
    is_last = problem.is_causal and problem.reach[1] == sizes.keys - sizes.queries + 1
    layouts = ((specs[name], tag) for name, tag in (("k", "abdc"), ("v", "abx")))
    return (
        (is_last or (problem.sees_all and sizes.queries == 1))
        and all(spec.layout().coincides_with(spec.laid_out(tag)) for spec, tag in layouts)
        and (sizes.queries in (1, sizes.keys) or (sizes.batch == 1 and sizes.queries < sizes.keys))
        and sizes.head_size == sizes.value_size
        and sizes.head_size % 8 == 0
        and set(problem.types) == {"f32"}
        and "mask" not in specs
    )


def _on_a_cache(problem: SdpaProblem, graph: Builder, q: str, k: str, v: str) -> str:
    """As a decoder runs it: the cache is its own output, and gets the last keys once more."""
    sizes, new = problem.sizes, (*problem.shape[2][:2], *problem.shape[0][2:])
    span = [graph.constant((n,), "int64") for n in (sizes.keys - sizes.queries, sizes.keys, 2)]
    last = [_flat(graph, graph.add("Slice", each, *span), new) for each in (k, v)]
    lengths = np.full(sizes.batch, sizes.keys - 1), sizes.keys
    result = graph.add(
        "com.microsoft.GroupQueryAttention", _flat(graph, q, problem.shape[0]), *last, k, v,
        *(graph.constant(each, "s32") for each in lengths),
        num_heads=sizes.heads, kv_num_heads=sizes.kv_heads, scale=problem.scale,
        softcap=float(problem.softcap), local_window_size=problem.window or -1,
    )  # fmt: skip
    graph.write_back({"k": problem.shape[2], "v": problem.shape[2]})
    return _unflattened(graph, result, problem.result_dims)


def _standard(problem: SdpaProblem, graph: Builder, *inputs: str) -> str:
    masks = [graph.floats("mask")] if "mask" in problem.tensors else []
    is_causal = problem.is_top_left and not problem.sees_all
    if not (problem.sees_all or is_causal):
        bias = graph.constant(as_bias(problem))
        masks = [graph.add("Add", *masks, bias) if masks else bias]
    elif masks and problem.tensors["mask"].dims[2] < problem.sizes.queries:
        dims = 1, 1, problem.sizes.queries, problem.sizes.keys
        masks = [graph.add("Expand", *masks, graph.constant(dims, "int64"))]
    graph.opset = 23
    given = {"scale": problem.scale, "softcap": float(problem.softcap), "is_causal": int(is_causal)}
    return graph.add("Attention", *inputs, *masks, **given)


def write(problem: SdpaProblem, graph: Builder) -> None:
    k = graph.add("Transpose", graph.floats("k"), perm=_SWAPPED)
    is_decoder = graph.runtime == "onnxruntime" and _suits_a_cache(problem)
    form = _on_a_cache if is_decoder else _standard
    graph.store(form(problem, graph, graph.floats("q"), k, graph.floats("v")))
