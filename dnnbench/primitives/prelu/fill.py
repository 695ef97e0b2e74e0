"""Inputs for a PReLU. docs/checking.md says what each fill is for."""

from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import FLOATS
from dnnbench.primitives.data import Source
from dnnbench.primitives.prelu.problem import PreluProblem


def fill(problem: PreluProblem, kind: str, seed: int) -> Tensors:
    specs = problem.tensors.values()
    sources = {spec.name: Source(spec, seed) for spec in specs if spec.role == "input"}
    if kind == "exact":
        return {name: source.small_integers(4) for name, source in sources.items()}
    inputs = {name: source.real() for name, source in sources.items()}
    data, slopes = sources["src"], sources["wei"]
    if slopes.spec.dtype not in FLOATS:
        # Slopes over their whole range would saturate nearly every result.
        inputs["wei"] = slopes.small_integers(3)
    # The larger of x and its product is right for every slope up to 1.
    inputs["wei"].reshape(-1)[:1] = 1.75 if slopes.spec.dtype in FLOATS else 2
    if kind == "hard" and data.spec.dtype in FLOATS:
        data.with_subnormals(inputs["src"], (*[slice(None)] * (len(data.spec.dims) - 1), slice(1)))
        # Backward, each special value spoils its slope's sum, and most sums must stay finite.
        count = data.spec.elements // 3 if problem.is_forward else slopes.spec.elements // 2
        data.with_specials(inputs["src"], min(count, 300))
    return inputs
