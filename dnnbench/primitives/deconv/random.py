"""Random deconvolutions, as a batch file would give them."""

import re

from dnnbench.primitives.conv import random as conv
from dnnbench.primitives.sampler import Sampler


def line(sampler: Sampler) -> str:
    """A random convolution, with its inputs and outputs exchanged."""
    (draw,) = sampler.choices((conv.float_conv, conv.integer_conv), (5, 3))
    *options, shape = draw(sampler, is_mirrored=True).split()
    mirrored = re.sub(r"([io])(?=[dhw])", lambda key: "o" if key[1] == "i" else "i", shape)
    return " ".join([*(word for word in options if word != "--alg=auto"), mirrored])


def model_sized(sampler: Sampler) -> str:
    """The upsampling layers of image decoders and of vocoders."""
    inputs = sampler.pick(32, 48, 64, 96, 128, 256, 512, 1024)
    outputs = sampler.pick(inputs // 2, inputs // 2, inputs, inputs // 4, 1, 3, 21)
    if sampler.random() < 0.25:
        stride, length = sampler.pick(2, 4, 5, 8), 16 + sampler.size(400_000 // inputs)
        window = f"iw{length}kw{2 * stride}sw{stride}pw{stride // 2}"
    else:
        size = 3 + sampler.size(4096 // inputs)
        kernel, stride, padding = sampler.pick(
            (2, 2, 0), (4, 2, 1), (3, 2, 1), (5, 2, 2), (3, 1, 1)
        )
        window = f"ih{size}oh{size * stride}kh{kernel}sh{stride}ph{padding}"
    return f"--dir=FWD_I mb{sampler.pick(1, 1, 2, 4)}ic{inputs}oc{outputs}{window}"
