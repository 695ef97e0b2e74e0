"""The grammar and tensors of concat."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, Attributes
from dnnbench.core.descriptor import show_dims, split_tensors
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.quantization import SCALES, Quantizers, scales_of
from dnnbench.core.values import parse_integer
from dnnbench.ops.concat import inputs as many
from dnnbench.spec import options as common
from dnnbench.spec.problem import Problem, attribute_options, option
from dnnbench.spec.sampler import ALL_TYPES, MODEL_TAGS, Sampler
from dnnbench.spec.shrinking import fewer_dims, smaller_dims, smaller_sizes


def _parse_scales(text: str) -> Quantizers:
    numbers = sorted({0, *map(parse_integer, re.findall(r"msrc([0-9]+)", text.lower()))})
    scales: Quantizers = scales_of(*(f"msrc{number}" for number in numbers)).parse(text)
    return scales


_SCALES = replace(SCALES, parse=_parse_scales, help="As in msrc0:common:0.5+msrc2:common:3.")
_ATTRIBUTES = [_SCALES if each is SCALES else each for each in ATTRIBUTE_OPTIONS]


def _with_size(dims: Dims, axis: int, size: int) -> Dims:
    return (*dims[:axis], size, *dims[axis + 1 :])


@dataclass(frozen=True)
class ConcatProblem(many.ManyInputsProblem):
    summary = "Check and time concatenations."
    details = """
    A descriptor has up to 1,024 inputs, and some may be empty. There are no post-ops. Give
    --dtag any to convert the type.
    """
    example = "--stag=abx,axb 1x64x28x28:1x128x28x28:1x32x28x28"
    template_tokens = ("sdt", "ddt", "stag", "dtag", "axis")

    shape: tuple[Dims, ...]
    src_type: str = option(common.data_type("sdt", "the inputs"))
    dst_type: str = option(many.DST_TYPE)
    src_tags: tuple[str, ...] = option(many.SRC_TAGS)
    dst_tag: str = option(many.DST_TAG)
    axis: int = option(common.axis("The dimension along which they are joined, from 0."))
    attributes: Attributes = attribute_options(*_ATTRIBUTES, skips="zero-points post-ops")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[tuple[Dims, ...], str]:
        inputs, name = split_tensors(text, "the dimensions of each input, as in 1x64x7x7:1x32x7x7")
        return tuple(inputs), name

    def show_shape(self, canonical: bool) -> str:
        return show_dims(*self.shape)

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        problem = super().normalized(values)
        is_ignored = self.dst_tag == many.UNDESCRIBED
        return problem.but(dst_type=many.DST_TYPE.default) if is_ignored else problem

    def smaller_shapes(self) -> Iterator[tuple[Dims, ...]]:
        shape, axis = self.shape, self.axis
        yield from (shape[:i] + shape[i + 1 :] for i in range(len(shape)) if len(shape) > 1)
        yield from zip(*(fewer_dims(dims, axis + 1) for dims in shape), strict=False)
        for dims in smaller_dims(_with_size(shape[0], axis, 1)):
            yield tuple(_with_size(dims, axis, each[axis]) for each in shape)
        for i, dims in enumerate(shape):
            for size in smaller_sizes(dims[axis]):
                yield (*shape[:i], _with_size(dims, axis, size), *shape[i + 1 :])

    @property
    def inputs(self) -> Sequence[tuple[Dims, str]]:
        return [(dims, self.src_type) for dims in self.shape]

    @property
    def dst_dims(self) -> Dims:
        along = zip(*self.shape, strict=False)
        return tuple(
            sum(sizes) if dim == self.axis else sizes[0] for dim, sizes in enumerate(along)
        )

    @property
    def factors(self) -> Sequence[float]:
        scales = {each.argument: each.value for each in self.attributes.scales}
        return [scales.get(f"msrc{number}", 1.0) for number in range(len(self.shape))]

    @property
    def is_empty(self) -> bool:
        """Some of its inputs may be."""
        return 0 in self.dst_dims

    def validate(self) -> None:
        common.validate_axis(self.axis, self.shape[0])
        if len({(len(dims), _with_size(dims, self.axis, 1)) for dims in self.shape}) > 1:
            raise InputError(f"the inputs may differ only along --axis={self.axis}")
        super().validate()

    def validate_quantizers(self) -> None:
        if self.attributes.zero_points:
            raise Unsupported("concat takes no zero points")
        for each in self.attributes.scales:
            if int(each.argument.removeprefix("msrc")) >= len(self.shape):
                raise InputError(f"{each.argument} has a scale, but the inputs count from msrc0")
            if not each.is_single or each.dtype != "f32":
                raise Unsupported("concat takes one scale in f32 for each input")

    @staticmethod
    def random(sampler: Sampler) -> str:
        dims, count = sampler.small_dims(), sampler.pick(1, 2, 2, 2, 3, 4, 7)
        axis = sampler.pick(min(1, len(dims) - 1), sampler.randrange(len(dims)))
        sizes = (sampler.pick(0, 8, 16, *[sampler.size(dims[axis])] * 6) for _ in range(count - 1))
        shape = show_dims(*(_with_size(dims, axis, size) for size in sizes), dims)
        scaled = sampler.sample(range(count), sampler.pick(0, sampler.randint(0, count)))
        scales = "+".join(f"msrc{number}:common:{sampler.pick(0.25, 3)}" for number in scaled)
        dtype = sampler.choice(ALL_TYPES)
        return (
            f"--sdt={dtype} {ConcatProblem.random_ends(sampler, count, dtype)} --axis={axis} "
            f"--attr-scales={scales} {shape}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        """The branches of an image model, or a decoder's new keys after its cached ones."""
        if sampler.random() < 0.2:
            cached = 1, sampler.pick(4, 8, 32), 63 + sampler.size(4096), sampler.pick(64, 128)
            return f"--axis=2 {show_dims(cached, _with_size(cached, 2, sampler.pick(1, 1, 32)))}"
        dims = sampler.image_dims()
        others = (min(dims[1], sampler.channels()) for _ in range(sampler.pick(1, 1, 2, 3)))
        shape = show_dims(dims, *(_with_size(dims, 1, size) for size in others))
        return f"--stag={sampler.choice(MODEL_TAGS)} {shape}"
