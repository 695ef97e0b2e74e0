"""Inner product, as a matrix multiplication."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.native.implementation import Knobs
from dnnbench.native.narrow import LayerDriver
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import readable, writable
from dnnbench.ops.ip.reference import product_inputs
from dnnbench.ops.ip.spec import IpProblem
from dnnbench.ops.matmul import native as matmul
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.spec.problem import Problem


def _as_matrix(layout: Layout, joined: Sequence[int]) -> Layout | None:
    """With these dimensions as the columns, the last varying fastest, if their strides allow."""
    (other,) = set(range(len(layout.dims))) - set(joined)
    long = [dim for dim in joined if layout.dims[dim] > 1]
    strides = layout.strides
    if layout.blocks or any(strides[a] != strides[b] * layout.dims[b] for a, b in pairwise(long)):
        return None
    dims = layout.dims[other], math.prod(layout.dims[dim] for dim in joined)
    return Layout(dims, (strides[other], strides[long[-1]] if long else 1))


def add_bias_gradient(problem: Problem, program: Program) -> None:
    """As a row of ones times diff_dst."""
    if not (spec := problem.tensors.get("diff_bias")):
        return
    source = problem.tensors["diff_dst"]
    pixels = (0, *range(2, len(source.dims)))
    given = readable(program, source, "axb", partial(_as_matrix, joined=pixels))
    by_channel = _as_matrix(given.layout, pixels)
    assert by_channel
    layout, row = by_channel.permuted((1, 0)), partial(Layout.from_tag, tag="ab")
    ones = np.ones((1, layout.dims[0]), np.float32)
    places = {
        "src": Place(program.constant("a row of ones", ones), row(ones.shape), "f32"),
        "wei": replace(given, layout=layout),
        "dst": replace(program.place(spec), layout=row((1, spec.elements))),
    }
    product = MatmulProblem((ones.shape, layout.dims), ("f32", source.dtype, spec.dtype))
    matmul.multiply(product, places, {"src": ones}, program.auxiliary())


def _column_order(problem: IpProblem) -> tuple[str, Sequence[int]]:
    """src and the weights must agree on it. The larger one with a given layout decides."""
    specs = [spec for spec in problem.tensors.values() if spec.name.endswith(("src", "wei"))]
    rank = len(specs[0].dims)
    orders = {"axb": (*range(2, rank), 1), "abx": tuple(range(1, rank))}
    for spec in sorted(specs, key=lambda spec: -spec.elements):
        for tag, order in orders.items():
            if not spec.is_any and _as_matrix(spec.layout(), order):
                return tag, order
    return "axb", orders["axb"]


class IpDriver(LayerDriver[IpProblem]):
    def prepare_wide(self, problem: IpProblem, program: Program) -> str:
        (tag, order), places, inputs = _column_order(problem), {}, dict(program.inputs)
        with ExitStack() as outputs:
            for own, (name, is_transposed) in problem.matrices.items():
                spec = problem.tensors[name]
                if name == "wei" and spec.is_any:
                    inputs[name] = inputs[name].transpose(0, *order)
                    continue
                flat = partial(_as_matrix, joined=order if len(spec.dims) > 2 else (1,))
                if own == "dst":
                    place = outputs.enter_context(writable(program, spec, tag, flat))
                else:
                    place = readable(program, spec, tag, flat)
                layout = flat(place.layout)
                assert layout
                layout = layout.permuted((1, 0)) if is_transposed else layout
                places[own] = replace(place, layout=layout)
            detail = matmul.multiply(
                problem.product, places, product_inputs(problem, inputs), program
            )
        add_bias_gradient(problem, program)
        return detail

    def knobs(self, problem: IpProblem, target: Target) -> Knobs:
        return matmul.DRIVER.knobs(problem.product, target)


DRIVER = IpDriver()
