"""Activations that no kernel has seen, made from others so that they suit whatever those suited."""

import numpy as np
from numpy.random import Generator

from dnnbench.core.arrays import Array, Tensors, slices
from dnnbench.core.dtypes import TYPES
from dnnbench.spec.problem import Problem

# A prime, so that the noise repeats in no two rows alike.
_NOISE_PERIOD = 4099
_ELEMENTS_AT_ONCE = 8 * _NOISE_PERIOD
# Wide floats change in the lower half of their digits. Any other value can only change by much, so
# few do.
_NOISY_BITS, _SHARE_NUDGED = {"f32": 11, "f64": 26}, 1 / 8
_CANDIDATES = 256


def moved(problem: Problem, activations: Tensors, random: Generator) -> Tensors:
    """The same values in other places."""

    def one(values: Array) -> Array:
        lines = values.reshape(problem.line_dims)
        shifts = tuple(random.integers(1, max(2, extent)) for extent in lines.shape)
        return np.roll(lines, shifts, tuple(range(lines.ndim))).reshape(values.shape)

    return {name: one(values) if values.size else values for name, values in activations.items()}


def _nudged(values: Array, dtype: str, random: Generator) -> Array:
    flips = random.random(_NOISE_PERIOD) < _SHARE_NUDGED
    if dtype == "bin":
        return np.where(np.resize(flips, values.shape), -values, values)
    changed, mask = values.copy(), (1 << _NOISY_BITS.get(dtype, 1)) - 1
    bits = changed.reshape(-1).view(f"u{values.itemsize}")
    noise = random.integers(0, mask + 1, _NOISE_PERIOD) if dtype in _NOISY_BITS else flips
    noise = np.resize(noise.astype(bits.dtype), min(len(bits), _ELEMENTS_AT_ONCE))
    highest = np.array(TYPES[dtype].highest, values.dtype).view(bits.dtype)
    for part in slices(len(bits), _ELEMENTS_AT_ONCE):
        size = bits[part] & ((1 << TYPES[dtype].bits - 1) - 1) | mask
        # Zeros stay zeros, and nothing becomes or ceases to be an infinity or NaN.
        bits[part] ^= noise[: len(size)] * ((size > mask) & (size <= highest))
    return changed


def nudged(problem: Problem, activations: Tensors, random: Generator) -> Tensors:
    """Other last digits. Signs and orders mostly stay, and so a kernel takes the same branches."""
    specs = problem.tensors
    return {
        name: each if name in problem.indices else _nudged(each, specs[name].dtype, random)
        for name, each in activations.items()
    }


def touched(values: Array, count: int, random: Generator) -> Array:
    """With a few changed, each to one of the largest values or else to one of the smallest."""
    changed = values.copy()
    flat = changed.reshape(-1)
    candidates = flat[random.integers(0, flat.size, _CANDIDATES)]
    sizes = np.nan_to_num(candidates.astype(float), posinf=0, neginf=0)
    high, low = candidates[sizes.argmax()], candidates[sizes.argmin()]
    places = random.integers(0, flat.size, count)
    flat[places] = np.where(flat[places] == high, low, high)
    return changed
