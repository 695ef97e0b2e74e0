"""Writes fused and quantized operators, ONNX Runtime's own too, as plain ones. So each layer has
one form to be read from."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from dnnbench.core.errors import Unsupported
from dnnbench.models.reading import quantized_operators as quantized
from dnnbench.models.reading.graph import Node
from dnnbench.models.reading.parts import Parts
from dnnbench.models.reading.tables import of_all_drivers
from dnnbench.models.reading.windows import CONV_ATTRIBUTES

Expansion = Callable[[Parts], object]
_QUICK_GELU_ALPHA, _SKIP_EPSILON = 1.702, 1e-12
_ONCE_ALIGNED_BY_AXIS = ("Add", "Sub", "Mul", "Div", "Pow", "Equal", "Less", "Greater")


def _fused_conv(parts: Parts) -> None:
    inputs = filter(None, parts.inputs(0, 1, 2))
    result = parts.add("Conv", *inputs, **parts.picked(*CONV_ATTRIBUTES))
    op = parts.attributes.get("activation", b"Identity").decode()
    keys = ("min", "max") if op == "Clip" else ("alpha", "beta")
    given = dict[str, Any](zip(keys, parts.attributes.get("activation_params", []), strict=False))
    parts.alike(op, parts.plus(result, *parts.inputs(3)), gives=0, **given)


def _fused_gemm(parts: Parts) -> None:
    given = parts.picked("alpha", "beta", "transA", "transB")
    result = parts.add("Gemm", *parts.whole.inputs, **given)
    own = parts.picked("activation_alpha", "activation_beta").items()
    op = parts.attributes.get("activation", b"Identity").decode()
    parts.alike(op, result, gives=0, **{key.removeprefix("activation_"): n for key, n in own})


def _fused_matmul(parts: Parts) -> None:
    factors = []
    for name, side in zip(parts.inputs(0, 1), "AB", strict=True):
        last = len(parts.graph.dims(name)) - 1
        if parts.attributes.get(f"transBatch{side}"):
            name = parts.permuted(name, (*range(1, last), 0, last))
        is_swapped = last and parts.attributes.get(f"trans{side}")
        factors.append(parts.swapped(name) if is_swapped else name)
    parts.annotated(parts.add("MatMul", *factors, gives=0), **parts.picked("alpha"))


def _einsum(parts: Parts) -> None:
    """As the batched product that it is, once its factors are in order."""
    terms, arrow, result = parts.attributes["equation"].decode().replace(" ", "").partition("->")
    first, _, second = terms.partition(",")
    if not (arrow and first.isalpha() and second.isalpha()):
        raise Unsupported("only a product of two tensors, with all letters given, is a matmul")
    summed = [each for each in first if each in second and each not in result]
    has_diagonal = any(len(set(each)) < len(each) for each in (first, second))
    if not summed or has_diagonal or (set(first) ^ set(second)) - set(result):
        raise Unsupported("a matmul sums over letters that each of its factors has once")
    names = parts.inputs(0, 1)
    left, right = (
        dict(zip(letters, parts.graph.dims(name), strict=True))
        for letters, name in zip((first, second), names, strict=True)
    )
    sizes = {each: max(left.get(each, 0), right.get(each, 0)) for each in first + second}
    # A letter that one factor broadcasts counts as the other's alone.
    batch = [each for each in result if left.get(each) == right.get(each)]
    rows = [each for each in result if each not in batch and left.get(each) == sizes[each]]
    columns = [each for each in result if each not in batch + rows]

    def factor(name: str, own: dict[str, int], *groups: list[str]) -> str:
        order = [each for group in groups for each in group]
        dims = tuple(sizes[each] if each in order else 1 for each in own)
        if dims != parts.graph.dims(name):
            name = parts.addressed("Expand", name, dims)
        order += [each for each in own if each not in order]
        name = parts.permuted(name, [list(own).index(each) for each in order])
        return parts.view(name, tuple(math.prod(sizes[n] for n in group) for group in groups))

    factors = (
        factor(names[0], left, batch, rows, summed),
        factor(names[1], right, batch, summed, columns),
    )
    letters = batch + rows + columns
    product = parts.view(parts.add("MatMul", *factors), tuple(sizes[each] for each in letters))
    parts.permuted(product, [letters.index(each) for each in result], gives=0)


def _biased_gelu(approximate: bytes, parts: Parts) -> None:
    parts.alike("Gelu", parts.plus(*parts.inputs(0, 1)), gives=0, approximate=approximate)


def _skip_normalization(op: str, parts: Parts) -> None:
    has_shift = op == "LayerNormalization"
    data, skip, scale, shift, bias = parts.inputs(0, 1, 2, 3, 3 + has_shift)
    total = parts.add("Add", parts.plus(data, bias), skip, gives=3)
    epsilon = parts.attributes.get("epsilon", _SKIP_EPSILON)
    parts.alike(op, total, scale, *[shift] * has_shift, gives=0, epsilon=epsilon)


def _renamed(op: str, parts: Parts) -> None:
    parts.alike(op, *parts.whole.inputs, gives=0, **parts.attributes)


def _inferred_as(op: str, parts: Parts) -> None:
    parts.add(op, *parts.whole.inputs, gives=0, **parts.attributes)


def _quick_gelu(parts: Parts) -> None:
    alpha = parts.attributes.get("alpha", _QUICK_GELU_ALPHA)
    parts.alike("Swish", *parts.inputs(0), gives=0, alpha=alpha)


def _aligned_by_axis(parts: Parts) -> None:
    """Before opset 7, the second operand's dimensions begin at `axis`."""
    first, second = parts.inputs(0, 1)
    rank, dims = len(parts.graph.dims(first)), parts.graph.dims(second)
    spare = rank - parts.attributes["axis"] % rank - len(dims)
    parts.add(parts.whole.op, first, parts.view(second, dims + (1,) * spare), gives=0)


