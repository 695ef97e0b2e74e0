"""The grammar and tensors of resampling."""

from collections.abc import Iterator
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import present_axes, split_descriptor
from dnnbench.core.errors import InputError, at
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_integer
from dnnbench.primitives import options as common
from dnnbench.primitives.memory_bound.problem import (
    MemoryBoundProblem,
    Pair,
    driver_of,
)
from dnnbench.primitives.resampling.random import line, model_sized
from dnnbench.primitives.shrinking import smaller_dims

_KEYS = ("mb", "ic", *(side + axis for side in "io" for axis in "dhw"))
_ALGORITHMS, _DEFAULT_MINIBATCH = ("nearest", "linear"), 2


def _parse(text: str) -> tuple[Pair, str]:
    fields, name = split_descriptor(text, _KEYS)
    sizes = {"mb": _DEFAULT_MINIBATCH}
    for key, value in fields.items():
        with at(key):
            sizes[key] = parse_integer(value, lowest=int(key == "ic"))
    axes = present_axes("".join(a for a in "dhw" if sizes.get(f"i{a}") or sizes.get(f"o{a}")))
    for key in ("ic", *(side + axis for axis in axes or "h" for side in "io")):
        if not sizes.get(key):
            raise InputError(f"{key} is missing, as in ic256ih20oh40")
    source, result = ((sizes["mb"], sizes["ic"], *(sizes[side + a] for a in axes)) for side in "io")
    return (source, result), name


class ResamplingProblem(MemoryBoundProblem[Pair]):
    driver: ClassVar[str] = "resampling"
    first_uncut_dim: ClassVar[int | None] = 2
    options: ClassVar[tuple[Option, ...]] = (
        common.FORWARD_OR_DATA,
        common.data_type("sdt", "src"),
        common.data_type("ddt", "dst"),
        common.tag("tag", "abx", "all tensors"),
        common.algorithm("nearest", _ALGORITHMS, "resampling_"),
        common.MINIBATCH,
        *ATTRIBUTE_OPTIONS,
    )

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Of src and dst, along each axis."""
        return list(zip(*self.shape, strict=True))[2:]

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        (mb, channels, *_), sizes = self.shape[0], self.sizes
        shown = sizes[:1] if len(set(sizes)) == 1 and not canonical else sizes
        axes = list(zip("dhw"[-len(sizes) :], shown, strict=False))
        text = f"mb{mb}" * (mb != _DEFAULT_MINIBATCH or canonical) + f"ic{channels}"
        text += "".join(
            f"{side}{axis}{pair[i]}" for i, side in enumerate("io") for axis, pair in axes
        )
        return text + (name and f"n{name}")

    @staticmethod
    def with_minibatch(shape: Pair, size: int) -> Pair:
        return (size, *shape[0][1:]), (size, *shape[1][1:])

    def smaller_shapes(self) -> Iterator[Pair]:
        source, result = self.shape
        for dim in range(2, len(source)) if len(source) > 3 else ():
            yield source[:dim] + source[dim + 1 :], result[:dim] + result[dim + 1 :]
        yield from ((dims, dims[:2] + result[2:]) for dims in smaller_dims(source))
        yield from ((source, result[:2] + sizes) for sizes in smaller_dims(result[2:]))

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec("src", self.shape[0], self["sdt"], tag=self["tag"])
        return self.flow(src, TensorSpec("dst", self.shape[1], self["ddt"], tag=ANY))


DRIVER = driver_of(
    ResamplingProblem,
    "Check and time resampling.",
    "--alg=nearest,linear --tag=abx,axb mb1ic256ih20oh40",
    _parse,
    (line, model_sized),
    _KEYS,
)
