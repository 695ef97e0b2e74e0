"""The grammar and tensors of shuffle."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, parse_integer
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, MODEL_TAGS, SMALL_TAGS, Sampler

_GROUP = Option("group", "1", partial(parse_integer, lowest=1), "The size of a group.")


@dataclass(frozen=True)
class ShuffleProblem(DimsProblem):
    summary = "Check and time channel shuffles."
    details = """
    With g for --group and C for the axis's size, index a moves to (a % g) * (C / g) + a / g, and
    BWD_D moves it back. PyTorch's channel_shuffle takes C / g. There are no post-ops.
    """
    example = "--group=58 --tag=abx,axb 1x116x28x28"
    template_tokens = ("dir", "dt", "tag", "group", "axis")
    takes_post_ops = False
    backward_types = ALL_TYPES

    shape: Dims
    direction: str = option(common.FORWARD_OR_DATA)
    dtype: str = option(common.data_type("dt", "both tensors"))
    tag: str = option(common.tag("tag", "abx", "both tensors"))
    group: int = option(_GROUP)
    axis: int = option(common.axis("The dimension that is shuffled, from 0."))
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")

    def parameters(self) -> dict[str, Any]:
        return {"group": self.group}

    @property
    def matrix(self) -> tuple[int, int]:
        """The rows and columns that the axis has in the input. The result has them transposed."""
        count = self.shape[self.axis] // self.group
        return (count, self.group) if self.is_forward else (self.group, count)

    def own_tensors(self) -> Iterator[TensorSpec]:
        data = TensorSpec.data("", self.shape, self.dtype, self.tag)
        return self.flow(data, data)

    def validate(self) -> None:
        common.validate_axis(self.axis, self.shape)
        if (size := self.shape[self.axis]) % self.group:
            raise InputError(f"--group={self.group} does not divide the axis, which has {size}")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        dims = sampler.small_dims()
        axis = sampler.pick(min(1, len(dims) - 1), sampler.randrange(len(dims)))
        group = sampler.choice([n for n in range(1, dims[axis] + 1) if dims[axis] % n == 0])
        return (
            f"--dir={sampler.pick('FWD_D', 'BWD_D')} --dt={sampler.choice(ALL_TYPES)} "
            f"--tag={sampler.choice(SMALL_TAGS)} --group={group} --axis={axis} {show_dims(dims)}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        (images, channels, side), count = sampler.feature_map(), sampler.pick(2, 2, 3, 4, 8)
        group = ceil_div(channels, count)
        return (
            f"--dir={sampler.pick('FWD_D', 'FWD_D', 'BWD_D')} --tag={sampler.choice(MODEL_TAGS)} "
            f"--group={group} {show_dims((images, count * group, side, side))}"
        )
