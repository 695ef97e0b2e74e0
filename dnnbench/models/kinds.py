"""The kinds of layer that a model's time is summed by."""

import re
from collections.abc import Iterable

PRODUCTS = ("attention", "convolution", "matmul", "recurrent")
LAYOUT, CONVERSION, ELEMENTWISE, OTHER = "layout change", "conversion", "elementwise", "other"
# By the operator's name in ONNX, ONNX Runtime or OpenVINO. The first that fits counts.
_KINDS = {
    "attention": "attention|sdpa|^mha",
    "convolution": "conv(?!ert)",
    "matmul": "matmul|gemm|fullyconnected|einsum|mlp|qkv|moe",
    "recurrent": "lstm|gru|rnn",
    "control flow": "^(if|loop|scan|tensoriterator)$",
    "normalization": "(?<!random)norm|mvn|^rms|lrn",
    "softmax": "softmax",
    "pooling": "pool",
    "resampling": "resize|interpolate|upsample|gridsample|roialign",
    "reduction": "reduce|argm|topk|cumsum",
    ELEMENTWISE: "elu|sigmoid|tanh|swish|mish|softplus|clip|clamp|pow|sqrt|erf|eltwise|rope|rotary|"
    "^(qlinear)?(add|sub(?!graph)|mul(?!tin)|div|sum|neg|abs|exp$|log|sin|cos|min|max|recip|where|"
    "select|equal|less|greater|not|and|or$|isnan|round|floor|ceil|mod|sign)",
    CONVERSION: "quantize|cast(?<!broadcast)|convert",
    LAYOUT: "transpose|reorder",
    "data movement": "gather|scatter|concat|slice|split|pad|expand|broadcast|tile|shape|squeeze|"
    "flatten|identity|range|depthtospace|spacetodepth|trilu",
}
_PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _KINDS.items()}


def kind_of(operators: Iterable[str]) -> str:
    """Of a kernel that does the work of these."""
    names = set(operators)
    kinds = [kind for kind, pattern in _PATTERNS.items() if any(map(pattern.search, names))]
    return "attention" if {"matmul", "softmax"} <= {*kinds} else next(iter(kinds), OTHER)
