"""Inputs for a matrix multiplication."""

import numpy as np

from dnnbench.core.arrays import Array, spread
from dnnbench.core.values import ceil_div
from dnnbench.ops.matmul.blocks import decoded, fields_of
from dnnbench.ops.matmul.rounding import LARGEST_CODE, TIE_DISTANCE, in_steps
from dnnbench.ops.matmul.spec import LARGEST_BLOCK, SMALLEST_BLOCK, MatmulProblem
from dnnbench.reference.products import ProductFiller

_BEYOND_F16 = 1e5
# A decoder's activations have a few channels that are far larger than the rest.
_OUTLIER, _CHANNELS_PER_OUTLIER = 20, 300
# A step of the first is subnormal in f16.
_EXTREME_SIZES = (1e-3, 500)


class Filler(ProductFiller):
    def data_zero_points(self) -> Array:
        return spread(self.values["src_zero_point"], self.data.spec.dims)

    def real_floats(self) -> Array:
        """Models in bf16 have outliers that f16 cannot hold. One drowns the rest of its row."""
        data, types = self.data.real(), {self.data.spec.dtype, self._result_type}
        is_wide = "bf16" in types and types <= {"bf16", "f32"}
        if is_wide and self._problem.attributes.fpmath == "strict" and data.shape[-2] > 1:
            data[..., -1, :1] = _BEYOND_F16
        return data

    def hard_floats(self) -> Array:
        """A special value spoils a whole row of results, so a few rows get none."""
        *batch, rows, _ = self.data.spec.dims
        first_third = (*[slice(None)] * len(batch), slice(rows // 3))
        return self.data.hard(
            first_third, max(self.affordable_specials, self.keeps_nan * (rows > 2))
        )

    def plant_extremes(self, data: Array, weights: Array) -> None:
        extreme_data, lowest, highest = self.extremes
        if self.kind == "hard":
            data[...] = extreme_data
            weights[..., 0::2], weights[..., 1::2] = lowest, highest
            return
        # Of a lone row or column, half stays random.
        *_, rows, terms = data.shape
        data[..., 0, : terms if rows > 1 else terms // 2] = extreme_data
        weights[..., : terms if weights.shape[-1] > 1 else terms // 2, 0] = lowest


class BlockFiller(Filler):
    """For block weights, and for activations that are rounded."""

    _problem: MatmulProblem

    def _exact_factors(self, density: float) -> tuple[Array, Array]:
        """Each 32 values have a 127 among them, so rounding them to 8 bits loses nothing."""
        random, dims = self.data.random, self.data.spec.dims
        values = random.integers(-2, 3, dims, np.int8).reshape(-1, SMALLEST_BLOCK)
        places = random.integers(0, SMALLEST_BLOCK, len(values))
        values[np.arange(len(values)), places] = LARGEST_CODE * random.choice((-1, 1), len(values))
        powers = random.integers(1, 3, (*dims[:-1], ceil_div(dims[-1], LARGEST_BLOCK)))
        data = values.reshape(dims) * powers.repeat(LARGEST_BLOCK, -1)[..., : dims[-1]] / 4
        return self.data.typed(data), self._weights()

    def _real_factors(self, density: float) -> tuple[Array, Array]:
        data, block = self.data.gaussian().astype(np.float32), self._problem.activation_block
        rows = data.reshape(-1, data.shape[-1])
        # Their large steps would widen the bound for any quantizer.
        if self.kind == "hard" or self._problem.quantizer != "any":
            rows[:, 7::_CHANNELS_PER_OUTLIER] *= _OUTLIER
        if self.kind == "hard" and self._problem.rounds_activations:
            # With the largest codes of the weights, these give the largest integer sums.
            rows[0::4], rows[1::4] = 1, -3
            rows[2::4] *= _EXTREME_SIZES[0] if self._problem.quantizer == "q8" else 1
            rows[3::4] *= _EXTREME_SIZES[1] / _OUTLIER
        rows[-1, : block * (rows.shape[1] > block)] = 0
        return self._without_ties(self.data.typed(data)), self._weights()

    def _without_ties(self, data: Array) -> Array:
        exact = in_steps(self._problem, data)[1]
        data[(np.abs(exact - np.rint(exact)) > 0.5 - 2 * TIE_DISTANCE).reshape(data.shape)] = 0
        return data

    def _weights(self) -> Array:
        source = self.weights
        if not self._problem.has_blocks:
            return source.real()
        rows = source.random.integers(0, 256, source.spec.dims, np.uint8)
        fields = fields_of(rows, source.spec.dtype)
        names = fields.dtype.names or ()
        for name in {"low", "high"}.intersection(names) if self.kind == "hard" else ():
            extremes = (127, 128) if source.spec.dtype == "q8_0" else (255, 0)
            fields[name][..., 0::4, :, :], fields[name][..., 1::4, :, :] = extremes
        self._scale(fields, names)
        return rows

    def _scale(self, fields: Array, names: tuple[str, ...]) -> None:
        """So that the weights are about 1 in size, and centred on zero."""
        random, dtype = self.weights.random, self.weights.spec.dtype
        if "e" in names:
            fields["e"] = random.integers(125, 127 if self.is_exact else 129, fields.shape)
            return
        sample = random.integers(0, 256, (64, fields.itemsize), np.uint8)
        fields_of(sample, dtype)["d"] = 1
        step = 2.0 ** -round(np.log2(decoded(sample, dtype).scaled().std()))
        # The K types subtract their minimums, and have bytes of their own that multiply them.
        mean = step * 2.0 ** (decoded(sample, dtype).bits - 1) * (1 if "scales" in names else -1)
        for name, size in (("d", step * random.choice((-1, 1, 1, 1), fields.shape)), ("m", mean)):
            spread = (
                random.integers(1, 3, fields.shape)
                if self.is_exact
                else random.uniform(0.5, 1.5, fields.shape)
            )
            if name in names:
                fields[name] = size * spread
