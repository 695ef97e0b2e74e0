"""A sum of bytes has its zero points in the shift of a linear post-op. A runtime has a kernel for
it only where they are apart, so this finds three that give the shift."""

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.dtypes import BYTES, TYPES
from dnnbench.ops.binary.spec import BinaryProblem

_SCALES = ("src_scale", "src1_scale")
# A problem's numbers have six digits, so a scale may have to move by this part of it.
_LARGEST_CHANGE = 1e-4


def _is_shifted_sum(problem: BinaryProblem) -> bool:
    chain, types = problem.attributes.post_ops, {*problem.src_types, problem.dst_type}
    is_sum = problem.algorithm == "add" and len(types) == 1 and types <= set(BYTES)
    if not is_sum or [op.name for op in chain] != ["linear"]:
        return False
    has_scales = all(name in problem.tensors for name in _SCALES)
    return has_scales and 0 < chain[0].alpha < np.inf and 0 < abs(chain[0].beta) < np.inf


def add_sum_of_bytes(problem: BinaryProblem, graph: Builder) -> bool:
    """Returns whether the problem is one, and has been written."""
    if not _is_shifted_sum(problem):
        return False
    (op,), dtype = problem.attributes.post_ops, problem.dst_type
    lowest, highest = int(TYPES[dtype].lowest), int(TYPES[dtype].highest)
    values = np.array(sorted(range(lowest, highest + 1), key=abs))
    scales = [graph.single(name, 1) for name in _SCALES]
    first, second = (values * op.alpha * scale for scale in scales)
    wanted = op.beta + first[:, None] + second
    # With an even one, ties do not depend on when it is added.
    results = np.clip(2 * np.rint(wanted / 2), lowest, highest - 1)
    i, j = divmod(int(np.abs(results - wanted).argmin()), len(values))
    rest, terms = results[i, j] - wanted[i, j], (first[i], second[j])
    larger = int(abs(terms[1]) > abs(terms[0]))
    if abs(rest) > _LARGEST_CHANGE * abs(terms[larger]):
        return False
    if rest:
        scales[larger] *= 1 + rest / terms[larger]
        graph.rounded_inputs[_SCALES[larger]] = np.full(1, scales[larger], np.float32)
    x, y = (
        graph.dequantized_input(name, graph.constant(scale), graph.constant(zero_point, dtype))
        for name, scale, zero_point in zip(("src0", "src1"), scales, values[[i, j]], strict=True)
    )
    result = graph.constant(1 / op.alpha), graph.constant(results[i, j], dtype)
    graph.output(graph.add("QuantizeLinear", graph.add("Add", x, y), *result))
    return True
