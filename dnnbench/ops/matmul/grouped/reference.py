"""Each group has the inputs and the bounds of a plain product."""

from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Tensors, numpy_type
from dnnbench.core.expected import Expected, joined
from dnnbench.core.pieces import Piece
from dnnbench.ops.matmul.grouped.spec import GroupedProblem, Part


def fill(problem: GroupedProblem, kind: str, seed: int) -> Tensors:
    """An expert without rows has weights of its own too, so that it shows if they are used."""
    specs, start = [spec for spec in problem.tensors.values() if spec.is_read], 0
    inputs = {spec.name: np.zeros(spec.dims, numpy_type(spec.dtype)) for spec in specs}
    for group, size in enumerate(problem.grouped.sizes * (not problem.is_empty)):
        part = Part(group, slice(start, start := start + size), problem.of_rows(max(1, size)))
        own = part.problem.fill(kind, seed * len(problem.grouped.sizes) + group)
        for name, values in inputs.items():
            target = values[problem.piece(name, part)]
            target[...] = own[name][..., : target.shape[-1]] if target.size else 0
    return inputs


def reference(problem: GroupedProblem, inputs: Tensors) -> dict[str, Expected]:
    def parts() -> Iterator[tuple[Piece, Expected]]:
        for part in problem.parts():
            own, first = part.problem.reference(problem.inputs_of(part, inputs)), part.rows.start
            for (rows, columns), expected in own["dst"].parts():
                yield (slice(first + rows.start, first + rows.stop), columns), expected

    return {"dst": joined(parts, problem.dst_dims)}
