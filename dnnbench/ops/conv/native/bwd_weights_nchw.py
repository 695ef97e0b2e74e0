"""bwd_weights_nchw: the gradient of a 1x1 filter with few channels on one side, from abx.

Both operands have their pixels side by side, so each image and group is a matmul along them.
"""

import math

import numpy as np

from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import round_up
from dnnbench.native import cpus, reorders
from dnnbench.native.implementation import Implementation
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Place, Program
from dnnbench.ops.conv.native.gradient_sums import merge_copies
from dnnbench.ops.conv.native.nchw import has_planes
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.matmul.native import multiply
from dnnbench.ops.matmul.spec import MatmulProblem


class BwdWeightsNchw(Implementation[ConvProblem]):
    """For the gradient of a 1x1 filter from abx, with few channels on one side and many pixels."""

    name = "bwd_weights_nchw"

    @property
    def _plane(self) -> int:
        return math.prod(self.problem.shape.dst_dims[2:])

    def why_not(self) -> str | None:
        problem, shape = self.problem, self.problem.shape
        operands = [problem.tensors[name] for name in problem.factors]
        if shape.is_depthwise or not shape.is_pointwise or not has_planes(*operands):
            return "it takes 1x1 filters, with both operands in abx"
        few = min(shape.group_ic, shape.group_oc) * cpus.NCHW_GRADIENT_PIXELS_PER_CHANNEL
        vectors = cpus.NCHW_FEWEST_GRADIENT_VECTORS * self.target.isa.lanes
        # Transposing narrower types also widens and pairs them, which costs more.
        fewest = max(few, vectors) if problem.types[0] == "f32" else few / 2
        is_small = self._plane < min(fewest, cpus.NCHW_FEWEST_GRADIENT_PIXELS)
        return "with this few pixels, transposing is faster" if is_small else None

    def _matrices(self, program: Program, name: str) -> Place:
        """By image and group: channels by pixels."""
        shape, place = self.problem.shape, program.place(self.problem.tensors[name])
        dims = shape.mb, shape.groups, place.layout.dims[1] // shape.groups, self._plane
        return Place(place.address, Layout.from_tag(dims, "abx"), place.dtype)

    def _sum(self, program: Program, spec: TensorSpec, left: Place, right: Place) -> str:
        """Of left times right transposed, over the images. The narrower one is A."""
        images, *_, rows, _ = left.layout.dims
        floats = round_up(spec.elements, program.isa.lanes)
        sums = program.scratch(f"the sums of {spec.name}", images * floats * WORD_BYTES)
        columns = right.layout.dims[2]
        dims, strides = (*left.layout.dims[:3], columns), (floats, rows * columns, columns, 1)
        result = Layout(dims, strides)
        if rows > columns:
            left, right, result = right, left, result.permuted((0, 1, 3, 2))
        turned = Place(right.address, right.layout.permuted((0, 1, 3, 2)), right.dtype)
        places = {"src": left, "wei": turned, "dst": Place(sums, result, "f32")}
        product = MatmulProblem(
            (left.layout.dims, turned.layout.dims), (left.dtype, right.dtype, "f32")
        )
        detail = multiply(product, places, {"src": np.zeros(0)}, program.auxiliary())
        others = sums + floats * WORD_BYTES
        merge_copies(program, {"first": sums, "others": others, "floats": floats, "slices": images})
        given = program.place(spec)
        plain = Place(sums, Layout.from_tag(spec.dims, "abx"), "f32")
        reorders.reorder(program, spec.name, plain, given)
        reorders.clear_padding(program, given)
        return detail

    def prepare(self, program: Program) -> str:
        problem = self.problem
        src, diff_dst = (self._matrices(program, name) for name in problem.factors)
        detail = self._sum(program, problem.tensors["diff_wei"], diff_dst, src)
        if spec := problem.tensors.get("diff_bias"):
            ones = program.constant("a row of ones", np.ones(self._plane, np.float32))
            row = Place(ones, Layout.from_tag((1, 1, 1, self._plane), "abx"), "f32")
            self._sum(program, spec, diff_dst, row)
        return detail
