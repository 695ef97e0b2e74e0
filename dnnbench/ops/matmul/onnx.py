import math
from functools import partial
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.backends.onnx_graphs.products import (
    dequantized_weights,
    flat,
    multiplies_bytes,
    plus_bias,
)
from dnnbench.core.arrays import Array, pack_nibbles, spread
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import FLOATS, TYPES
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import operand_names
from dnnbench.models.reading import quantized_tensors
from dnnbench.models.reading.layer import Layer, Reader, padded
from dnnbench.models.reading.products import are_bytes, leave_out_dequantization, take_epilogue
from dnnbench.models.reading.quantized_tensors import Quantized, source_of
from dnnbench.models.reading.requantizing import linear
from dnnbench.ops.matmul.grouped import onnx as grouped
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.spec.problem import Problem


def _groups(graph: Builder) -> int:
    """Of the weights' scales and zero points, along K."""
    given = [graph.inputs[name] for name in ("wei_scale", "wei_zero_point") if name in graph.inputs]
    if any(math.prod(each.shape[:-2]) > 1 for each in given):
        raise Unsupported("in ONNX the weights' scales are the same for all of a batch")
    return max((each.shape[-2] for each in given if each.ndim > 1), default=1)


def write_product(graph: Builder, weights: Array | None) -> None:
    """`weights` are None unless they are constants, which a runtime packs only as one matrix."""
    if weights is not None and math.prod(weights.shape[:-2]) == 1:
        weights = weights.reshape(weights.shape[-2:])
    is_integer, groups = multiplies_bytes(graph), _groups(graph)
    if groups > 1 and (is_integer or weights is None or weights.ndim > 2):
        raise Unsupported("in ONNX, groups of scales are for one constant matrix under floats")
    if is_integer and graph.integer_product("MatMul", {}, weights):
        return
    if weights is None:
        second = graph.floats("wei", "wei")
    elif graph.dtype("wei") in FLOATS:
        scales = graph.inputs.get("wei_scale")
        if scales is not None and scales.size > 1:
            raise Unsupported("in ONNX, float weights have no scales")
        second = graph.constant(weights)
    else:
        second = dequantized_weights(graph, weights, weights.ndim - 1, groups)
    is_float = weights is not None and graph.dtype("wei") in FLOATS
    scale = graph.single("wei_scale", 1) if is_float else 1
    scale *= 1 if is_integer else graph.single("src_scale", 1)
    first = flat(graph, graph.floats("src", "src" * is_integer))
    graph.has_dequantized_factors = is_integer
    finish(graph, plus_bias(graph, graph.linear(graph.add("MatMul", first, second), scale)))


