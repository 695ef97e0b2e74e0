"""--load: a problem's inputs from .npy files, as --dump writes them."""

from pathlib import Path

import numpy as np

from dnnbench.core.arrays import Array, Tensors, numpy_type
from dnnbench.core.dtypes import INTEGER_RANGES, TYPES
from dnnbench.core.errors import InputError, at
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec.problem import Problem


def _converted(values: Array, dtype: str) -> Array:
    """Floats are rounded. An integer type must hold every value."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"it holds {values.dtype}, not real numbers; save bf16 as float32")
    if dtype == "bin" and not np.isin(values, (-1, 1)).all():
        raise InputError("bits must be +1 or -1")
    if dtype in INTEGER_RANGES:
        low, high = INTEGER_RANGES[dtype]
        wide = values.astype(float)
        if not ((low <= wide) & (wide <= high) & (wide == np.rint(wide))).all():
            raise InputError(f"{dtype} needs whole numbers from {low} to {high}")
    converted = values.astype(numpy_type(dtype))
    saturates = dtype == "f4_e2m1" and not (np.abs(values) <= TYPES[dtype].highest).all()
    if saturates or (np.isfinite(values) != np.isfinite(converted)).any():
        raise InputError(f"some values are too large for {dtype}")
    return np.ascontiguousarray(converted)


def _read(path: Path, spec: TensorSpec) -> Array:
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(error.strerror) from None
    except (ValueError, SyntaxError, MemoryError) as error:
        raise InputError(f"not an array as numpy.save writes it: {error}") from None
    dims = spec.dump_dims or spec.dims
    if values.shape not in (dims, spec.dims) and not values.size == spec.elements == 1:
        raise InputError(
            f"its shape is {values.shape}, and the problem needs {dims}, with channels second"
        )
    return _converted(values, spec.dtype).reshape(spec.dims)


def _check_promise(values: Array, promised: tuple[int, int] | None) -> None:
    if promised and ((values < promised[0]) | (values > promised[1])).any():
        raise InputError(
            f"its values run from {values.min()} to {values.max()}, but --reduce-range promises "
            f"{promised[0]} to {promised[1]}; leave that option out"
        )


def load(folder: Path, problem: Problem) -> Tensors:
    attributes, inputs = problem.attributes, {}
    stated = {
        name.removeprefix("attr_post_op_"): np.array([each.value])
        for name, each in attributes.quantizers()
        if each.is_single
    }
    for name, spec in problem.tensors.items():
        path = folder / (f"{name}.initial.npy" if spec.role == "state" else f"{name}.npy")
        if name in stated:
            inputs[name] = stated[name].astype(numpy_type(spec.dtype)).reshape(spec.dims)
        elif spec.is_read and not path.exists():
            hint = "; --dir=FWD_I has no bias" * (name == "bias")
            raise InputError(f"--load: {path} is missing, which {problem} needs{hint}")
        elif spec.is_read:
            with at(f"--load: {path}"):
                inputs[name] = _read(path, spec)
                _check_promise(inputs[name], problem.promised_range(name))
    return inputs
