"""The grammar and tensors of resampling."""

from collections.abc import Iterator
from dataclasses import dataclass

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import parse_sizes, present_axes, show_minibatch, split_descriptor
from dnnbench.core.errors import InputError
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import MemoryBoundProblem, Pair
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import CHANNELS, MODEL_TAGS, SMALL_TAGS, Sampler
from dnnbench.spec.shrinking import fewer_dims, smaller_dims

_ALGORITHM = common.algorithm("nearest", ("nearest", "linear"), "resampling_")


_LARGEST_SIZE_BY_RANK = (0, 500, 45, 10)


@dataclass(frozen=True)
class ResamplingProblem(MemoryBoundProblem):
    summary = "Check and time resampling."
    details = """
    Output t lies at (t + 0.5) * i / o - 0.5 in the input, computed in f32. In PyTorch that is
    nearest-exact, or bilinear without align_corners.
    """
    example = "--alg=nearest,linear --tag=abx,axb mb1ic256ih20oh40"
    keys = ("mb", "ic", *(side + axis for side in "io" for axis in "dhw"))
    template_tokens = ("dir", "sdt", "ddt", "tag", "alg")
    first_uncut_dim = 2

    shape: Pair
    direction: str = option(common.FORWARD_OR_DATA)
    types: tuple[str, str] = option(*common.END_TYPES)
    tag: str = option(common.tag("tag", "abx", "all tensors"))
    algorithm: str = option(_ALGORITHM)
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Pair, str]:
        fields, name = split_descriptor(text, cls.keys)
        sizes = parse_sizes(fields, ["ic"], "ic256ih20oh40")
        axes = present_axes("".join(a for a in "dhw" if sizes.get(f"i{a}") or sizes.get(f"o{a}")))
        for key in (side + axis for axis in axes or "h" for side in "io"):
            if not sizes.get(key):
                raise InputError(f"{key} is missing, as in ic256ih20oh40")
        src, dst = ((sizes["mb"], sizes["ic"], *(sizes[side + a] for a in axes)) for side in "io")
        return (src, dst), name

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Of src and dst, along each axis."""
        return list(zip(*self.shape, strict=True))[2:]

    def show_shape(self, canonical: bool) -> str:
        (mb, channels, *_), sizes = self.shape[0], self.sizes
        shown = sizes[:1] if len(set(sizes)) == 1 and not canonical else sizes
        axes = list(zip("dhw"[-len(sizes) :], shown, strict=False))
        sides = (f"{side}{axis}{pair[i]}" for i, side in enumerate("io") for axis, pair in axes)
        return f"{show_minibatch(mb, canonical)}ic{channels}{''.join(sides)}"

    @staticmethod
    def with_minibatch(shape: Pair, size: int) -> Pair:
        return (size, *shape[0][1:]), (size, *shape[1][1:])

    def smaller_shapes(self) -> Iterator[Pair]:
        source, result = self.shape
        if len(source) > 3:
            yield from zip(fewer_dims(source, 2), fewer_dims(result, 2), strict=True)
        yield from ((dims, dims[:2] + result[2:]) for dims in smaller_dims(source))
        yield from ((source, result[:2] + sizes) for sizes in smaller_dims(result[2:]))

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec.data("src", self.shape[0], self.types[0], self.tag)
        return self.flow(src, TensorSpec.data("dst", self.shape[1], self.types[1], ANY))

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, source, result = sampler.direction_and_types("BWD_D")
        rank, sizes = sampler.pick(1, 2, 2, 2, 3), ""
        for axis in "dhw"[-rank:]:
            first, second = (sampler.size(_LARGEST_SIZE_BY_RANK[rank]) for _ in range(2))
            sizes += f"i{axis}{first}o{axis}{sampler.pick(2 * first, second, second)}"
        return (
            f"--dir={direction} --sdt={source} --ddt={result} "
            f"--tag={sampler.choice(SMALL_TAGS)} "
            f"--alg={sampler.pick('nearest', 'linear')} {sampler.attributes(direction)} "
            f"mb{sampler.randint(1, 3)}ic{sampler.choice(CHANNELS)}{sizes}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        mb, channels, side = sampler.feature_map()
        return (
            f"--dir={sampler.pick('FWD_I', 'FWD_I', 'BWD_D')} "
            f"--tag={sampler.choice(MODEL_TAGS)} "
            f"--alg={sampler.pick('nearest', 'linear')} "
            f"mb{mb}ic{channels}ih{-(-side // sampler.pick(2, 2, 4))}oh{side}"
        )
