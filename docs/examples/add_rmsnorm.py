"""A residual addition and an RMS norm, as between the layers of a decoder."""

import numpy as np


def inputs(rows=128, width=2048):
    return {"x": (rows, width), "residual": (rows, width), "gain": (width,)}


def reference(x, residual, gain):
    h = x + residual
    return h * gain / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-5)