EXPANSIONS: dict[str, Expansion] = {
    **{f"QLinear{op}": partial(quantized.pair, op) for op in ("MatMul", "Add", "Mul")},
    **{
        f"QLinear{op}": partial(quantized.single, op)
        for op in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
    },
    **{f"{op}Integer": partial(quantized.integer_product, op) for op in ("Conv", "MatMul")},
    "QLinearConv": quantized.conv,
    "QLinearSoftmax": quantized.softmax,
    "QGemm": quantized.gemm,
    "MatMulIntegerToFloat": quantized.integer_to_float,
    "DynamicQuantizeLinear": quantized.dynamically_quantized,
    "DynamicQuantizeMatMul": quantized.dynamic_matmul,
    "MatMulNBits": quantized.matmul_n_bits,
    "FusedConv": _fused_conv,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
    "Einsum": _einsum,
    "Gelu": partial(_renamed, "Gelu"),
    "BiasGelu": partial(_biased_gelu, b"none"),
    "FastGelu": partial(_biased_gelu, b"tanh"),
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": partial(_renamed, "RMSNormalization"),
    "SkipLayerNormalization": partial(_skip_normalization, "LayerNormalization"),
    "SkipSimplifiedLayerNormalization": partial(_skip_normalization, "RMSNormalization"),
}


def expansion_of(node: Node) -> Expansion | None:
    if node.op in ("com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear"):
        return partial(_inferred_as, node.kind)
    if node.op in _ONCE_ALIGNED_BY_AXIS and {"broadcast", "axis"} <= node.attributes.keys():
        return _aligned_by_axis
    is_known = node.op in (node.kind, f"com.microsoft.{node.kind}")
    expansions: dict[str, Expansion] = EXPANSIONS | of_all_drivers("EXPANSIONS")
    return expansions.get(node.kind) if is_known else None
