"""The grammar and tensors of lrn."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import (
    parse_sizes,
    show_minibatch,
    show_spatial,
    spatial_sizes,
    split_descriptor,
)
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import COSTLY_OPS
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32, to_f32
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import MemoryBoundProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import FLOAT_TYPES, MODEL_TAGS, SMALL_TAGS, Sampler
from dnnbench.spec.shrinking import fewer_dims, smaller_dims, smaller_sizes

_ALGORITHMS = {"ACROSS": "lrn_across_channels", "WITHIN": "lrn_within_channel"}


@dataclass(frozen=True)
class LrnShape:
    """dst = src * (k + alpha * (the mean of the squares in a window of ls)) ** -beta."""

    dims: Dims
    ls: int = 5
    alpha: float = to_f32(0.00012207)  # 1/8192, to the six digits that a repro line has.
    beta: float = 0.75
    k: float = 1.0


@dataclass(frozen=True)
class LrnProblem(MemoryBoundProblem):
    summary = "Check and time local response normalizations."
    details = """
    It computes src * (k + alpha * S / n) ^ -beta, in floats and with no post-ops. S is the sum
    of the squares in a window of ls channels, or for WITHIN of ls along each spatial axis, and n
    is the window's size, also at the edges. An even ls covers ls - 1 values. A descriptor has
    mb, ic, id, ih, iw, ls [5], alpha [1/8192], beta [0.75] and k [1].
    """
    example = "--alg=ACROSS,WITHIN --tag=abx,axb mb8ic96ih55ls5alpha0.0001"
    decimal_keys = ("alpha", "beta", "k")
    keys = ("mb", "ic", "id", "ih", "iw", "ls", *decimal_keys)
    template_tokens = ("dir", "dt", "tag", "alg")
    takes_post_ops = False
    first_uncut_dim = 1

    shape: LrnShape
    direction: str = option(common.FORWARD_OR_DATA)
    dtype: str = option(common.data_type("dt", "all tensors"))
    tag: str = option(common.tag("tag", "abx", "all tensors"))
    algorithm: str = option(common.algorithm("ACROSS", _ALGORITHMS))
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[LrnShape, str]:
        fields, name = split_descriptor(text, cls.keys)
        decimals = {key: fields.pop(key) for key in cls.decimal_keys if key in fields}
        own = {key: parse_f32(number) for key, number in decimals.items()}
        if negative := [key for key, number in own.items() if number < 0]:
            raise InputError(f"{negative[0]} cannot be negative")
        sizes = parse_sizes({"ls": str(LrnShape.ls)} | fields, ("ic", "ls"), "mb8ic96ih55ls5")
        return LrnShape((sizes["mb"], sizes["ic"], *spatial_sizes(sizes)), sizes["ls"], **own), name

    def show_shape(self, canonical: bool) -> str:
        mb, channels, *spatial = self.shape.dims
        text = f"{show_minibatch(mb, canonical)}ic{channels}{show_spatial(spatial, canonical)}"
        for key, value in self.parameters().items():
            if canonical or value != getattr(LrnShape, key):
                text += f"{key}{value if key == 'ls' else format_f32(value)}"
        return text

    @staticmethod
    def with_minibatch(shape: LrnShape, size: int) -> LrnShape:
        return replace(shape, dims=(size, *shape.dims[1:]))

    def smaller_shapes(self) -> Iterator[LrnShape]:
        shape = self.shape
        for dims in chain(fewer_dims(shape.dims, 2), smaller_dims(shape.dims)):
            yield replace(shape, dims=dims)
        yield from (replace(shape, ls=size) for size in smaller_sizes(shape.ls))
        yield LrnShape(shape.dims, shape.ls)

    def parameters(self) -> dict[str, Any]:
        return {key: getattr(self.shape, key) for key in ("ls", *self.decimal_keys)}

    def template_sizes(self) -> Iterable[object]:
        mb, channels, *spatial = self.shape.dims
        return mb, channels, *(1, 1, 1, *spatial)[-3:], *map(format_f32, self.parameters().values())

    @property
    def window_dims(self) -> range:
        return range(1, 2) if self.algorithm == "ACROSS" else range(2, len(self.shape.dims))

    @property
    def reach(self) -> int:
        """Of the window, each way. So an even ls covers ls - 1 values."""
        return (self.shape.ls - 1) // 2

    @property
    def gain(self) -> float:
        """Of the sum of squares. The divisor counts a whole window, at the edges too."""
        return float(self.shape.alpha / self.shape.ls ** len(self.window_dims))

    @property
    def uncounted_ops(self) -> int:
        return COSTLY_OPS * math.prod(self.shape.dims)

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec.data("src", self.shape.dims, self.dtype, self.tag)
        if not self.is_forward:
            # A backend may keep what its own forward pass, run beforehand, made of it.
            yield replace(src, role="constant")
        yield from self.flow(src, src)

    def validate(self) -> None:
        super().validate()
        if self.dtype not in FLOATS:
            raise Unsupported("lrn runs on f32, bf16 and f16")

    @staticmethod
    def random(sampler: Sampler) -> str:
        mb, channels, *spatial = sampler.small_dims(2)
        return (
            f"--dir={sampler.pick('FWD_D', 'FWD_I', 'BWD_D')} --dt={sampler.choice(FLOAT_TYPES)} "
            f"--tag={sampler.choice(SMALL_TAGS)} --alg={sampler.pick(*_ALGORITHMS)} "
            f"mb{min(mb, 20)}ic{channels}{show_spatial(spatial, True)}"
            f"ls{sampler.pick(5, 5, 3, sampler.size(20))}{sampler.pick('', 'alpha0.3')}"
            f"{sampler.pick('', '', 'beta0.5', 'beta1', 'beta1.3')}"
            f"{sampler.pick('', 'k2', 'k0.01')}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        direction, algorithm = sampler.pick("FWD_I", "FWD_D", "BWD_D"), sampler.pick(*_ALGORITHMS)
        shape = "mb{}ic{}ih{}".format(*sampler.feature_map())
        return (
            f"--dir={direction} --tag={sampler.choice(MODEL_TAGS)} --alg={algorithm} "
            f"{shape}ls{sampler.pick(5, 5, 3)}alpha0.0001"
        )
