"""The reference against PyTorch, which shares nothing with it."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from dnnbench.ops.conv.random import descriptor
from dnnbench.spec.sampler import Sampler
from tests.helpers import problem

SHAPES = [descriptor(Sampler(seed)) for seed in range(24)]
SMALL = "mb2ic5ih6oc7kh3ph1"


def reference(text, fill="real"):
    conv = problem(text)
    inputs = conv.fill(fill, 0)
    with np.errstate(all="ignore"):
        expected = conv.reference(inputs)
    tensors = {name: torch.tensor(values.astype(float)) for name, values in inputs.items()}
    return conv.shape, tensors, {name: each.value for name, each in expected.items()}


def torch_conv(shape, src, wei, bias=None):
    padding = [pad for axis in reversed(shape.axes) for pad in (axis.padding, axis.right_padding)]
    padded = functional.pad(src, [max(pad, 0) for pad in padding])
    result = getattr(functional, f"conv{len(shape.axes)}d")(
        padded,
        wei.reshape(shape.oc, shape.group_ic, *shape.kernel),
        bias,
        stride=[axis.stride for axis in shape.axes],
        dilation=[axis.dilation + 1 for axis in shape.axes],
        groups=shape.groups,
    )
    assert result.shape == shape.dst_dims
    return result


def assert_equal(ours, theirs):
    np.testing.assert_allclose(ours, theirs.float().numpy(), rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("text", SHAPES)
def test_forward_agrees_with_pytorch(text):
    shape, given, ours = reference(text)
    assert_equal(ours["dst"], torch_conv(shape, given["src"], given["wei"], given["bias"]))


@pytest.mark.parametrize("text", SHAPES)
def test_gradients_agree_with_pytorch(text):
    shape, for_data, ours = reference(f"--dir=BWD_D {text}")
    _, for_weights, more = reference(f"--dir=BWD_WB {text}")
    leaves = [for_weights["src"], for_data["wei"], torch.zeros(shape.oc, dtype=torch.double)]
    output = torch_conv(shape, *(leaf.requires_grad_() for leaf in leaves))
    gradients = torch.autograd.grad(output, leaves, for_data["diff_dst"])
    for name, theirs in zip(("diff_src", "diff_wei", "diff_bias"), gradients, strict=True):
        assert_equal((ours | more)[name], theirs)


POST_OPS = {
    "abs": lambda x, t: x.abs(),
    "clip:-1:6": lambda x, t: x.clamp(-1, 6),
    "elu:0.5": lambda x, t: functional.elu(x, 0.5),
    "exp": lambda x, t: x.exp(),
    "gelu_erf": lambda x, t: functional.gelu(x),
    "gelu_tanh": lambda x, t: functional.gelu(x, approximate="tanh"),
    "hardsigmoid:0.25:0.5": lambda x, t: functional.hardsigmoid(1.5 * x),
    "hardswish:0.25:0.5": lambda x, t: functional.hardswish(1.5 * x) / 1.5,
    "linear:1.5:-2": lambda x, t: 1.5 * x - 2,
    "log": lambda x, t: x.log(),
    "logistic": lambda x, t: x.sigmoid(),
    "mish": lambda x, t: functional.mish(x),
    "pow:0.5:1.5": lambda x, t: 0.5 * x**1.5,
    "relu:0.25": lambda x, t: functional.leaky_relu(x, 0.25),
    "round": lambda x, t: x.round(),
    "soft_relu:2": lambda x, t: functional.softplus(x, 2, threshold=100),
    "sqrt": lambda x, t: x.sqrt(),
    "square": lambda x, t: x.square(),
    "swish:1": lambda x, t: functional.silu(x),
    "tanh": lambda x, t: x.tanh(),
    "sum:0.5+relu": lambda x, t: (x + 0.5 * t["dst"]).relu(),
    "prelu:per_oc": lambda x, t: functional.prelu(x, t["post_op0"].flatten()),
    "scale_shift": lambda x, t: x * t["post_op0"] + t["post_op0_second"],
    "div:f32:per_dim_2+max:f32:per_tensor": lambda x, t: (x / t["post_op0"]).maximum(t["post_op1"]),
    "dw:k3s2p1+relu": lambda x, t: functional.conv2d(
        x.float().double(), t["dw_wei"][:, 0], t["dw_bias"], 2, 1, groups=7
    ).relu(),
}


@pytest.mark.parametrize("chain", POST_OPS)
def test_post_ops_agree_with_pytorch(chain):
    shape, given, ours = reference(f"--attr-post-ops={chain} {SMALL}")
    convolved = torch_conv(shape, given["src"], given["wei"], given["bias"])
    assert_equal(ours["dst"], POST_OPS[chain](convolved, given))


def test_quantization_follows_the_stated_order():
    shape, t, ours = reference(
        "--dt=u8:s8:s8 --attr-scales=src:common:0.25+wei:per_oc+dst:common:2 "
        f"--attr-zero-points=src:per_dim_1+dst:common:-3 --attr-post-ops=sum:0.5:2+relu {SMALL}"
    )
    channel = (slice(None), None, None)
    sums = torch_conv(shape, t["src"] - t["src_zero_point"][channel], t["wei"])
    value = sums * 0.25 * t["wei_scale"][channel] + t["bias"][channel] + 0.5 * (t["dst"] - 2)
    np.testing.assert_array_equal(ours["dst"], (value.relu() / 2 - 3).clamp(-128, 127).round())
