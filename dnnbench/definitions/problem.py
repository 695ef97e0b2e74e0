"""The problem of `dnnbench op`: a definition at some sizes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.result import Status
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.core.values import parse_word
from dnnbench.spec.problem import Problem, numbered_dims, option

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.expected import Expected

Sizes = tuple[tuple[str, int], ...]
NARROW_FLOATS = ("bf16", "f16")
# Ten copies in f32.
_BYTES_PER_ELEMENT = 40
_INTEGER_TYPES = {"bool": "u8", "uint8": "u8", "int8": "s8", "int16": "s16"}


def _parse_types(text: str) -> tuple[str, str]:
    first, *others = (parse_word("data type", each, FLOATS) for each in text.split(":"))
    if len(others) > 1:
        raise InputError("give one type, or those of the inputs and the outputs, as in bf16:f32")
    return first, (first, *others)[-1]


TYPES = Option(
    "dt", "f32", _parse_types, "Of the floats: f32, bf16 or f16; or INPUTS:OUTPUTS.",
    lambda types: ":".join(dict.fromkeys(types)),
)  # fmt: skip
FPMATH = Option(
    "attr-fpmath", "auto",
    lambda text: parse_word("fpmath mode", text, ("auto", "strict", *NARROW_FLOATS, "tf32", "any")),
    "bf16, f16 or tf32 lets a kernel round to that on the way. auto allows PyTorch code its --dt.",
)  # fmt: skip


@dataclass(frozen=True)
class Operand:
    """`kind` is "float", or numpy's name of the integer type that the definition has. One that
    `is_drawn` was given as a shape. `structure` is what a kernel may rely on, such as "upper"."""

    name: str
    shape: Dims
    kind: str = "float"
    role: Role = "output"
    is_drawn: bool = False
    structure: str = ""

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    def spec(self, float_type: str) -> TensorSpec:
        dtype = float_type if self.is_float else _INTEGER_TYPES.get(self.kind, "s32")
        return TensorSpec(self.name, self.shape or (1,), dtype, self.role)


@dataclass(frozen=True)
class Signature:
    """What a run of the definition has shown. `file` is as it was typed, and escaped. `numbers` are
    its inputs that are no tensors. `terms` is about the length of its longest sum. It writes into
    the inputs in `mutated`. With a `failure`, no more than the sizes are known."""

    file: str
    path: Path
    digest: str
    sizes: Sizes
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()
    numbers: tuple[tuple[str, float], ...] = ()
    mutated: tuple[str, ...] = ()
    terms: int = 1
    flops: int = 0
    is_torch: bool = False
    failure: tuple[Status, str] | None = None

    @property
    def bytes_needed(self) -> int:
        return _BYTES_PER_ELEMENT * sum(math.prod(e.shape) for e in (*self.inputs, *self.outputs))


@dataclass(frozen=True)
class OpProblem(Problem):
    has_descriptor: ClassVar[bool] = False

    shape: Signature
    types: tuple[str, str] = option(TYPES)
    fpmath: str = option(FPMATH)

    @property
    def digest(self) -> str:
        return self.shape.digest

    @property
    def roundoff_mode(self) -> str:
        return self.fpmath.replace("auto", "strict")

    def words(self, canonical: bool = False) -> list[str]:
        sizes = ",".join(f"{name}={size}" for name, size in self.shape.sizes)
        return [*super().words(canonical), *[f"--size={sizes}"] * bool(sizes)]

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return self.show_shape(canonical)

    def show_shape(self, canonical: bool) -> str:
        return self.shape.file

    def named_dims(self) -> dict[str, int]:
        return dict(self.shape.sizes)

    def parameters(self) -> dict[str, Any]:
        return dict((*self.shape.sizes, *self.shape.numbers))

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        """By the size that has each extent, where only one does."""
        dims = self.tensors[tensor].dims
        named = ([name for name, size in self.shape.sizes if size == extent] for extent in dims)
        return tuple(
            f"{names[0]} index" if len(names) == dims.count(extent) == 1 else numbered
            for names, extent, numbered in zip(named, dims, numbered_dims(len(dims)), strict=True)
        )

    def declare_tensors(self) -> Iterable[TensorSpec]:
        for operands, dtype in zip(
            (self.shape.inputs, self.shape.outputs), self.types, strict=True
        ):
            yield from (each.spec(dtype) for each in operands)

    @property
    def indices(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.shape.inputs if not each.is_float)

    @property
    def ops(self) -> int:
        return self.shape.flops

    @property
    def unit(self) -> str:
        return "GFLOPS" if self.ops else "GB/s"

    def validate(self) -> None:
        self.validate_tensors()

    def avoid_ties(self, inputs: "Tensors") -> None:
        from dnnbench.definitions.fills import restore_structure

        restore_structure(self.shape, inputs)

    def fill(self, fill: str, seed: int) -> "Tensors":
        from dnnbench.definitions.fills import filled

        return filled(self, fill, seed)

    def reference(self, inputs: "Tensors") -> "dict[str, Expected]":
        from dnnbench.definitions.bound import expected

        return expected(self, inputs)

    def weakness(self, inputs: "Tensors", expected: "Mapping[str, Expected]") -> str | None:
        from dnnbench.definitions.weakness import weakness

        return weakness(self, inputs, expected)

    def mend_for(self, error: float, expected: "Expected") -> str | None:
        narrow = next((each for each in self.types if each in NARROW_FLOATS), None)
        if narrow and self.roundoff_mode == "strict" and 0 < 32 * error < abs(expected.value).max():
            return f"If it is meant to round to {narrow} on the way, give --attr-fpmath {narrow}"
        return None
