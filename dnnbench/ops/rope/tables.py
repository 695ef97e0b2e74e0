"""The cosines and sines that kernels look up. They are constants, and made outside the time."""

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.ops.rope.spec import RopeProblem


def tables(problem: RopeProblem) -> tuple[Array, Array]:
    """Tokens by pairs, in f32."""
    speeds = problem.base ** -np.linspace(0, 1, problem.turned // 2, endpoint=False)
    angles = np.outer(problem.position + np.arange(problem.shape[2]), speeds)
    sines = np.sin(angles) * (1 if problem.is_forward else -1)
    return np.cos(angles).astype(np.float32), sines.astype(np.float32)
