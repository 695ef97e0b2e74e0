"""A gated linear recurrence, with two outputs. Its gates must lie between 0 and 1."""

import numpy as np


def inputs(steps=256, channels=64):
    return {"x": (steps, channels), "decay": np.random.uniform(0.5, 1, (steps, channels))}


def reference(x, decay):
    states, state = np.empty_like(x), 0
    for step in range(len(x)):
        state = states[step] = decay[step] * state + x[step]
    return {"states": states, "last": state}
