"""Inputs for sums of products."""

import math
from abc import ABC, abstractmethod

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import BYTES, FLOATS, MINIFLOATS
from dnnbench.reference.data import Source
from dnnbench.reference.postops import UNDEFINED_FOR_NAN, fill_epilogue
from dnnbench.spec.layer import ProductProblem

_LARGEST_EXACT = 4
_EXACT_PRODUCT_DEVIATION = 7
_EXACT_SUM_LIMIT = 2**23
# Results about this large use a type's range without saturating often.
_FITTING_DEVIATION = {**dict.fromkeys((*BYTES, "f8_e4m3"), 40), "f8_e5m2": 4000, "f4_e2m1": 2}
_SMALLEST_MINIFLOAT_SCALE = 2.0**-6
_MOST_SPECIALS = 30


class ProductFiller(ABC):
    def __init__(self, problem: ProductProblem, kind: str, seed: int) -> None:
        self._problem, self.kind, self.is_exact = problem, kind, kind == "exact"
        self.sources = {
            name: Source(spec, seed, problem.promised_range(name))
            for name, spec in problem.tensors.items()
            if spec.is_read
        }
        self.data, self.weights = (self.sources[name] for name in problem.factors)
        self.values: Tensors = {}
        self._terms = max(1, problem.terms)
        self._result_type = problem.tensors[problem.result].dtype

    @abstractmethod
    def data_zero_points(self) -> Array:
        """In a shape that broadcasts to the data's."""

    def real_floats(self) -> Array:
        return self.data.real()

    @abstractmethod
    def hard_floats(self) -> Array: ...

    @abstractmethod
    def plant_extremes(self, data: Array, weights: Array) -> None:
        """Makes one sum of these integers as large as can be, or with the hard fill, all."""

    @property
    def extremes(self) -> tuple[int, int, int]:
        """The data's value of the largest size, and the lowest and highest weight."""
        data = max(self.data.integer_range or (1,), key=abs)
        return data, *(self.weights.integer_range or (-1, 1))

    @property
    def affordable_specials(self) -> int:
        """Each special value spoils every sum that it enters, so most sums must meet none."""
        return min(self.data.spec.elements // (8 * self._terms), _MOST_SPECIALS)

    @property
    def keeps_nan(self) -> bool:
        """If not, a spoiled output may be anything, and so goes unchecked."""
        chain = self._problem.attributes.post_ops
        return self._result_type in FLOATS and not any(op.kind in UNDEFINED_FOR_NAN for op in chain)

    def inputs(self) -> Tensors:
        deviation = self._product_deviation() * math.sqrt(self._terms)
        self._fill_quantizers(deviation)
        deviation *= self._typical("src_scale") * self._typical("wei_scale")
        density = self._fitting_density(deviation / (self._typical("dst_scale") or 1))
        pair = self._exact_factors(density) if self.is_exact else self._real_factors(density)
        self.values |= zip(self._problem.factors, pair, strict=True)
        chain, size = self._problem.attributes.post_ops, max(deviation, 1e-3)
        if self._result_type in MINIFLOATS:
            size = min(size, _FITTING_DEVIATION[self._result_type])
        return self.values | fill_epilogue(chain, self.sources, self.is_exact, size)

    def _typical(self, name: str) -> float:
        return float(self.values[name].astype(float).mean()) if name in self.values else 1.0

    def _product_deviation(self) -> float:
        if self.data.spec.dtype == "bin":
            return 1
        if self.is_exact:
            return _EXACT_PRODUCT_DEVIATION
        ranges = (each.integer_range for each in (self.data, self.weights))
        return math.prod(bounds[1] / math.sqrt(3) if bounds else 1 for bounds in ranges)

    def _fitting_density(self, result_deviation: float) -> float:
        """The share of the data that may differ from zero, if the results are to stay in range."""
        fitting = _FITTING_DEVIATION.get(self._result_type, math.inf)
        fewest_terms = 2 if self._result_type == "f4_e2m1" else 16
        return max((fitting / max(result_deviation, 1)) ** 2, fewest_terms / self._terms)

    def _fill_quantizers(self, deviation: float) -> None:
        for name, each in self._problem.attributes.quantizers():
            source = self.sources[name]
            if each.is_single:
                values = np.full(source.spec.dims, each.value)
            elif name.endswith("zero_point"):
                values = source.small_integers(2 if self.is_exact else 20)
            elif self.is_exact:
                values = source.choices(1 / 8, 1 / 4, 1 / 2)
            else:
                # The scales of the weights come last, and bring the results into range.
                others = (self._typical("dst_scale") or 1) / (self._typical("src_scale") or 1)
                size = min(_FITTING_DEVIATION.get(self._result_type, math.inf), 40) / deviation
                size = max(size * others, _SMALLEST_MINIFLOAT_SCALE * (each.dtype in MINIFLOATS))
                values = source.random.uniform(0.5, 1.5, source.spec.dims) * size
            self.values[name] = source.typed(values)

    def _exact_factors(self, density: float) -> tuple[Array, Array]:
        data, weights = self.data, self.weights
        if data.spec.dtype == "bin":
            return data.real(), weights.real()
        density = min(density, _EXACT_SUM_LIMIT / (self._terms * _LARGEST_EXACT**2))
        values = data.small_integers(_LARGEST_EXACT, density)
        if "src_zero_point" in self.values:
            values = data.typed(values + self.data_zero_points().astype(np.int64))
        # Without VNNI, oneDNN halves the weights that meet s8 data, so they must be even.
        if data.spec.dtype == "s8":
            return values, weights.choices(-4, -2, 0, 2, 4)
        return values, weights.small_integers(_LARGEST_EXACT)

    def _real_factors(self, density: float) -> tuple[Array, Array]:
        weights = self.weights.real()
        if self.data.spec.dtype in (*FLOATS, *MINIFLOATS):
            data = self.hard_floats() if self.kind == "hard" else self.real_floats()
            is_narrow = self._result_type in MINIFLOATS
            return self.data.thinned(data, density) if is_narrow else data, weights
        data = self.data.real()
        if data.size and weights.size:
            self.plant_extremes(data, weights)
        return data, weights
