"""Smaller convolutions than a given one."""

from collections.abc import Iterator
from dataclasses import replace

from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.shape import Axis, ConvShape
from dnnbench.primitives.shrinking import smaller_sizes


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


def smaller_shapes(shape: ConvShape) -> Iterator[ConvShape]:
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


def smaller(problem: ConvProblem) -> Iterator[ConvProblem]:
    return (replace(problem, shape=shape) for shape in smaller_shapes(problem.shape))
