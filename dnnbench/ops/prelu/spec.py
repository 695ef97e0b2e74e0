"""The grammar and tensors of prelu."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import Pair, PairProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import FIXED_TAGS, TAGS, Sampler

_HIGHEST_RANK = 5


@dataclass(frozen=True)
class PreluProblem(PairProblem):
    """Each pair is for the data and for the slopes, which are called `wei`."""

    summary = "Check and time PReLUs."
    details = """
    A descriptor has the data and the slopes, of rank 1 to 5. Short slopes get 1s on the right.
    The types are f32, bf16 and f16, and going forward also s32, s8 and u8.
    """
    example = "--stag=abx:any,axb:any 8x64x56x56:1x64x1x1"
    template_tokens = ("dir", "sdt", "stag")

    shape: Pair
    direction: str = option(common.direction("FWD_D", "FWD_D, FWD_I or BWD_DW."))
    types: tuple[str, str] = option(common.two_types("sdt", "SRC:WEI"))
    tags: tuple[str, str] = option(common.two_tags("stag", "SRC:WEI"))
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")

    def smaller_shapes(self) -> Iterator[Pair]:
        yield from super().smaller_shapes()
        data, slopes = self.shape
        yield from ((data, (*slopes[:dim], 1, *slopes[dim + 1 :])) for dim in range(len(data)))

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec.data("src", self.shape[0], self.types[0], self.tags[0])
        slopes = TensorSpec("wei", self.shape[1], self.types[1], tag=self.tags[1])
        yield from (src, slopes, *self.flow(src, src))
        if not self.is_forward:
            yield replace(slopes, name="diff_wei", role="gradient")

    @property
    def ops(self) -> int:
        """Per element: a comparison and a product, and backward a multiply-add more."""
        return math.prod(self.shape[0]) * (2 if self.is_forward else 4)

    def validate(self) -> None:
        data, slopes = self.shape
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

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction = sampler.pick("FWD_D", "BWD_DW")
        types = ["f32", "f32", "bf16", "f16", "bf16:f32", "f32:f16"]
        types += ["s8", "u8:f32", "s32:s8"] * (direction == "FWD_D")
        dims = sampler.small_dims()
        return (
            f"--dir={direction} --sdt={sampler.choice(types)} "
            f"--stag={sampler.choice(FIXED_TAGS)}:{sampler.choice(TAGS)} "
            f"{show_dims(dims, sampler.thinned(dims))}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        direction, tag = sampler.pick("FWD_D", "BWD_DW"), sampler.pick("abx", "axb", "aBx16b")
        images, channels, side = sampler.feature_map()
        shape = f"{images}x{channels}x{side}x{side}:1x{sampler.pick(channels, channels, 1)}x1x1"
        return f"--dir={direction} --stag={tag}:any {shape}"
