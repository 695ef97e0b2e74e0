"""The grammar and tensors of binary."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_pair
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.postops import BINARY
from dnnbench.core.quantization import BINARY_SCALES, SCALES
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives import options as common
from dnnbench.primitives.binary.random import line, model_sized
from dnnbench.primitives.memory_bound.problem import (
    PairProblem,
    driver_of,
)

_ALGORITHMS = (*BINARY, "select")


class BinaryProblem(PairProblem):
    driver: ClassVar[str] = "binary"
    scaled: ClassVar[tuple[str, ...]] = ("src", "src1")
    options: ClassVar[tuple[Option, ...]] = (
        replace(common.TWO_TYPES, name="sdt", help="One data type, or SRC0:SRC1."),
        common.data_type("ddt", "dst"),
        Option(
            "stag",
            "abx:any",
            partial(common.parse_pair, parse_tag, ANY),
            "Layouts, as SRC0:SRC1.",
            ":".join,
        ),
        common.tag("dtag", ANY, "dst"),
        common.strides("SRC0:SRC1:DST"),
        common.algorithm("add", _ALGORITHMS, "binary_"),
        *(BINARY_SCALES if each is SCALES else each for each in ATTRIBUTE_OPTIONS),
        common.IN_PLACE,
    )

    @property
    def ends(self) -> tuple[str, str]:
        return "src0", "dst"

    def own_tensors(self) -> Iterator[TensorSpec]:
        first, second = (
            TensorSpec(
                f"src{i}",
                self.shape[i],
                self["sdt"][i],
                "input",
                self["stag"][i],
                self["strides"][i],
            )
            for i in (0, 1)
        )
        dims = tuple(max(a, b) if a and b else 0 for a, b in zip(*self.shape, strict=False))
        result = TensorSpec("dst", dims, self["ddt"], tag=self["dtag"], strides=self["strides"][2])
        yield second
        if self["alg"] == "select":
            yield replace(first, name="src2", dtype="s8")
        yield from self.flow(first, result)

    def validate(self) -> None:
        first, second = self.shape
        if len(first) != len(second) or any(
            1 not in pair and pair[0] != pair[1] for pair in zip(first, second, strict=True)
        ):
            raise InputError("in each dimension the sizes must be equal, or one of them 1")
        tags = (self["stag"][0].replace("abx", ANY), self["stag"][1], self["dtag"])
        common.refuse_tags_with_strides(tags, self["strides"])
        super().validate()


DRIVER = driver_of(
    BinaryProblem,
    "Check and time operations between two tensors.",
    "--alg=add,mul 1x240x28x28:1x240x1x1",
    partial(split_pair, expected="the dimensions of both tensors, as in 8x64x56x56:1x64x1x1"),
    (line, model_sized),
)
