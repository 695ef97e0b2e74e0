"""Inputs for a convolution. docs/checking.md says what each fill is for."""

import math

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import BYTES, FLOATS, INTEGER_RANGES
from dnnbench.core.postops import operand_names
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.data import Source
from dnnbench.primitives.postops import UNDEFINED_FOR_NAN, fill_operand

_LARGEST_EXACT = 4
_EXACT_PRODUCT_DEVIATION = 7
_EXACT_SUM_LIMIT = 2**23
# Results about this large use an 8-bit range without saturating often.
_BYTE_DEVIATION = 40
_FEWEST_TERMS = 16
_MOST_SPECIALS = 30
# How many outputs more than the filter's span Winograd's transforms carry an input to, at most.
_WINOGRAD_SPREAD = 8
_LARGE_MEAN = {"f32": 1000.0, "bf16": 30.0, "f16": 30.0}


def fill(problem: ConvProblem, kind: str, seed: int) -> Tensors:
    if not problem.fusion:
        return _Filler(problem, kind, seed).inputs()
    fusion = problem.fusion
    # The second stage spreads a special value further, and its bounds let such outputs go free.
    first = _Filler(fusion.first, kind, seed, fusion.second.shape.kernel[0]).inputs()
    second = fill(fusion.second, kind, seed + 1)
    return {fusion.names[name]: v for name, v in second.items() if name in fusion.names} | first


