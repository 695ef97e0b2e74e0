"""The grammar and tensors of lnorm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.normalization import DEFAULT_EPSILON, NormProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import FLOAT_TYPES, SMALL_TAGS, TAGS, Sampler

UNDESCRIBED = "undef"


def _show_tags(tags: tuple[str, str]) -> str:
    return ":".join(tags).removesuffix(f":{ANY}")


def _parse_statistics_tag(text: str) -> str:
    return UNDESCRIBED if text.lower() == UNDESCRIBED else parse_tag(text)


def _parse_epsilon(text: str) -> float:
    if not 0 <= (epsilon := parse_f32(text)) < float("inf"):
        raise InputError("epsilon must be finite and not negative")
    return epsilon


_STATISTICS_TAG = Option(
    "stat_tag", ANY, _parse_statistics_tag, "Layout of the mean and the variance.", is_layout=True
)
_FLAGS = common.flags("GCHM", "G given statistics, C scale, H shift, M root mean square.")
_EPSILON = common.number("eps", format_f32(DEFAULT_EPSILON), "What is added to the variance.")


@dataclass(frozen=True)
class LnormProblem(NormProblem, DimsProblem):
    summary = "Check and time layer normalizations."
    details = """
    Statistics are taken along the last of 2 to 5 dimensions, which a post-op's per_oc also
    follows. Scales work as in softmax.
    """
    example = "--dir=FWD_I --flags=CH,CM 1x128x768"
    template_tokens = ("dir", "dt", "tag", "stat_tag", "flags")
    scaled = ("src", "dst")

    shape: Dims
    direction: str = option(common.FORWARD_OR_BOTH)
    types: tuple[str, str] = option(common.two_types("dt", "SRC:DST"))
    tags: tuple[str, str] = option(replace(common.two_tags("tag", "SRC:DST"), show=_show_tags))
    statistics_tag: str = option(_STATISTICS_TAG)
    parameter_type: str = option(common.data_type("ss_dt", "the scale and the shift"))
    flags: str = option(_FLAGS)
    epsilon: float = option(replace(_EPSILON, parse=_parse_epsilon, canonical=None))
    attributes: Attributes = attribute_options(skips="zero-points")
    in_place: bool = option(common.IN_PLACE)

    @property
    def channel_dim(self) -> int:
        return len(self.shape) - 1

    @property
    def groups(self) -> int:
        return 1

    def operand_mask(self, mask: str) -> str:
        return str(1 << self.channel_dim) if mask == "per_oc" else mask

    def own_tensors(self) -> Iterator[TensorSpec]:
        tag = self.statistics_tag.replace(UNDESCRIBED, ANY)
        src, dst = (TensorSpec.data("src", self.shape, self.types[i], self.tags[i]) for i in (0, 1))
        return self.normalizing(src, dst, TensorSpec("", self.shape[:-1], "f32", tag=tag))

    def validate(self) -> None:
        if not 2 <= len(self.shape) <= 5:
            raise InputError("lnorm takes 2 to 5 dimensions, and normalizes along the last")
        if self.parameter_type not in FLOATS:
            raise Unsupported("the scale and the shift are f32, bf16 or f16")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, source, result = sampler.direction_and_types("BWD_D", "BWD_DW", "BWD_DW")
        dims, tag = sampler.small_dims(2), sampler.pick("any", "any", sampler.choice(TAGS))
        flags = "".join(
            flag
            for flag, share in zip("GCHM", (0.2, 0.6, 0.6, 0.3), strict=True)
            if sampler.random() < share
        )
        may_share = (source, tag) == (result, "any")
        return (
            f"--dir={direction} --dt={source}:{result} "
            f"--tag={sampler.pick('abx', sampler.choice(SMALL_TAGS))}:{tag} "
            f"--stat_tag={sampler.pick('any', 'undef', 'abx', 'axb')} "
            f"--ss_dt={sampler.choice(FLOAT_TYPES)} "
            f"--flags={flags} "
            f"{sampler.attributes(direction, 'src', 'dst', may_share=may_share)} "
            f"{show_dims(dims)}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        direction, flags = sampler.pick(
            ("FWD_I", "CH"), ("FWD_I", "CM"), ("FWD_D", "CH"), ("BWD_DW", "CH")
        )
        return f"--dir={direction} --flags={flags} {show_dims(sampler.token_dims())}"
