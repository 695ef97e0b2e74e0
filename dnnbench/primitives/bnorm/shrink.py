"""Smaller batch normalizations than a given one."""

from collections.abc import Iterator
from dataclasses import replace

from dnnbench.primitives.bnorm.problem import BnormProblem
from dnnbench.primitives.bnorm.shape import DEFAULT_EPSILON
from dnnbench.primitives.shrinking import smaller_dims


def smaller(problem: BnormProblem) -> Iterator[BnormProblem]:
    shape = problem.shape
    fewer = (shape.dims[:dim] + shape.dims[dim + 1 :] for dim in range(2, len(shape.dims)))
    for dims in (*fewer, *smaller_dims(shape.dims)):
        yield replace(problem, shape=replace(shape, dims=dims))
    yield from (replace(problem, flags=problem.flags.replace(f, "")) for f in problem.flags)
    yield replace(problem, shape=replace(shape, epsilon=DEFAULT_EPSILON))
