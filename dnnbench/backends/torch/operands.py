"""A problem's tensors as PyTorch's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from dnnbench.backends.memory import Memory
from dnnbench.core.arrays import Array, Tensors, rounded, widened
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.spec.problem import Problem

Tensor = Any
TYPES = {
    "f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "s32": torch.int32,
    "s8": torch.int8, "u8": torch.uint8,
}  # fmt: skip


class Operator(NamedTuple):
    """`call` returns the result, or all outputs by name. `renews` says that it was made from the
    values of the activations, and must be made again when they change."""

    name: str
    call: Callable[[], Any]
    renews: bool = False


def as_array(tensor: Tensor) -> Array:
    values: Array = (tensor.float() if tensor.is_floating_point() else tensor).detach().numpy()
    return values


class Operands:
    """Activations lie in guarded memory. Those whose layout is open get `open_tag`."""

    def __init__(self, problem: Problem, inputs: Tensors, open_tag: str) -> None:
        self.problem, self.inputs, self.memory = problem, inputs, Memory(inputs)
        self.rounded_inputs: Tensors = {}
        for name, spec in problem.tensors.items():
            if name in problem.activations or spec.is_written:
                layout = spec.layout(open_tag if spec.is_data else "abx")
                if layout.blocks and not name.endswith("wei"):
                    raise Unsupported(f"{name}: PyTorch's tensors have no blocked layouts")
                if spec.dtype not in TYPES:
                    raise Unsupported(f"data type {spec.dtype} is not mapped to PyTorch")
                self.memory.tensor(spec, layout)

    def dtype(self, name: str) -> str:
        return self.problem.tensors[name].dtype

    def float_type(self, *names: str) -> str:
        """Of these tensors, which must have one."""
        first, *others = {self.dtype(name) for name in names if name in self.problem.tensors}
        if others or first not in FLOATS:
            raise Unsupported(f"PyTorch's operator takes one float type for {' and '.join(names)}")
        return first

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.problem.activations:
            return self.constant(name, self.dtype(name))
        stored = self.memory.tensors[name]
        if stored.layout.blocks:
            raise Unsupported(f"{name}: PyTorch's tensors have no blocked layouts")
        flat = torch.frombuffer(stored.buffer.bytes, dtype=TYPES[stored.spec.dtype])
        return flat.as_strided(stored.layout.dims, stored.layout.strides)

    def constant(self, name: str, dtype: str) -> Tensor:
        """None if the problem lacks it. If this type changes it, the reference is told."""
        if name not in self.inputs:
            return None
        if dtype not in TYPES:
            raise Unsupported(f"data type {dtype} is not mapped to PyTorch")
        values = self.inputs[name]
        if dtype not in (self.dtype(name), "f32"):
            values = self.rounded_inputs[name] = rounded(values, dtype)
        return torch.tensor(widened(values)).to(TYPES[dtype])

    def single(self, name: str, otherwise: float) -> float:
        """A scale or a zero point."""
        if name in self.inputs and self.inputs[name].size > 1:
            raise Unsupported(f"PyTorch's operator takes one value for {name}")
        return float(self.inputs[name].item()) if name in self.inputs else otherwise

    def refuse(self, *names: str) -> None:
        if given := [name for name in names if name in self.inputs]:
            raise Unsupported(f"PyTorch's operator takes no {given[0]}")

    def zeros(self, like: str) -> Tensor:
        """For a forward pass that is run only for its gradient, which does not depend on it."""
        spec = self.problem.tensors[like]
        layout = self.memory.tensors[like].layout
        return torch.empty_strided(spec.dims, layout.strides, dtype=TYPES[spec.dtype]).zero_()