class _Filler:
    def __init__(self, problem: ConvProblem, kind: str, seed: int, later_span: int = 0) -> None:
        self.later_span = later_span
        self.problem, self.kind, self.is_exact = problem, kind, kind == "exact"
        self.sources = {
            name: Source(spec, seed)
            for name, spec in problem.tensors.items()
            if spec.role != "output"
        }
        self.data, self.weights = (self.sources[name] for name in problem.factors)
        self.values: Tensors = {}

    def inputs(self) -> Tensors:
        problem, values = self.problem, self.values
        deviation = self._product_deviation() * math.sqrt(max(1, problem.terms))
        self._fill_quantizers(deviation)
        scale = self._typical("src_scale") * self._typical("wei_scale")
        if self.is_exact:
            self._fill_exact_factors(deviation * scale / (self._typical("dst_scale") or 1))
        elif problem.is_float:
            self._fill_float_factors()
        else:
            self._fill_integer_factors()
        size = max(deviation * scale, 1e-3)
        for index, op in enumerate(problem.attributes.post_ops):
            for is_second, name in enumerate(operand_names(index)):
                if name in self.sources:
                    source = self.sources[name]
                    values[name] = fill_operand(op, source, bool(is_second), self.is_exact, size)
        for name in ("bias", "dst"):
            if source_left := self.sources.get(name):
                values[name] = self._addend(source_left, size)
        return values

    def _addend(self, source: Source, size: float) -> Array:
        if self.is_exact:
            return source.small_integers(8)
        return source.real() if source.spec.dtype in BYTES else source.gaussian(min(size, 1000))

    def _typical(self, name: str) -> float:
        return float(self.values[name].astype(float).mean()) if name in self.values else 1.0

    def _product_deviation(self) -> float:
        if self.data.spec.dtype == "bin":
            return 1
        if self.is_exact:
            return _EXACT_PRODUCT_DEVIATION
        ranges = (INTEGER_RANGES.get(each.spec.dtype) for each in (self.data, self.weights))
        return math.prod(bounds[1] / math.sqrt(3) if bounds else 1 for bounds in ranges)

    def _fill_quantizers(self, deviation: float) -> None:
        attributes = self.problem.attributes
        for each in attributes.zero_points:
            source = self.sources[f"{each.argument}_zero_point"]
            self.values[source.spec.name] = (
                source.typed(np.array([each.value]))
                if each.is_single
                else source.small_integers(2 if self.is_exact else 20)
            )
        # The per-channel scales of the weights come last, and bring the results into range.
        for each in attributes.scales:
            source = self.sources[f"{each.argument}_scale"]
            if each.is_single:
                scales = np.array([each.value])
            elif self.is_exact:
                scales = source.choices(1 / 8, 1 / 4, 1 / 2)
            else:
                others = (self._typical("dst_scale") or 1) / (self._typical("src_scale") or 1)
                spread = source.random.uniform(0.5, 1.5, source.spec.dims)
                scales = spread * _BYTE_DEVIATION / deviation * others
            self.values[source.spec.name] = source.typed(scales)

    def _fill_exact_factors(self, result_deviation: float) -> None:
        data, weights, terms = self.data, self.weights, max(1, self.problem.terms)
        if data.spec.dtype == "bin":
            self.values |= {each.spec.name: each.real() for each in (data, weights)}
            return
        density = _EXACT_SUM_LIMIT / (terms * _LARGEST_EXACT**2)
        if self.problem.tensors[self.problem.result].dtype in BYTES:
            in_range = (_BYTE_DEVIATION / max(result_deviation, 1)) ** 2
            density = min(density, max(in_range, _FEWEST_TERMS / terms))
        values = data.small_integers(_LARGEST_EXACT, density)
        if "src_zero_point" in self.values:
            zero_point = self.values["src_zero_point"].reshape(-1, *[1] * (values.ndim - 2))
            values = data.typed(values + zero_point.astype(np.int64))
        self.values[data.spec.name] = values
        # Without VNNI, oneDNN halves the weights that meet s8 data, so they must be even.
        self.values[weights.spec.name] = (
            weights.choices(-4, -2, 0, 2, 4)
            if data.spec.dtype == "s8"
            else weights.small_integers(_LARGEST_EXACT)
        )

    def _fill_float_factors(self) -> None:
        data = self.data
        self.values[self.weights.spec.name] = self.weights.gaussian()
        if self.kind == "real":
            self.values[data.spec.name] = data.gaussian()
            return
        values = data.gaussian(mean=_LARGE_MEAN[data.spec.dtype])
        first_third = (slice(None), slice(None), slice(values.shape[2] // 3))
        data.with_subnormals(values, first_third)
        self.values[data.spec.name] = data.with_specials(values, self._special_count(values))

    def _special_count(self, data: Array) -> int:
        """Each special value spoils every sum that it enters, so most sums must meet none."""
        problem, shape = self.problem, self.problem.shape
        affordable = min(data.size // (8 * max(1, problem.terms)), _MOST_SPECIALS)
        chain = problem.attributes.post_ops
        keeps_nan = problem.tensors[problem.result].dtype in FLOATS and not any(
            op.kind in UNDEFINED_FOR_NAN for op in chain
        )
        if problem.algorithm == "direct" and keeps_nan and not self.later_span:
            return max(affordable, 1)
        # Here a spoiled output may be anything, and so goes unchecked.
        spread = _WINOGRAD_SPREAD * (problem.algorithm != "direct") + 2 * self.later_span
        sizes = problem.tensors[problem.result].dims[2:] if problem.result != "diff_wei" else ()
        reach = zip(shape.axes, sizes, strict=False)
        share = math.prod(min(1, (axis.span + spread) / size) for axis, size in reach)
        return min(max(affordable, 1), int(shape.mb * shape.groups / (4 * share)))

    def _fill_integer_factors(self) -> None:
        data, weights = self.data.real(), self.weights.real()
        self.values |= {self.data.spec.name: data, self.weights.spec.name: weights}
        if data.size == 0:
            return
        extreme_data = max(INTEGER_RANGES.get(self.data.spec.dtype, (1,)), key=abs)
        lowest, highest = INTEGER_RANGES.get(self.weights.spec.dtype, (-1, 1))
        shape = self.problem.shape
        by_output = weights.reshape(shape.groups, shape.group_oc, shape.group_ic, -1)
        if not self.problem.is_forward:
            by_output = by_output.swapaxes(1, 2)
        if self.kind == "hard":
            data[...] = extreme_data
            by_output[:, 0::2], by_output[:, 1::2] = lowest, highest
            return
        # One sum is as large as can be. In a tensor of one window, half of it stays random.
        window = data[0][(slice(None), *(slice(axis.span) for axis in shape.axes))]
        window[: len(window) // 2 if window.size == data.size else None] = extreme_data
        if by_output[0, 0].size < weights.size:
            by_output[0, 0] = lowest
