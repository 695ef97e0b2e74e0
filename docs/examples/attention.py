"""Attention in numpy, a block of keys at a time, with a running softmax."""

import numpy as np

BLOCK = 64


def run(problem, q, k, v, mask=None):
    if problem.dir == "BWD_D":
        return NotImplemented
    shared = np.arange(q.shape[1]) // (q.shape[1] // k.shape[1])
    k, v = k[:, shared], v[:, shared]
    queries = np.arange(q.shape[2])[:, None]
    highest = np.full((*q.shape[:3], 1), np.finfo(np.float32).min)
    total, result = np.zeros_like(highest), np.zeros(problem.shapes["dst"], np.float32)
    for first in range(0, k.shape[3], BLOCK):
        keys = np.arange(first, min(first + BLOCK, k.shape[3]))
        scores = q @ k[..., keys] * np.float32(problem.gain)
        if problem.cap:
            scores = np.tanh(scores / problem.cap) * np.float32(problem.cap)
        if mask is not None:
            scores = scores + mask[..., keys]
        is_seen = (keys >= queries + problem.first_key) & (keys < queries + problem.end_key)
        scores = np.where(is_seen, scores, -np.inf)
        higher = np.maximum(highest, scores.max(-1, keepdims=True))
        weights, gain = np.exp(scores - higher), np.exp(highest - higher)
        total = total * gain + weights.sum(-1, keepdims=True)
        result = result * gain + weights @ v[:, :, keys]
        highest = higher
    return result / np.where(total == 0, 1, total)
