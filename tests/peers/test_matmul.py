"""Dumps of matmul, ip and deconv against PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.helpers import jsonl, problem


def dumped(tmp_path, driver, text):
    done = jsonl(driver, *text.split(), "--mode=C", "--fill=real", f"--dump={tmp_path}")
    assert set(done.statuses) == {"PASSED"}
    return [
        {path.stem: torch.tensor(np.load(path).astype(float)) for path in folder.glob("*.npy")}
        for folder in sorted(tmp_path.iterdir())
    ]


def assert_close(files, name, theirs):
    for ours in (files[name], files[f"{name}.expected"]):
        np.testing.assert_allclose(
            ours, theirs.detach(), atol=1e-5 * float(theirs.detach().abs().max())
        )


def dequantized(files, name):
    def spread(values):
        for dim, (size, count) in enumerate(zip(files[name].shape, values.shape, strict=True)):
            values = values.repeat_interleave(size // count, dim)
        return values

    zero, scale = (files.get(f"{name}_{kind}") for kind in ("zero_point", "scale"))
    centred = files[name] if zero is None else files[name] - spread(zero)
    return centred if scale is None else centred * spread(scale)


@pytest.mark.parametrize(
    "options",
    [
        "--stag=abdc --bia-dt=f32 --bia_mask=9",
        "--dt=u8:s8:f32 --attr-scales=src:4+wei:per_oc --attr-zero-points=src:common:9",
        "--dt=f32:u4:f32 --attr-scales=wei:per_ocic:f16:32x1 --attr-zero-points=wei:per_oc:u4",
        "--dt=s8:s4:f32 --attr-scales=src:per_tensor:f32:1x32+wei:per_tensor:bf16:32x1",
        "--dt=f8_e4m3:f4_e2m1:f32 --attr-scales=src:per_ocic:e8m0:1x32+wei:per_ocic:e8m0:32x1",
    ],
)
def test_matmul(tmp_path, options):
    (files,) = dumped(tmp_path, "matmul", f"{options} --attr-post-ops=relu 2x1x5x64:1x3x64x64")
    product = dequantized(files, "src") @ dequantized(files, "wei")
    assert_close(files, "dst", (product + files.get("bias", 0)).relu())


def linear(src, wei, bias, shape):
    return functional.linear(src.flatten(1), wei.flatten(1), bias)


def transposed_conv(src, wei, bias, shape):
    """PyTorch's weights are (I, O / groups, spatial), and its dense dilation is 1."""
    groups, axes = shape.groups, shape.mirrored.axes
    theirs = wei.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    window = [(a.stride, a.padding, a.padding - a.right_padding, a.dilation + 1) for a in axes]
    stride, padding, more, dilation = zip(*window, strict=True)
    function = getattr(functional, f"conv_transpose{len(axes)}d")
    return function(src, theirs, bias, stride, padding, more, groups, dilation)


@pytest.mark.parametrize(
    ("driver", "layer", "text"),
    [
        ("ip", linear, "--stag=axb mb5ic6ih2iw3oc64"),
        ("deconv", transposed_conv, "g2ic6ih4iw5oc8oh8ow13kh3kw2sh2sw3ph1pw1dh0dw1"),
        ("deconv", transposed_conv, "mb1ic4id3oc5kd2sd2"),
    ],
)
def test_each_direction_of_a_layer(tmp_path, driver, layer, text):
    dumps = dumped(tmp_path, driver, f"--dir=FWD_B,BWD_D,BWD_WB {text}")
    for files, results in zip(
        dumps, (["dst"], ["diff_src"], ["diff_wei", "diff_bias"]), strict=True
    ):
        given = {
            n: files.get(n, dumps[0][n]).clone().requires_grad_() for n in ("src", "wei", "bias")
        }
        dst = layer(*given.values(), problem(text, driver).shape)
        dst.backward(files.get("diff_dst", dst.detach()))
        for name in results:
            assert_close(files, name, dst if name == "dst" else given[name[5:]].grad)
