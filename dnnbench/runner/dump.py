"""--dump: the tensors of a run as .npy files."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from dnnbench.core.arrays import Array, Tensors, widened
from dnnbench.core.expected import Expected
from dnnbench.core.tensor import TensorSpec
from dnnbench.runner.dump_folder import dump_file
from dnnbench.spec.problem import Problem


def dump(
    folder: Path,
    problem: Problem,
    inputs: Tensors,
    read: Callable[[str], Array],
    expected: Mapping[str, Expected],
) -> None:
    def save(stem: str, spec: TensorSpec, values: Array) -> None:
        shaped = widened(values).reshape(spec.dump_dims or spec.dims)
        with dump_file(folder, f"{stem}.npy") as path:
            np.save(path, np.ascontiguousarray(shaped))

    for name, spec in problem.tensors.items():
        if spec.is_read:
            save(f"{name}.initial" if spec.is_written else name, spec, inputs[name])
        if spec.is_written:
            save(name, spec, read(name))
            save(f"{name}.expected", spec, expected[name].value)
