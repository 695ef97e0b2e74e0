"""Attention as ONNX nodes, and a model's fused or spelled-out attention as a problem."""

from dnnbench.models.reading.layer import Reader
from dnnbench.ops.sdpa.onnx import operators, spelled
from dnnbench.ops.sdpa.onnx.writing import write

__all__ = ["write"]

READERS: dict[str, Reader] = {"Sdpa": operators.read}
SPECIAL_READERS = {"MatMul": (spelled.begins_attention, spelled.read)}
EXPANSIONS = {
    "Attention": operators.attention,
    "MultiHeadAttention": operators.multi_head_attention,
    "GroupQueryAttention": operators.group_query_attention,
}
READS_FIRST = True
