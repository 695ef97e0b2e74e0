"""The grammar and tensors of lnorm."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.descriptor import split_dims
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32
from dnnbench.primitives import options as common
from dnnbench.primitives.bnorm.shape import DEFAULT_EPSILON
from dnnbench.primitives.lnorm.random import line, model_sized
from dnnbench.primitives.memory_bound.normalization import NormProblem
from dnnbench.primitives.memory_bound.problem import (
    DimsProblem,
    driver_of,
)

UNDESCRIBED = "undef"


def _show_tags(tags: tuple[str, str]) -> str:
    return ":".join(tags).removesuffix(f":{ANY}")


def _parse_statistics_tag(text: str) -> str:
    return UNDESCRIBED if text.lower() == UNDESCRIBED else parse_tag(text)


def _parse_epsilon(text: str) -> float:
    if not 0 <= (epsilon := parse_f32(text)) < float("inf"):
        raise InputError("epsilon must be finite and not negative")
    return epsilon


class LnormProblem(NormProblem[Dims], DimsProblem):
    driver: ClassVar[str] = "lnorm"
    options: ClassVar[tuple[Option, ...]] = (
        common.OF_A_NORMALIZATION,
        common.TWO_TYPES,
        Option(
            "tag",
            "abx",
            partial(common.parse_pair, parse_tag, ANY),
            "One layout, or SRC:DST.",
            _show_tags,
        ),
        Option("stat_tag", ANY, _parse_statistics_tag, "Layout of the mean and the variance."),
        common.data_type("ss_dt", "the scale and the shift"),
        common.flags("GCHM", "G given statistics, C scale, H shift, M root mean square."),
        Option(
            "eps", format_f32(DEFAULT_EPSILON), _parse_epsilon, "What is added to the variance.",
            format_f32, canonical=None,
        ),
        *ATTRIBUTE_OPTIONS,
        common.IN_PLACE,
    )  # fmt: skip

    @property
    def epsilon(self) -> float:
        return float(self["eps"])

    @property
    def channel_dim(self) -> int:
        return len(self.shape) - 1

    @property
    def groups(self) -> int:
        return 1

    def operand_mask(self, mask: str) -> str:
        return str(1 << self.channel_dim) if mask == "per_oc" else mask

    def own_tensors(self) -> Iterator[TensorSpec]:
        tag = self["stat_tag"].replace(UNDESCRIBED, ANY)
        return self.normalizing(
            self.shape, TensorSpec("", self.shape[:-1], "f32", tag=tag), self["ss_dt"]
        )

    def validate(self) -> None:
        if not 2 <= len(self.shape) <= 5:
            raise InputError("lnorm takes 2 to 5 dimensions, and normalizes along the last")
        if self["ss_dt"] not in FLOATS:
            raise Unsupported("the scale and the shift are f32, bf16 or f16")
        super().validate()


DRIVER = driver_of(
    LnormProblem,
    "Check and time layer normalizations.",
    "--dir=FWD_I --flags=CH,CM 1x128x768",
    partial(split_dims, expected="the dimensions, as in 1x128x768"),
    (line, model_sized),
)
