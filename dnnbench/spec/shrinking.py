"""What the drivers' ways of making a problem smaller share."""

from collections.abc import Iterator
from dataclasses import replace

from dnnbench.core.layout import Dims
from dnnbench.spec.window import Axis, ConvShape

_ALL_BELOW = 20


def smaller_sizes(size: int, least: int = 1) -> list[int]:
    """From small to large. Remainders by the usual vector and tile widths keep a tail a tail."""
    tails = (size % width + extra for width in (8, 16, 24, 32, 48, 64) for extra in (0, width))
    parts = (size // 2, size * 3 // 4, size * 7 // 8, size - 16, size - 1)
    return sorted(n for n in {*range(least, _ALL_BELOW), *tails, *parts} if least <= n < size)


def smaller_dims(dims: Dims) -> Iterator[Dims]:
    for dim, size in enumerate(dims):
        yield from ((*dims[:dim], n, *dims[dim + 1 :]) for n in smaller_sizes(size))


def fewer_dims(dims: Dims, first: int = 0) -> Iterator[Dims]:
    """Without one of the dimensions from `first` on. A tensor keeps at least one."""
    return (dims[:dim] + dims[dim + 1 :] for dim in range(first, len(dims)) if len(dims) > 1)


def _fitted(axis: Axis, right_padding: int) -> Axis:
    """With the input that its outputs need."""
    reach = (axis.output - 1) * axis.stride + axis.span
    return replace(axis, input=reach - axis.padding - right_padding)


def _smaller_axes(axis: Axis) -> Iterator[Axis]:
    right = axis.right_padding
    for field, least in (("output", 1), ("kernel", 1), ("stride", 1), ("dilation", 0)):
        for size in smaller_sizes(getattr(axis, field), least):
            changed = replace(axis, **{field: size})
            yield _fitted(changed, right)
            yield _fitted(replace(changed, padding=0), 0)
    for padding in smaller_sizes(axis.padding, 0):
        yield replace(axis, padding=padding, input=axis.input + axis.padding - padding)
    if right:
        yield _fitted(axis, 0)


def smaller_windows(shape: ConvShape) -> Iterator[ConvShape]:
    yield from (replace(shape, mb=size) for size in smaller_sizes(shape.mb))
    groups, inputs, outputs = shape.groups, shape.group_ic, shape.group_oc
    for size in smaller_sizes(groups):
        yield replace(shape, groups=size, ic=size * inputs, oc=size * outputs)
    if shape.has_groups and groups == 1:
        yield replace(shape, has_groups=False)
    yield from (replace(shape, ic=groups * size) for size in smaller_sizes(inputs))
    yield from (replace(shape, oc=groups * size) for size in smaller_sizes(outputs))
    for index, axis in enumerate(shape.axes):
        before, after = shape.axes[:index], shape.axes[index + 1 :]
        if before or after:
            yield replace(shape, axes=(*before, *after))
        for smaller_axis in _smaller_axes(axis):
            if smaller_axis.input > 0:
                yield replace(shape, axes=(*before, smaller_axis, *after))
