"""Random values for the three fills."""

import zlib

import numpy as np

from dnnbench.core.arrays import Array, numpy_type, rounded
from dnnbench.core.dtypes import INTEGER_RANGES, MINIFLOATS, TYPES
from dnnbench.core.tensor import TensorSpec

_SUBNORMAL = {"f64": 2.0**-1030, "f32": 2.0**-130, "bf16": 2.0**-129, "f16": 2.0**-17}
_SUBNORMAL |= {"f8_e5m2": 2.0**-14, "f8_e4m3": 2.0**-6, "f4_e2m1": 1}
_LARGE_MEAN = {"f32": 1000.0, "bf16": 30.0, "f16": 30.0}
_ELEMENTS_PER_OUTLIER, _FEWEST_OUTLIERS = 1024, 8


class Source:
    """Values for one tensor. They depend on the seed and its name, and not on other tensors."""

    def __init__(
        self, spec: TensorSpec, seed: int, promised: tuple[int, int] | None = None
    ) -> None:
        self.spec, self.integer_range = spec, promised or INTEGER_RANGES.get(spec.dtype)
        self.random = np.random.Generator(np.random.SFC64([seed, zlib.crc32(spec.name.encode())]))

    def typed(self, values: Array) -> Array:
        """In the tensor's type, saturated."""
        dtype = self.spec.dtype
        if dtype in INTEGER_RANGES and values.dtype != numpy_type(dtype):
            return rounded(values.astype(np.float64), dtype)
        if dtype in MINIFLOATS:
            values = np.clip(values.astype(np.float32), TYPES[dtype].lowest, TYPES[dtype].highest)
        return values.astype(numpy_type(dtype), copy=False)

    def small_integers(self, largest: int, density: float = 1.0) -> Array:
        """Up to `largest` in size, with zeros in place of all but a share of them."""
        limits = TYPES[self.spec.dtype]
        lowest, largest = int(max(-largest, limits.lowest)), int(min(largest, limits.highest))
        values = self.random.integers(lowest, largest + 1, self.spec.dims, np.int16)
        if density < 1:
            values *= self.random.random(self.spec.dims, np.float32) < density
        return values.astype(numpy_type(self.spec.dtype))

    def thinned(self, values: Array, density: float) -> Array:
        if density < 1:
            values[self.random.random(values.shape, np.float32) >= density] = 0
        return values

    def choices(self, *values: float) -> Array:
        picks = self.random.integers(0, len(values), self.spec.dims, np.uint8)
        return np.asarray(self.typed(np.array(values))[picks])

    def gaussian(self, deviation: float = 1.0, mean: float = 0.0) -> Array:
        values = self.random.standard_normal(self.spec.dims, np.float32)
        values *= deviation
        values += mean
        return self.typed(values)

    def uniform(self, low: float, high: float) -> Array:
        return self.typed(self.random.uniform(low, high, self.spec.dims))

    def real(self) -> Array:
        """Gaussian floats, or integers over their whole range."""
        dtype = self.spec.dtype
        if dtype == "bin":
            return self.choices(-1, 1)
        if not self.integer_range:
            return self.gaussian()
        low, high = self.integer_range
        return self.random.integers(low, high, self.spec.dims, numpy_type(dtype), endpoint=True)

    def hard(self, subnormal: tuple[slice, ...], specials: int) -> Array:
        """Floats far from zero, whose sums cancel; but for subnormals in a part, and some special
        values."""
        values = self.gaussian(mean=_LARGE_MEAN.get(self.spec.dtype, 2.0))
        return self.with_specials(self.with_subnormals(values, subnormal), specials)

    def with_outliers(self, values: Array, low: float, high: float) -> Array:
        """A few take sizes from `high` down to `low`, with either sign in turn."""
        count = min(
            max(values.size // _ELEMENTS_PER_OUTLIER, _FEWEST_OUTLIERS), values.size // 4 + 1
        )
        sizes = np.geomspace(high, low, count // 2 + 1).repeat(2)[:count]
        places = self.random.choice(values.size, count, replace=False)
        values.flat[places] = (sizes * np.resize([1, -1], count)).astype(values.dtype)
        return values

    def with_subnormals(self, values: Array, where: tuple[slice, ...]) -> Array:
        tiny = self.random.uniform(-1, 1, values[where].shape) * _SUBNORMAL[self.spec.dtype]
        values[where] = tiny.astype(values.dtype)
        return values

    def with_specials(self, values: Array, count: int) -> Array:
        """Plants `count` values in all, taking turns between the infinities and NaN."""
        places = self.random.integers(0, max(1, values.size), min(count, values.size))
        values.flat[places] = np.resize([np.inf, -np.inf, np.nan], len(places))
        return values
