from functools import partial
from typing import Any

import torch
from torch.nn import functional

from dnnbench.backends.torch.layers import by_autograd
from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.sdpa.positions import as_bias
from dnnbench.ops.sdpa.spec import INPUTS, SdpaProblem

_NAME = "scaled_dot_product_attention"


def _masking(problem: SdpaProblem, operands: Operands, dtype: str) -> dict[str, Any]:
    if "mask" in problem.tensors:
        if not problem.sees_all or problem.mask_type not in (dtype, "f32"):
            raise Unsupported("PyTorch takes one mask, in f32 or in the type of q")
        return {"attn_mask": operands["mask"]}
    if problem.sees_all:
        return {}
    if problem.is_top_left:
        return {"is_causal": True}
    return {"attn_mask": torch.tensor(as_bias(problem)).to(TYPES[dtype])}


def _in_lines(tensor: Tensor) -> Tensor:
    """With any other layout it would leave its fused kernel, which costs more than a copy."""
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def operator(problem: SdpaProblem, operands: Operands) -> Operator:
    if problem.softcap:
        raise Unsupported("PyTorch's fused attention has no softcap")
    given = _masking(problem, operands, operands.float_type(*INPUTS, "dst", "diff_dst"))
    given |= {"scale": problem.scale, "enable_gqa": problem.sizes.group > 1}
    attend = partial(getattr(functional, _NAME), **given)

    def layer(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(_in_lines(q), _in_lines(k.mT), _in_lines(v))

    if not problem.is_forward:
        return by_autograd(_NAME, operands, layer, *INPUTS)
    return Operator(_NAME, partial(layer, *(operands[name] for name in INPUTS)))
