"""Our kernels' dumps against PyTorch, forward and through its autograd."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.helpers import jsonl

EPSILON = 1 / 16
FUNCTIONS = {
    "relu --alpha=0.25": lambda x: functional.leaky_relu(x, 0.25),
    "elu --alpha=0.5": lambda x: functional.elu(x, 0.5),
    "gelu_erf": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "swish --alpha=1": functional.silu,
    "soft_relu --alpha=2": lambda x: functional.softplus(x, 2, 100),
    "hardswish --alpha=0.166667 --beta=0.5": functional.hardswish,
    "pow --alpha=2 --beta=1.5": lambda x: 2 * x**1.5,
    "mish": functional.mish, "tanh": torch.tanh, "logistic": torch.sigmoid, "exp": torch.exp,
    "log": torch.log, "sqrt": torch.sqrt, "abs": torch.abs, "square": torch.square,
}  # fmt: skip


def dumped(folder, text):
    fill = ["--fill=real"] * ("--load" not in text)
    assert jsonl(*text.split(), "--mode=C", *fill, f"--dump={folder}").statuses == ["PASSED"]
    return {
        path.stem: torch.tensor(np.load(path), dtype=torch.double) for path in folder.rglob("*.npy")
    }


def agree(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach(), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(
    ("text", "layer"),
    [
        ("pool ic5ih11kh3sh2ph1dh1", lambda x: functional.max_pool2d(x, 3, 2, 1, 2)),
        (
            "pool --alg=avg_np --tag=axb ic19ih9kh3sh2ph1",
            lambda x: functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        ),
        ("pool --alg=avg_p ic3id6kd3pd1", lambda x: functional.avg_pool3d(x, 3, 1, 1)),
        (
            "resampling ic3ih7iw9oh16ow5",
            lambda x: functional.interpolate(x, (16, 5), mode="nearest-exact"),
        ),
        (
            "resampling --alg=linear ic3ih7iw9oh16ow5",
            lambda x: functional.interpolate(x, (16, 5), mode="bilinear"),
        ),
        ("shuffle --group=3 --tag=axb 2x12x5", lambda x: torch.channel_shuffle(x, 4)),
        (
            "lrn ic7ih3ls3alpha0.5beta0.6k2",
            lambda x: functional.local_response_norm(x, 3, 0.5, 0.6, 2),
        ),
        (
            "lrn --alg=WITHIN ic3ih7alpha0.5",
            lambda x: x * (1 + 0.5 * functional.avg_pool2d(x * x, 5, 1, 2)) ** -0.75,
        ),
        *((f"eltwise --alg={name} 5x37", function) for name, function in FUNCTIONS.items()),
    ],
)
def test_a_layer_and_its_gradient(tmp_path, text, layer):
    forward, backward = (dumped(tmp_path / d, f"{text} --dir={d}") for d in ("FWD_D", "BWD_D"))
    agree(forward["dst"], layer(forward["src"]))
    x = backward.get("src", forward["src"]).requires_grad_()
    layer(x).backward(backward["diff_dst"])
    agree(backward["diff_src"], x.grad)


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("algorithm", ["SOFTMAX", "LOGSOFTMAX"])
def test_softmax(tmp_path, algorithm, axis):
    text = f"softmax --alg={algorithm} --axis={axis} 3x7x37"
    forward, backward = (dumped(tmp_path / d, f"{text} --dir={d}") for d in ("FWD_D", "BWD_D"))
    layer = torch.softmax if algorithm == "SOFTMAX" else torch.log_softmax
    agree(forward["dst"], layer(forward["src"], axis))
    x = (backward["dst"].log() if algorithm == "SOFTMAX" else backward["dst"]).requires_grad_()
    layer(x, axis).backward(backward["diff_dst"])
    agree(backward["diff_src"], x.grad)


@pytest.mark.parametrize(
    ("text", "layer"),
    [
        ("lnorm --flags=CH 3x5x37", lambda x, c, h: functional.layer_norm(x, (37,), c, h, EPSILON)),
        ("lnorm --flags=CHM 3x5x37", lambda x, c, h: functional.rms_norm(x, (37,), c, EPSILON) + h),
        (
            "gnorm --flags=CH --tag=axb g3ic18ih5",
            lambda x, c, h: functional.group_norm(x, 3, c, h, EPSILON),
        ),
    ],
)
def test_a_normalization(tmp_path, text, layer):
    """The backward pass gets the forward pass's own statistics, as in training."""
    forward = dumped(tmp_path / "forward", text)
    (folder,) = {path.parent for path in tmp_path.rglob("*.npy")}
    np.save(folder / "diff_dst.npy", np.random.default_rng(0).standard_normal(forward["dst"].shape))
    backward = dumped(tmp_path / "backward", f"{text} --dir=BWD_DW --load={folder}")
    leaves = {name: forward[name].requires_grad_() for name in ("src", "scale", "shift")}
    agree(forward["dst"], result := layer(*leaves.values()))
    result.backward(backward["diff_dst"])
    for name, leaf in leaves.items():
        agree(backward[f"diff_{name}"], leaf.grad)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("binary --alg=div 3x1x37:1x5x37", lambda t: t["src0"] / t["src1"]),
        (
            "binary --alg=select 3x37:1x37",
            lambda t: torch.where(t["src2"] != 0, t["src0"], t["src1"]),
        ),
        ("reduction --alg=mean 3x5x37:1x5x1", lambda t: t["src"].mean((0, 2), keepdim=True)),
        ("reduction --alg=mul 3x5x37:3x5x1", lambda t: t["src"].prod(2, keepdim=True)),
        (
            "reduction --alg=norm_lp_sum --p=3 5x37:1x37",
            lambda t: t["src"].norm(3, 0, keepdim=True),
        ),
        ("reorder --ddt=bf16 --dtag=axb 3x5x37", lambda t: t["src"].bfloat16().double()),
        ("reorder --ddt=f8_e4m3 3x37", lambda t: t["src"].to(torch.float8_e4m3fn).double()),
        (
            "reorder --ddt=u8 --attr-scales=dst:common:0.5 --attr-zero-points=dst:common:3 5x37",
            lambda t: torch.fake_quantize_per_tensor_affine(t["src"], 0.5, 3, 0, 255) / 0.5 + 3,
        ),
    ],
)
def test_what_has_no_gradient(tmp_path, text, function):
    tensors = dumped(tmp_path, text)
    agree(tensors["dst"], function(tensors))
