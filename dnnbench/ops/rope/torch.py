from functools import partial

import torch

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.rope.spec import RopeProblem
from dnnbench.ops.rope.tables import tables


def operator(problem: RopeProblem, operands: Operands) -> Operator:
    if problem.dtype != "f32":
        raise Unsupported(f"PyTorch would round its tables and each product to {problem.dtype}")
    cosines, sines = (
        torch.tensor(each).expand(problem.shape[0], -1, -1) for each in tables(problem)
    )
    layer = partial(
        torch.onnx.ops.rotary_embedding, cos_cache=cosines, sin_cache=sines,
        interleaved=problem.is_adjacent, rotary_embedding_dim=problem.rotary_dim,
    )  # fmt: skip
    if problem.is_forward:
        return on_src("rotary_embedding", operands, layer)
    return Operator("rotary_embedding", partial(layer, operands["diff_dst"]))
