"""Carries tensors between numpy and whichever library a definition is written in."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, numpy_type

ONE_OUTPUT = "dst"


def is_torch_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_numpy(value: Any) -> Array:
    if not is_torch_tensor(value):
        return np.asarray(value)
    torch = sys.modules["torch"]
    if value.dtype == torch.bfloat16:
        return np.asarray(value.detach().view(torch.int16).numpy().view(numpy_type("bf16")))
    return np.asarray(value.numpy(force=True))


def as_torch(values: Array) -> Any:
    """It shares their memory."""
    import torch

    if values.dtype.name == "bfloat16":
        return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(values)


def is_float(values: Array) -> bool:
    return "float" in values.dtype.name


def by_name(result: Any) -> dict[str, Any]:
    """One result is dst, and those in a tuple are dst0, dst1 and so on."""
    if hasattr(result, "_asdict"):
        return dict(result._asdict())
    if isinstance(result, Mapping):
        return {str(name): each for name, each in result.items()}
    if isinstance(result, tuple | list):
        return {f"{ONE_OUTPUT}{number}": each for number, each in enumerate(result)}
    return {ONE_OUTPUT: result}
