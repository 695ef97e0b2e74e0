"""Inputs for a matrix multiplication."""

from dnnbench.core.arrays import Array, Tensors
from dnnbench.primitives.matmul.parameters import spread
from dnnbench.primitives.matmul.problem import MatmulProblem
from dnnbench.primitives.products import ProductFiller

_BEYOND_F16 = 1e5


def fill(problem: MatmulProblem, kind: str, seed: int) -> Tensors:
    return _Filler(problem, kind, seed).inputs()


class _Filler(ProductFiller):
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
