"""Its inputs, and what it must give."""

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.binary.spec import BinaryProblem
from dnnbench.reference import postops
from dnnbench.reference.bounds import are_powers_of_two
from dnnbench.reference.memory_bound import Filling, expected_result, part

_EVERY_WHOLE_RANGE = 5


def reference(problem: BinaryProblem, inputs: Tensors) -> dict[str, Expected]:
    algorithm, dims = problem.algorithm, problem.tensors["dst"].dims
    scales = [float(inputs.get(name, np.ones(1)).item()) for name in ("src_scale", "src1_scale")]

    def compute(piece: Piece) -> Interval:
        exact = [part(inputs, f"src{i}", piece) for i in (0, 1)]
        x, y = (
            (v.astype(np.float32) * np.float32(s)).astype(float)
            for v, s in zip(exact, scales, strict=True)
        )
        x = np.broadcast_to(x, [len(range(n)[each]) for n, each in zip(dims, piece, strict=True)])
        condition = part(inputs, "src2", piece) if algorithm == "select" else y
        # A scale may be fused into the operation, and an s32 need not pass through f32.
        is_strict = are_powers_of_two(np.array(scales)) and "s32" not in problem.src_types
        result = postops.with_operands(algorithm, Interval.point(x, is_strict), y, condition)
        if algorithm in ("add", "sub", "mul", "div", "select"):
            return result
        # Libraries differ on what a comparison with NaN gives.
        return result.freed(np.isnan(x) | np.isnan(y))

    return expected_result(problem, inputs, compute)


def fill(problem: BinaryProblem, filling: Filling) -> None:
    values, sources = filling.values, filling.sources
    for name in ("src0", "src1"):
        # Over their whole range integers would mostly saturate, and never be equal. A few must.
        if not filling.is_hard and sources[name].spec.dtype not in FLOATS:
            whole_range = values[name].reshape(-1)[::_EVERY_WHOLE_RANGE]
            values[name] = sources[name].small_integers(8 if filling.is_exact else 16)
            if sources[name].spec.dtype in BYTES:
                values[name].reshape(-1)[::_EVERY_WHOLE_RANGE] = whole_range
        filling.add_subnormals(name)
        filling.add_specials(name, values[name].size // 16)
    if problem.algorithm == "div" and not filling.is_hard:
        values["src1"][values["src1"] == 0] = 2
    if "src2" in values:
        values["src2"] = sources["src2"].choices(0, 0, 1, -3)
