"""A PReLU: its options and tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, Attributes
from dnnbench.core.descriptor import show_pair
from dnnbench.core.dtypes import FLOATS, parse_dtype
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.primitives import options as common
from dnnbench.primitives.base import Problem

_HIGHEST_RANK = 5


OPTIONS = (
    common.direction("FWD_D", "FWD_D, FWD_I or BWD_DW."),
    Option(
        "sdt",
        "f32",
        partial(common.parse_pair, parse_dtype, None),
        "One type, or SRC:WEI.",
        ":".join,
    ),
    Option(
        "stag",
        "abx:any",
        partial(common.parse_pair, parse_tag, ANY),
        "Layouts, as SRC:WEI.",
        ":".join,
    ),
    *ATTRIBUTE_OPTIONS,
)


@dataclass(frozen=True)
class PreluProblem(Problem):
    """Each pair is for the data and for the slopes, which are called `wei`."""

    driver: ClassVar[str] = "prelu"
    options: ClassVar[tuple[Option, ...]] = OPTIONS

    dims: tuple[Dims, Dims]
    direction: str = "FWD_D"
    types: tuple[str, str] = ("f32", "f32")
    tags: tuple[str, str] = ("abx", ANY)
    attributes: Attributes = field(default_factory=Attributes)

    def values(self) -> dict[str, Any]:
        own = {"dir": self.direction, "sdt": self.types, "stag": self.tags}
        return own | self.attributes.values()

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        return show_pair(self.dims, name)

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"DESC": self.descriptor()}

    @property
    def meaning(self) -> "PreluProblem":
        return replace(self, tags=("abx", ANY))

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        inputs = ("src", "wei") if self.is_forward else ("src", "wei", "diff_dst")
        outputs = ("dst",) if self.is_forward else ("diff_src", "diff_wei")
        roles: dict[str, Role] = {n: "input" if n in inputs else "output" for n in inputs + outputs}
        return {
            name: TensorSpec(name, self.dims[slot], self.types[slot], role, self.tags[slot])
            for name, role in roles.items()
            for slot in [name.endswith("wei")]
        }

    @property
    def ops(self) -> int:
        """Per element: a comparison and a product, and backward a multiply-add more."""
        return math.prod(self.dims[0]) * (2 if self.is_forward else 4)

    def validate(self) -> None:
        data, slopes = self.dims
        if len(slopes) != len(data) or any(
            w not in (1, n) for n, w in zip(data, slopes, strict=True)
        ):
            raise InputError("each dimension of the slopes must be 1 or equal to the data's")
        if self.tags[0] == ANY:
            raise InputError(
                "the data need a layout; give --stag=abx:any, axb:any or a blocked one"
            )
        if len(data) > _HIGHEST_RANK:
            raise Unsupported(f"prelu is implemented up to rank {_HIGHEST_RANK}")
        self.validate_tensors()
        allowed = (*FLOATS, "s32", "s8", "u8") if self.is_forward else FLOATS
        if not set(self.types) <= set(allowed):
            raise Unsupported(f"{self.direction} is implemented for {', '.join(allowed)}")
        if self.attributes.scales or self.attributes.zero_points or self.attributes.post_ops:
            raise Unsupported("prelu takes no scales, zero points or post-ops")
