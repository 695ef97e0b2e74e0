"""The grammar and tensors of gnorm."""

from collections.abc import Iterator
from dataclasses import dataclass

from dnnbench.core.attributes import Attributes
from dnnbench.core.errors import InputError
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.normalization import ImageNormProblem, NormShape
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import MODEL_TAGS, SMALL_TAGS, TAGS, Sampler


@dataclass(frozen=True)
class GnormProblem(ImageNormProblem):
    summary = "Check and time group normalizations."
    details = """
    It has bnorm's descriptor, with g. Statistics are taken over each group's channels and all
    pixels. Scales work as in softmax.
    """
    example = "--dir=FWD_I --flags=CH --tag=abx,axb g32mb1ic320ih64"
    keys = ("g", *ImageNormProblem.keys)
    template_tokens = ("dir", "dt", "tag", "flags")
    scaled = ("src", "dst")
    first_uncut_dim = 1

    shape: NormShape
    direction: str = option(common.FORWARD_OR_BOTH)
    types: tuple[str, str] = option(common.two_types("dt", "SRC:DST"))
    tags: tuple[str, str] = option(common.two_tags("tag", "SRC:DST", second=None))
    flags: str = option(common.flags("GCH", "G given statistics, C scale, H shift."))
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="zero-points")
    in_place: bool = option(common.IN_PLACE)

    def own_tensors(self) -> Iterator[TensorSpec]:
        dims = self.shape.dims
        src, dst = (TensorSpec.data("src", dims, self.types[i], self.tags[i]) for i in (0, 1))
        return self.normalizing(src, dst, TensorSpec("", (dims[0], self.groups), "f32"))

    def validate(self) -> None:
        if self.shape.dims[1] % self.groups:
            raise InputError(f"g{self.groups} does not divide ic{self.shape.dims[1]}")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, source, result = sampler.direction_and_types("BWD_D", "BWD_DW", "BWD_DW")
        mb, channels, *spatial = sampler.small_dims(2)
        groups = sampler.choice([n for n in range(1, channels + 1) if channels % n == 0])
        sizes = "".join(
            f"i{axis}{n}" for axis, n in zip("dhw"[3 - len(spatial) :], spatial, strict=True)
        )
        flags = "".join(
            flag
            for flag, share in zip("GCH", (0.2, 0.6, 0.6), strict=True)
            if sampler.random() < share
        )
        tag = sampler.pick("any", "any", sampler.choice(TAGS))
        may_share = (source, tag) == (result, "any")
        return (
            f"--dir={direction} --dt={source}:{result} --tag={sampler.choice(SMALL_TAGS)}:{tag} "
            f"--flags={flags} "
            f"{sampler.attributes(direction, 'src', 'dst', may_share=may_share)} "
            f"g{groups}mb{min(mb, 20)}ic{channels}{sizes}{sampler.pick('', 'eps1e-5')}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        mb, channels, side = sampler.feature_map()
        groups = sampler.choice([n for n in (1, 8, 32, 32, channels) if channels % n == 0])
        direction, tag = sampler.pick("FWD_I", "FWD_D", "BWD_DW"), sampler.choice(MODEL_TAGS)
        return f"--dir={direction} --tag={tag} --flags=CH g{groups}mb{mb}ic{channels}ih{side}"
