"""Inputs for a shuffle, and what it must give."""

import numpy as np

from dnnbench.core.arrays import Tensors, widened
from dnnbench.core.expected import Expected
from dnnbench.ops.shuffle.spec import ShuffleProblem
from dnnbench.reference.memory_bound import Filling


def reference(problem: ShuffleProblem, inputs: Tensors) -> dict[str, Expected]:
    (source, result), size, group = problem.ends, problem.shape[problem.axis], problem.group
    places = np.arange(size)
    moves_to = places % group * (size // group) + places // group
    taken = moves_to.argsort() if problem.is_forward else moves_to
    return {result: Expected.exactly(widened(inputs[source].take(taken, problem.axis)))}


def fill(problem: ShuffleProblem, filling: Filling) -> None:
    name = problem.ends[0]
    filling.add_subnormals(name)
    filling.add_specials(name, problem.tensors[name].elements // 10)
