"""The problem of the `model` driver: a file with its inputs."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

from dnnbench.core.dtypes import FPMATH_MODES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_word
from dnnbench.spec.problem import Problem, option

Recipe = Literal["file", "values", "derived", "positions", "indices", "normal", "constant"]
# One token and a prompt, as llama-bench has them.
USUAL_TOKENS = (1, 512)
_LFS_POINTER = b"version https://git-lfs"
_SHARD = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
_MADE_UP = ("indices", "normal", "constant")


def _parse_fpmath(text: str) -> str:
    return parse_word("fpmath mode", text.partition(":")[0], FPMATH_MODES)


FPMATH = Option(
    "attr-fpmath", "any", _parse_fpmath,
    "strict forbids a runtime its default of bf16 or of 8-bit activations.",
)  # fmt: skip


def escaped(text: str) -> str:
    """As one word that needs no quoting in a shell."""
    return quote(text, safe="/:@+", errors="surrogateescape").replace("~", "%7E")


def unescaped_path(typed: str) -> str:
    """A repro line has it escaped."""
    return typed if os.path.lexists(typed) else unquote(typed, errors="surrogateescape")


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(
                f"{path} is no model, but a Git LFS pointer; fetch it with 'git lfs pull'"
            )


def shard_paths(path: Path) -> list[Path]:
    """All that the name of a GGUF file says there are. None if it is no shard."""
    if not (parts := _SHARD.fullmatch(path.name)):
        return []
    numbers = range(1, int(parts[3]) + 1)
    return [path.with_name(f"{parts[1]}-{n:05}-of-{parts[3]}{parts[4]}") for n in numbers]


@dataclass(frozen=True)
class Input:
    """`code` is ONNX's number of its type. `numbers` are what its `recipe` needs: the values, the
    first position, or the number of rows that indices choose from."""

    name: str
    code: int
    dims: Dims
    recipe: Recipe
    numbers: tuple[float, ...] = ()

    @property
    def is_made_up(self) -> bool:
        """Neither given, nor implied by the shapes."""
        return self.recipe in _MADE_UP

    @property
    def elements(self) -> int:
        return math.prod(self.dims)


@dataclass(frozen=True)
class ModelProblem(Problem):
    """`file` is as typed, and `given` are the options that gave the inputs. `dims` are the named
    dimensions. `data_folder` holds its external data, once all links are followed.

    `digest` is of its files and its inputs' file. `touched_bytes` are the weights and inputs
    that one call reads. `draws_noise` says that it has a
    node for random numbers, and `has_thresholds` one that can make much of a rounding error.
    `refusal` is why no runtime can be given the file. `resized` is an input whose size --shape has
    overruled: a copy of the file may then run, but the file itself cannot.
    """

    file: str
    path: Path
    data_folder: Path
    inputs: tuple[Input, ...]
    inputs_path: Path | None
    outputs: tuple[str, ...]
    given: tuple[str, ...]
    dims: tuple[tuple[str, int], ...]
    file_bytes: int
    touched_bytes: int
    digest: str
    format: str = "onnx"
    draws_noise: bool = False
    has_thresholds: bool = False
    has_functions: bool = False
    refusal: str | None = None
    resized: str | None = None
    fpmath: str = option(FPMATH)

    @classmethod
    def build(cls, shape: "ModelProblem", values: Mapping[str, Any]) -> "ModelProblem":
        """It has no descriptor, so another problem stands for its shape."""
        return shape.but(fpmath=values[FPMATH.name])

    def words(self, canonical: bool = False) -> list[str]:
        return [*self.given, *super().words(canonical)]

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return self.show_shape(canonical)

    def show_shape(self, canonical: bool) -> str:
        return "./" * self.file.startswith("-") + escaped(self.file)

    def named_dims(self) -> dict[str, int]:
        return dict(self.dims)

    def shown_inputs(self) -> dict[str, str]:
        """The shape of each, and where its values come from."""
        origins = {"file": "given", "values": "given", "derived": "derived", "positions": "derived"}
        return {
            each.name: f"{'x'.join(map(str, each.dims)) or 'scalar'} "
            + origins.get(each.recipe, "made up")
            for each in self.inputs
        }

    def declare_tensors(self) -> Iterable[TensorSpec]:
        """The runtime owns them all."""
        return ()

    @property
    def ops(self) -> int:
        """A runtime may fold or skip any part of the graph, so none are counted."""
        return 0

    @property
    def unit(self) -> str:
        return "ms"

    @property
    def bytes(self) -> int:
        return self.touched_bytes

    def validate(self) -> None:
        if self.refusal:
            raise Unsupported(self.refusal)
        if self.resized:
            raise Unsupported(
                f"the file fixes another size for its input {self.resized}; to run it whole at "
                "this one, export it with dynamic axes"
            )
