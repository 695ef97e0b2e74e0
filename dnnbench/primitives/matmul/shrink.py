"""Smaller matrix multiplications than a given one."""

from collections.abc import Iterator
from dataclasses import replace

from dnnbench.primitives.matmul.problem import MatmulProblem
from dnnbench.primitives.shrinking import smaller_dims


def smaller(problem: MatmulProblem) -> Iterator[MatmulProblem]:
    src, wei = problem.dims
    if len(src) > 2:
        mask = problem.bias_mask >> ("bias" in problem.tensors)
        yield replace(problem, dims=(src[1:], wei[1:]), bias_mask=mask)
    for *batch, rows, columns, terms in smaller_dims((*problem.dst_dims, problem.terms)):
        own = (tuple(map(min, batch, dims)) for dims in problem.dims)
        yield replace(problem, dims=((*next(own), rows, terms), (*next(own), terms, columns)))
