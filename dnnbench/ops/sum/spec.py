"""The grammar and tensors of sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.values import format_f32, parse_f32
from dnnbench.ops.concat import inputs as many
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, MODEL_TAGS, Sampler

_TYPES = many.one_for_each(
    "sdt", "f32:f32", parse_dtype, "Each input's data type. They say how many there are.", str
)
_SCALES = many.one_for_each("scales", "1", parse_f32, "One factor, or each input's.", format_f32)


@dataclass(frozen=True)
class SumProblem(many.ManyInputsProblem, DimsProblem):
    summary = "Check and time sums of several tensors."
    details = """
    Up to 1,024 inputs are added in f32. There are no post-ops. Give --dtag any to convert the
    type.
    """
    example = "--sdt=f32:f32:f32 --scales=1,0.25:2:0.5 8x256x28x28"
    template_tokens = ("sdt", "ddt", "stag", "dtag")

    shape: Dims
    src_types: tuple[str, ...] = option(_TYPES)
    dst_type: str = option(many.DST_TYPE)
    src_tags: tuple[str, ...] = option(many.SRC_TAGS)
    dst_tag: str = option(many.DST_TAG)
    scales: tuple[float, ...] = option(replace(_SCALES, is_always_shown=True))
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")
    in_place: bool = option(common.IN_PLACE)

    def parameters(self) -> dict[str, Any]:
        return {f"scale{number}": scale for number, scale in enumerate(self.factors)}

    @property
    def inputs(self) -> Sequence[tuple[Dims, str]]:
        return [(self.shape, dtype) for dtype in self.src_types]

    @property
    def dst_dims(self) -> Dims:
        return self.shape

    @property
    def factors(self) -> Sequence[float]:
        return many.for_each("scales", self.scales, len(self.src_types))

    def validate(self) -> None:
        if not all(map(math.isfinite, self.factors)):
            raise InputError("the scales must be finite")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        count, dtype = sampler.pick(1, 2, 2, 2, 3, 4, 9), sampler.choice(ALL_TYPES)
        types = [dtype, *(sampler.pick(dtype, sampler.choice(ALL_TYPES)) for _ in range(count - 1))]
        scales = [
            sampler.pick("1", "1", "0.25", "-3", "0.3") for _ in range(sampler.pick(1, count))
        ]
        ends = SumProblem.random_ends(sampler, count, dtype)
        in_place = "dtag" not in ends and sampler.random() < 0.4
        return (
            f"--sdt={':'.join(types)} {ends} --scales={':'.join(scales)} --inplace={in_place} "
            f"{show_dims(sampler.small_dims())}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        count, tag = sampler.pick(2, 2, 3, 4), sampler.choice(MODEL_TAGS)
        scales = ":".join(sampler.pick("0.25", "0.5", "2") for _ in range(count))
        return (
            f"--sdt={':'.join(['f32'] * count)} --stag={tag} --scales={sampler.pick(1, scales)} "
            f"{show_dims(sampler.image_dims())}"
        )
