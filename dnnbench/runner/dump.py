"""--dump: the tensors of a run as .npy files."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from dnnbench.core.arrays import Array, Tensors, widened
from dnnbench.core.errors import SetupError
from dnnbench.core.expected import Expected
from dnnbench.spec.problem import Problem


def dump(
    folder: Path,
    problem: Problem,
    inputs: Tensors,
    read: Callable[[str], Array],
    expected: Mapping[str, Expected],
) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, spec in problem.tensors.items():
            files: dict[str, Array] = {}
            if spec.is_read:
                files[name if not spec.is_written else f"{name}.initial"] = inputs[name]
            if spec.is_written:
                files |= {name: read(name), f"{name}.expected": expected[name].value}
            for stem, values in files.items():
                shaped = widened(values).reshape(spec.dump_dims or spec.dims)
                np.save(folder / f"{stem}.npy", np.ascontiguousarray(shaped))
    except OSError as error:
        raise SetupError(f"cannot dump to {folder}: {error.strerror or error}") from None
