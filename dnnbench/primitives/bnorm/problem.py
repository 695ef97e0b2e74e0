"""A batch normalization: its options, descriptor and tensors."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, Attributes
from dnnbench.core.dtypes import FLOATS, parse_dtype
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.core.values import format_f32, parse_boolean, parse_word
from dnnbench.primitives import options as common
from dnnbench.primitives.base import Problem
from dnnbench.primitives.bnorm.shape import NormShape
from dnnbench.primitives.options import refuse_tags_with_strides

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors

FLAGS = "GCHRA"


def _parse_check_algorithm(text: str) -> str:
    return parse_word("check algorithm", text, ("alg_0", "alg_1", "alg_2", "alg_auto"))


# Switches for benchdnn's own checker. They change nothing here, but repro lines repeat them.
DEBUGGING = ("check-alg", "debug-check-ws")
OPTIONS = (
    common.OF_A_NORMALIZATION,
    Option("dt", "f32", parse_dtype, "f32, bf16, f16, or s8 for inference."),
    common.tag("tag", "abx", "the data"),
    common.strides("SRC:DST"),
    common.flags(FLAGS, "G given statistics, C scale, H shift, R relu, A add and relu."),
    Option("check-alg", "alg_auto", _parse_check_algorithm, "", hidden=True),
    common.MINIBATCH,
    *ATTRIBUTE_OPTIONS,
    common.IN_PLACE,
    Option("debug-check-ws", "false", parse_boolean, "", common.show_boolean, hidden=True),
)


@dataclass(frozen=True)
class BnormProblem(Problem):
    """Backward with R or A, the mask comes from the backend's own forward pass, run beforehand on
    the same tensors. That is why `shift` and `src_add` are inputs then too."""

    driver: ClassVar[str] = "bnorm"
    options: ClassVar[tuple[Option, ...]] = OPTIONS

    shape: NormShape
    direction: str = "FWD_D"
    dtype: str = "f32"
    tag: str = "abx"
    strides: tuple[Dims, Dims] = ((), ())
    flags: str = ""
    attributes: Attributes = field(default_factory=Attributes)
    in_place: bool = False
    debugging: tuple[tuple[str, Any], ...] = ()

    def values(self) -> dict[str, Any]:
        return {
            "dir": self.direction,
            "dt": self.dtype,
            "tag": self.tag,
            "strides": self.strides,
            "flags": self.flags,
            "inplace": self.in_place,
            **dict(self.debugging),
            **self.attributes.values(),
        }

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return self.shape.descriptor(canonical) + (name and f"n{name}")

    def template_fields(self) -> dict[str, str]:
        mb, channels, *spatial = self.shape.dims
        numbers = mb, channels, *(1, 1, 1, *spatial)[-3:], format_f32(self.shape.epsilon)
        return super().template_fields() | {"DESC": ",".join(map(str, numbers))}

    @property
    def meaning(self) -> "BnormProblem":
        return replace(self, tag="abx", strides=((), ()), in_place=False, debugging=())

    @property
    def is_training(self) -> bool:
        return self.direction != "FWD_I"

    @property
    def fuses_relu(self) -> bool:
        return "R" in self.flags or "A" in self.flags

    @property
    def has_mask(self) -> bool:
        return self.fuses_relu and self.is_training

    @property
    def relu_slope(self) -> float | None:
        """None without a ReLU."""
        if self.fuses_relu:
            return 0.0
        return self.attributes.post_ops[0].alpha if self.attributes.post_ops else None

    @property
    def ends(self) -> tuple[str, str]:
        """The tensor that flows in, and the one that flows out."""
        return ("src", "dst") if self.is_forward else ("diff_dst", "diff_src")

    @property
    def activations(self) -> tuple[str, ...]:
        """Going backward, the mask was made from the others beforehand."""
        return ("diff_dst",) if self.has_mask and not self.is_forward else super().activations

    @property
    def line_dims(self) -> tuple[int, ...]:
        """Mixed channels have no whole mean. Their few distinct squares would then round alike
        again and again, and a correct sum would err by more than a random walk."""
        return (*self.shape.dims[:2], -1)

    def settle(self, inputs: "Tensors") -> None:
        from dnnbench.primitives.bnorm.fill import settle_the_mask

        settle_the_mask(self, inputs)

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        return {spec.name: spec for spec in self._tensors()}

    def _tensors(self) -> Iterator[TensorSpec]:
        dims, flags, is_forward = self.shape.dims, self.flags, self.is_forward

        def data(name: str, role: Role = "input", shares: str | None = None) -> TensorSpec:
            strides = self.strides[name.endswith("dst")]
            return TensorSpec(name, dims, self.dtype, role, self.tag, strides, shares=shares)

        def per_channel(role: Role, *names: str) -> Iterator[TensorSpec]:
            return (TensorSpec(name, dims[1:2], "f32", role) for name in names)

        yield from map(data, dict.fromkeys(("src", self.ends[0])))
        yield data(self.ends[1], "output", self.ends[0] if self.in_place else None)
        if "G" in flags or not is_forward:
            yield from per_channel("input", "mean", "variance")
        elif self.is_training:
            yield from per_channel("output", "mean", "variance")
        for flag, name in (("C", "scale"), ("H", "shift")):
            if flag in flags and (is_forward or flag == "C" or self.has_mask):
                yield from per_channel("input", name)
            if flag in flags and not is_forward and self.direction != "BWD_D":
                yield from per_channel("output", f"diff_{name}")
        if "A" in flags:
            yield data("src_add")
            if not is_forward:
                yield data("diff_src_add", "output")

    @property
    def needs_sums(self) -> bool:
        return "G" not in self.flags or any(n in self.tensors for n in ("diff_scale", "diff_shift"))

    @property
    def ops(self) -> int:
        """Per element: 4 for the sums, and 3 to normalize, or backward 5 (1 with flag G)."""
        applying = 3 + ("A" in self.flags) if self.is_forward else 1 if "G" in self.flags else 5
        return math.prod(self.shape.dims) * (4 * self.needs_sums + applying)

    @property
    def bytes(self) -> int:
        unread = () if self.is_forward else ("shift", "src_add", *["src"] * (not self.needs_sums))
        mask = math.prod(self.shape.dims) // 8 * self.has_mask
        return mask + sum(spec.bytes for name, spec in self.tensors.items() if name not in unread)

    def validate(self) -> None:
        attributes = self.attributes
        if self.tag == ANY:
            raise InputError("bnorm needs a layout; give --tag=abx, axb or a blocked one")
        if self.in_place and self.strides[0] != self.strides[1]:
            raise InputError("in place, both tensors need the same strides")
        refuse_tags_with_strides((self.tag, self.tag), self.strides, default="abx")
        self.validate_tensors()
        if self.dtype not in FLOATS and not (
            self.dtype == "s8" and self.is_forward and "G" in self.flags
        ):
            raise Unsupported("bnorm runs on f32, bf16 and f16, and on s8 forward with flag G")
        if attributes.scales or attributes.zero_points:
            raise Unsupported("bnorm takes no scales or zero points")
        if attributes.post_ops and (
            not self.is_forward or [op.kind for op in attributes.post_ops] != ["relu"]
        ):
            raise Unsupported("bnorm's only post-op is one relu, going forward")
        if self.relu_slope and self.is_training:
            raise Unsupported("a relu post-op with a slope is for FWD_I only")
