"""Random convolutions of the sizes that models have, for timing."""

import math

from dnnbench.spec.sampler import Sampler
from dnnbench.spec.window import parse_shape

# From a squeeze-and-excitation block of one pixel to a large layer of a U-Net.
_FEWEST_OPERATIONS, _MOST_OPERATIONS, _MOST_ELEMENTS = 200_000, 4 * 10**9, 12 * 10**6
_KINDS = {
    "pointwise": 26, "dense": 26, "depthwise": 14, "grouped": 8, "first": 6, "head": 7, "audio": 9,
    "volume": 4,
}  # fmt: skip


def _window(letter: str, size: int, kernel: int, stride: int = 1, dilation: int = 0) -> str:
    """Padded to keep its size, unless it cuts the input into patches."""
    padding = (kernel - 1) * (dilation + 1) // 2 * (kernel != stride)
    sizes = zip("ikspd", (max(size, kernel), kernel, stride, padding, dilation), strict=True)
    return "".join(f"{key}{letter}{value}" for key, value in sizes)


def _image(sampler: Sampler, side: int, kernel: int, stride: int = 1, dilation: int = 0) -> str:
    width = sampler.pick(side, side, side, side * 4 // 3)
    return "".join(_window(*each, kernel, stride, dilation) for each in (("h", side), ("w", width)))


def _layer(sampler: Sampler, kind: str) -> str:
    inputs, side, stride = sampler.channels(), sampler.side(), sampler.pick(1, 1, 1, 2)
    outputs = sampler.pick(inputs, inputs, 2 * inputs, sampler.channels(), sampler.channels())
    dilation = sampler.pick(*[0] * 9, 1) * (stride == 1)
    if kind == "pointwise":
        return f"ic{inputs}oc{outputs}{_image(sampler, side, 1, sampler.pick(1, 1, stride))}"
    if kind == "dense" and sampler.random() < 0.1:
        down, across = sampler.pick((1, 7), (7, 1), (1, 3), (3, 1))
        return f"ic{inputs}oc{outputs}{_window('h', side, down)}{_window('w', side, across)}"
    if kind == "dense":
        kernel = sampler.pick(3, 3, 3, 3, 3, 5)
        return f"ic{inputs}oc{outputs}{_image(sampler, side, kernel, stride, dilation)}"
    if kind == "depthwise":
        window = _image(sampler, side, sampler.pick(3, 3, 3, 5, 7), stride, dilation)
        return f"g{inputs}ic{inputs}oc{inputs}{window}"
    if kind == "grouped":
        groups, width = sampler.pick(2, 3, 4, 8, 16, 32), sampler.pick(4, 8, 12, 16, 24, 32, 48, 64)
        window = _image(sampler, side, sampler.pick(1, 3, 3), stride)
        return f"g{groups}ic{groups * width}oc{groups * width}{window}"
    if kind == "first":
        kernel, stride = sampler.pick((3, 1), (3, 2), (3, 2), (5, 2), (7, 2), (4, 4), (16, 16))
        outputs = sampler.pick(16, 24, 32, 48, 64, 96) * (8 if kernel > 7 else 1)
        window = _image(sampler, sampler.pick(96, 128, 224, 299, 320, 416), kernel, stride)
        return f"ic{sampler.pick(1, 3, 3, 3, 4)}oc{outputs}{window}"
    if kind == "head":
        outputs = sampler.pick(1, 1, 2, 3, 4, 12, 21)
        return f"ic{inputs}oc{outputs}{_image(sampler, side, sampler.pick(1, 1, 3))}"
    if kind == "audio":
        channels = sampler.pick(*[f"ic{inputs}oc{outputs}"] * 2, f"g{inputs}ic{inputs}oc{inputs}")
        kernel, length = sampler.pick(1, 3, 3, 5, 7, 11), 31 + sampler.size(8000)
        window = _window("w", length, kernel, stride, sampler.pick(0, 0, 2, 7) * (stride == 1))
        return channels + window
    sizes = zip("dhw", (sampler.pick(4, 8, 16, side), side, side), strict=True)
    return f"ic{inputs}oc{outputs}{''.join(_window(*each, 3, stride) for each in sizes)}"


def descriptor(sampler: Sampler, kind: str) -> str:
    while True:
        text = f"mb{sampler.pick(1, 1, 1, 2, 4, 8)}{_layer(sampler, kind)}"
        shape, _ = parse_shape(text)
        elements = sum(map(math.prod, (shape.src_dims, shape.wei_dims, shape.dst_dims)))
        if _FEWEST_OPERATIONS <= shape.ops <= _MOST_OPERATIONS and elements <= _MOST_ELEMENTS:
            return text


def line(sampler: Sampler) -> str:
    """In f32, in any direction, and in the layouts that frameworks pass."""
    (kind,) = sampler.choices(list(_KINDS), list(_KINDS.values()))
    direction = sampler.pick("FWD_B", "FWD_I", "BWD_D", "BWD_WB")
    tag = sampler.pick("any", "any", "axb", "abx")
    return f"--dir={direction} --stag={tag} --dtag={tag} {descriptor(sampler, kind)}"
