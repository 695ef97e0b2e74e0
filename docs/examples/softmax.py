"""Softmax in numpy."""

import numpy as np


def run(problem, src=None, **others):
    is_plain = problem.driver == "softmax" and problem.alg == "SOFTMAX" and not problem.post_ops
    if not is_plain or others or problem.types["dst"] not in ("f32", "bf16", "f16"):
        return NotImplemented
    values = src.astype(np.float32, copy=False)
    powers = np.exp(values - values.max(problem.axis, keepdims=True))
    return powers / powers.sum(problem.axis, keepdims=True)
