"""Inputs for a convolution."""

import math

from dnnbench.core.arrays import Array, Tensors
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.reference.products import ProductFiller

# How many outputs more than the filter's span Winograd's transforms carry an input to, at most.
_WINOGRAD_SPREAD = 12


def fill(problem: ConvProblem, kind: str, seed: int) -> Tensors:
    if not problem.fusion:
        return _Filler(problem, kind, seed).inputs()
    fusion = problem.fusion
    # The second stage spreads a special value further, and its bounds let such outputs go free.
    first = _Filler(fusion.first, kind, seed, fusion.second.shape.kernel[0]).inputs()
    second = fill(fusion.second, kind, seed + 1)
    return {fusion.names[name]: v for name, v in second.items() if name in fusion.names} | first


class _Filler(ProductFiller):
    def __init__(self, problem: ConvProblem, kind: str, seed: int, later_span: int = 0) -> None:
        super().__init__(problem, kind, seed)
        self.problem, self.later_span = problem, later_span

    def data_zero_points(self) -> Array:
        return self.values["src_zero_point"].reshape(-1, *[1] * len(self.problem.shape.axes))

    def hard_floats(self) -> Array:
        first_third = (slice(None), slice(None), slice(self.data.spec.dims[2] // 3))
        return self.data.hard(first_third, self._special_count())

    def _special_count(self) -> int:
        problem, shape = self.problem, self.problem.shape
        if problem.algorithm == "direct" and self.keeps_nan and not self.later_span:
            return max(self.affordable_specials, 1)
        spread = _WINOGRAD_SPREAD * (problem.algorithm != "direct") + 2 * self.later_span
        sizes = problem.tensors[problem.result].dims[2:] if problem.result != "diff_wei" else ()
        reach = zip(shape.axes, sizes, strict=False)
        share = math.prod(min(1, (a.span + spread * (a.dilation + 1)) / size) for a, size in reach)
        return min(max(self.affordable_specials, 1), int(shape.mb * shape.groups / (4 * share)))

    def plant_extremes(self, data: Array, weights: Array) -> None:
        (extreme_data, lowest, highest), shape = self.extremes, self.problem.shape
        by_output = weights.reshape(shape.groups, shape.group_oc, shape.group_ic, -1)
        if not self.problem.is_forward:
            by_output = by_output.swapaxes(1, 2)
        if self.kind == "hard":
            data[...] = extreme_data
            by_output[:, 0::2], by_output[:, 1::2] = lowest, highest
            return
        # In a tensor of one window, half of it stays random.
        window = data[0][(slice(None), *(slice(axis.span) for axis in shape.axes))]
        window[: len(window) // 2 if window.size == data.size else None] = extreme_data
        if by_output[0, 0].size < weights.size:
            by_output[0, 0] = lowest
