"""The gated half of a decoder's feed-forward layer, in PyTorch."""

import torch


def inputs(tokens=32, width=256, hidden=512):
    gate, up = torch.randn(2, width, hidden) / width**0.5
    return {"x": (tokens, width), "gate": gate, "up": up}


def reference(x, gate, up):
    return torch.nn.functional.silu(x @ gate) * (x @ up)


def flops(tokens, width, hidden):
    return 4 * tokens * width * hidden
