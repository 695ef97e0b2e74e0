"""The grammar and tensors of reorder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_dims
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.primitives import options as common
from dnnbench.primitives.memory_bound.problem import (
    DimsProblem,
    driver_of,
)
from dnnbench.primitives.reorder.random import line, model_sized

_NOT_CROSSING = "none"


def _parse_compensation(text: str) -> str:
    if text and not re.fullmatch(r"(s8s8|zp)_comp:[0-9]+(\+(s8s8|zp)_comp:[0-9]+)?", text.lower()):
        raise InputError("expected s8s8_comp:MASK, zp_comp:MASK, or both joined by +")
    return text.lower()


_ENDS = (
    common.data_type("sdt", "src"),
    common.data_type("ddt", "dst"),
    common.tag("stag", "abx", "src"),
    common.tag("dtag", "abx", "dst"),
)
_parse_crossing = partial(parse_word, "value", words=(_NOT_CROSSING, "cpu2gpu", "gpu2cpu"))


class ReorderProblem(DimsProblem):
    driver: ClassVar[str] = "reorder"
    narrow_tensors: ClassVar[tuple[str, ...]] = ("src", "dst")
    gives_4_bit_integers: ClassVar[bool] = True
    options: ClassVar[tuple[Option, ...]] = (
        *(replace(each, is_always_shown=True) for each in _ENDS),
        common.strides("SRC:DST"),
        Option("oflag", "", _parse_compensation, "", hidden=True),
        Option("cross-engine", _NOT_CROSSING, _parse_crossing, "", hidden=True),
        *ATTRIBUTE_OPTIONS,
        Option(
            "runtime-dim-mask",
            "0",
            parse_integer,
            "The dimensions that oneDNN learns in each call.",
        ),
    )

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"flags": self["oflag"]}

    def own_tensors(self) -> Iterator[TensorSpec]:
        source, result = self["strides"]
        yield TensorSpec("src", self.shape, self["sdt"], "input", self["stag"], source)
        yield TensorSpec("dst", self.shape, self["ddt"], "output", self["dtag"], result)

    def validate_quantizers(self) -> None:
        for name, each in self.attributes.quantizers():
            if each.argument not in self.ends:
                raise Unsupported("a reorder's scales and zero points are those of src and dst")
            if (
                name.endswith("zero_point")
                and self.tensors[each.argument].dtype not in INTEGER_RANGES
            ):
                raise Unsupported(
                    f"Invalid case: {each.argument} has a zero point, but holds floats"
                )
            each.validate_groups(self.shape)

    def validate(self) -> None:
        src, dst = self.tensors["src"], self.tensors["dst"]
        if dst.is_any:
            raise InputError("dst needs a layout: abx, axb or a blocked one, not any")
        common.refuse_tags_with_strides((src.tag, dst.tag), self["strides"], default="abx")
        super().validate()
        if [op.name for op in self.attributes.post_ops] not in ([], ["sum"]):
            raise Unsupported("a reorder's only post-op is one sum")
        if self.attributes.post_ops and "dst_zero_point" in self.tensors:
            raise Unsupported("Invalid case: a sum with a zero point of dst")
        if self["oflag"]:
            raise Unsupported("--oflag appends sums in a form that is oneDNN's own")
        if self["cross-engine"] != _NOT_CROSSING:
            raise Unsupported("reorders run on the CPU alone")


DRIVER = driver_of(
    ReorderProblem,
    "Check and time changes of layout and type.",
    "--stag=abx --dtag=axb --ddt=f32,u8 1x256x56x56",
    partial(split_dims, expected="the dimensions, as in 1x256x56x56"),
    (line, model_sized),
)