def _write_n_bits(problem: MatmulProblem, graph: Builder) -> None:
    """ONNX Runtime's MatMulNBits rounds its activations at accuracy level 4."""
    *batch, terms, columns = problem.shape[1]
    dtype, block = problem.types[1], problem.activation_block
    if graph.runtime != "onnxruntime" or problem.has_blocks or math.prod(batch) > 1:
        raise Unsupported("in ONNX, only ONNX Runtime rounds src, under one matrix of integers")
    bits, dims = TYPES[dtype].bits, (terms // block, columns)
    middle = 1 << bits - 1 if dtype[0] == "s" else 0

    def by_block(name: str, default: float) -> Array:
        given = graph.inputs.get(name, np.full((1, 1), default))
        return np.broadcast_to(spread(given.reshape(given.shape[-2:]), dims), dims).T

    def packed(rows: Array) -> str:
        if rows.min() + middle < 0 or rows.max() + middle >= 1 << bits:
            raise Unsupported(f"in ONNX the zero points of the weights must fit {dtype}")
        codes = np.ascontiguousarray(rows + middle, np.uint8)
        return graph.constant(pack_nibbles(codes) if bits == 4 else codes, "u8")

    weights = graph.inputs["wei"].astype(np.int16).reshape(terms, columns).T
    zeros = by_block("wei_zero_point", 0).astype(int)
    inputs = [packed(weights.reshape(columns, -1, block)), graph.constant(by_block("wei_scale", 1))]
    inputs += [] if (zeros + middle == 1 << bits - 1).all() else [packed(zeros)]
    result = graph.add(
        "com.microsoft.MatMulNBits", graph.floats("src"), *inputs,
        K=terms, N=columns, bits=bits, block_size=block, accuracy_level=4,
    )  # fmt: skip
    finish(graph, plus_bias(graph, result))


def write(problem: MatmulProblem, graph: Builder) -> None:
    if isinstance(problem, GroupedProblem):
        grouped.write(problem, graph)
        return
    if problem.has_blocks or problem.rounds_activations:
        _write_n_bits(problem, graph)
        return
    write_product(graph, graph.inputs["wei"] if problem.has_constant_weights else None)


class _Factor(NamedTuple):
    """The tensor that is stored, and the matrices that are multiplied: it, or its transpose."""

    stored: str
    dims: Dims
    is_swapped: bool

    @property
    def tag(self) -> str:
        letters = ascii_lowercase[: len(self.dims)]
        return letters[:-2] + letters[:-3:-1] if self.is_swapped else "abx"


def _swap(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _factor(layer: Layer, position: int) -> _Factor:
    graph, name = layer.graph, layer.node.inputs[position]
    dims, rank = graph.dims(name), max(2, *map(len, (layer.dims(0), layer.dims(1))))
    if layer.attributes.get(("transA", "transB")[position]):
        return _Factor(name, dims[::-1], True)
    swap = None if graph.is_constant(name) else graph.producer(name, "Transpose")
    if swap and list(swap.attributes.get("perm", range(len(dims))[::-1])) == _swap(len(dims)):
        layer.read_through(name)
        return _Factor(swap.inputs[0], padded(dims, rank), True)
    return _Factor(name, padded(dims + (1,) * (position and len(dims) == 1), rank), False)


def _quantized(layer: Layer, factor: _Factor) -> Quantized | None:
    graph = layer.graph
    if not (tensor := source_of(graph, factor.stored)):
        return None
    if factor.is_swapped:
        tensor = quantized_tensors.transposed(graph, tensor, _swap(len(graph.dims(tensor.values))))
    return quantized_tensors.reshaped(graph, tensor, factor.dims)


def _integer_factors(layer: Layer, src: _Factor, wei: _Factor) -> dict[str, Quantized]:
    """Both, or constant weights alone, or none."""
    factors = {"wei": wei} if layer.graph.is_constant(wei.stored) else {}
    if are_bytes(layer, (src.stored, wei.stored)):
        factors = {"src": src, "wei": wei}
        layer.read_through(src.stored, wei.stored)
    else:
        reason = "a matmul of floats takes only its second factor quantized, so it has floats"
        leave_out_dequantization(layer, src.stored, reason)
    return {key: each for key, factor in factors.items() if (each := _quantized(layer, factor))}


def _matmul_policy(rank: int, argument: str, mask: int) -> str:
    last = 1 << rank - 1
    return {last: "per_oc", last | last >> 1: "per_ocic"}.get(mask, str(mask))


def _mask(dims: Dims, rank: int) -> str:
    return str(sum((size > 1) << dim for dim, size in enumerate(padded(dims, rank))))


def _weighted(layer: Layer, rank: int, may_scale: bool) -> tuple[float, list[str]]:
    """alpha * product + beta * bias, as a scale of the product and post-ops. Scales are positive,
    and the bias comes after them."""
    alpha, beta = layer.attributes.get("alpha", 1), layer.attributes.get("beta", 1)
    bias = layer.operands["bias"] = layer.node.input(2) if beta else ""
    beta = beta if bias else 1 if alpha > 0 and may_scale else alpha or 1
    ratio, last = alpha / beta, list(filter(None, [linear(beta, 0)]))
    if ratio == 1 or (ratio > 0 and may_scale):
        return ratio, last
    if not bias:
        return 1, [linear(ratio, 0)]
    layer.operands |= {"bias": "", operand_names(1)[0]: bias}
    addition = f"add:{layer.graph.dtype(bias)}:{_mask(layer.graph.dims(bias), rank)}"
    return 1, [linear(ratio, 0), addition, *last]


def _read(layer: Layer) -> Problem:
    """Weights are what the model does not compute from its inputs."""
    graph, src, wei = layer.graph, _factor(layer, 0), _factor(layer, 1)
    for key, (name, _, is_swapped) in (("src", src), ("wei", wei)):
        rank = len(graph.dims(name))
        layer.operands[key] = graph.transposed(name, _swap(rank)) if is_swapped else name
    integers, rank = _integer_factors(layer, src, wei), len(src.dims)
    scale, chain = _weighted(layer, rank, may_scale=not integers)
    options = take_epilogue(layer, integers, wei.dims[-1:], partial(_matmul_policy, rank), chain)
    if scale != 1:
        options["attr-scales"] = f"src:common:{scale:g}"
    bias = layer.operands["bias"]
    options |= {
        "stag": src.tag, "dtag": "abx", "wtag": "any" if graph.is_constant(wei.stored) else wei.tag,
        "src-quant": layer.attributes.get("src_quant", ""),
        "bia_mask": bias and _mask(graph.dims(bias), rank),
    }  # fmt: skip
    return MatmulProblem.from_texts(show_dims(src.dims, wei.dims), options)


READERS: dict[str, Reader] = {"MatMul": _read, "Gemm": _read, "GroupedMatMul": grouped.read}
EXPANSIONS = dict.fromkeys(("MoE", "QMoE"), grouped.restated)
READS_FIRST = True
