"""A batch normalization: its options, descriptor and tensors."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from dnnbench.core.attributes import Attributes
from dnnbench.core.dtypes import FLOATS, parse_dtype
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_word
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import Pair
from dnnbench.spec.normalization import ImageNormProblem, NormShape
from dnnbench.spec.options import refuse_tags_with_strides
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import CHANNELS, FIXED_TAGS, Sampler

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors

FLAGS = "GCHRA"


_FLAGS = common.flags(FLAGS, "G given statistics, C scale, H shift, R relu, A add and relu.")
# Switches for benchdnn's own checker. They change nothing here, but repro lines repeat them.
_parse_check = partial(parse_word, "check algorithm", words=("alg_0", "alg_1", "alg_2", "alg_auto"))
_CHECK = Option("check-alg", "alg_auto", _parse_check, "", hidden=True, is_layout=True)
_CHECK_WORKSPACE = replace(common.IN_PLACE, name="debug-check-ws", help="", hidden=True)


_LARGEST_SIZE_BY_RANK = (0, 900, 40, 9)


@dataclass(frozen=True)
class BnormProblem(ImageNormProblem):
    """Backward with R or A, the mask comes from the backend's own forward pass, run beforehand on
    the same tensors. That is why `src`, `shift` and `src_add` are constants then."""

    summary = "Check and time batch normalizations."
    details = """
    A descriptor has mb [2], ic, id, ih, iw and eps [1/16], as in mb8ic64ih56eps1e-5. s8 needs
    flag G. The only post-op is relu, with a slope for FWD_I only. Training with R or A stores a
    mask, and a backward problem reads the one that its backend's forward kernel made.
    """
    example = "--dir=FWD_D,BWD_DW --flags=CH mb8ic64ih56"
    template_tokens = ("dir", "dt", "tag", "flags")

    shape: NormShape
    direction: str = option(common.FORWARD_OR_BOTH)
    dtype: str = option(Option("dt", "f32", parse_dtype, "f32, bf16, f16, or s8 for inference."))
    tag: str = option(common.tag("tag", "abx", "the data"))
    strides: Pair = option(common.strides("SRC:DST"))
    flags: str = option(_FLAGS)
    check: str = option(_CHECK)
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points")
    in_place: bool = option(common.IN_PLACE)
    checks_workspace: bool = option(_CHECK_WORKSPACE)

    def template_sizes(self) -> Iterable[object]:
        mb, channels, *spatial = self.shape.dims
        return mb, channels, *(1, 1, 1, *spatial)[-3:], format_f32(self.epsilon)

    def own_tensors(self) -> Iterator[TensorSpec]:
        dims, is_saved = self.shape.dims, self.has_mask and not self.is_forward
        src, dst = (TensorSpec.data("src", dims, self.dtype, self.tag, s) for s in self.strides)
        per_channel = TensorSpec("shift", dims[1:2], "f32")
        yield from self.normalizing(src, dst, per_channel)
        saved = replace(src, role="constant") if is_saved else src
        yield from [saved, *[per_channel] * ("H" in self.flags)] if is_saved else ()
        if "A" in self.flags:
            yield replace(saved, name="src_add")
        if "A" in self.flags and not self.is_forward:
            yield replace(src, name="diff_src_add", role="output")

    @property
    def forward_pass(self) -> "BnormProblem":
        return replace(self, direction="FWD_D", flags="G" + self.flags, in_place=False)

    @property
    def is_training(self) -> bool:
        return self.direction != "FWD_I"

    @property
    def fuses_relu(self) -> bool:
        return "R" in self.flags or "A" in self.flags

    @property
    def has_mask(self) -> bool:
        return self.fuses_relu and self.is_training

    @property
    def relu_slope(self) -> float | None:
        """None without a ReLU."""
        if self.fuses_relu:
            return 0.0
        return self.attributes.post_ops[0].alpha if self.attributes.post_ops else None

    @property
    def line_dims(self) -> tuple[int, ...]:
        """Mixed channels have no whole mean. Their few distinct squares would then round alike
        again and again, and a correct sum would err by more than a random walk."""
        return (*self.shape.dims[:2], -1)

    def avoid_ties(self, inputs: "Tensors") -> None:
        from dnnbench.ops.bnorm.reference import avoid_ties

        avoid_ties(self, inputs)

    @property
    def needs_sums(self) -> bool:
        return "G" not in self.flags or any(n in self.tensors for n in ("diff_scale", "diff_shift"))

    @property
    def ops(self) -> int:
        """Per element: 4 for the sums, and 3 to normalize, or backward 5 (1 with flag G)."""
        applying = 3 + ("A" in self.flags) if self.is_forward else 1 if "G" in self.flags else 5
        return math.prod(self.shape.dims) * (4 * self.needs_sums + applying)

    @property
    def bytes(self) -> int:
        unread = () if self.is_forward else ("shift", "src_add", *["src"] * (not self.needs_sums))
        mask = math.prod(self.shape.dims) // 8 * self.has_mask
        return mask + sum(spec.bytes for name, spec in self.tensors.items() if name not in unread)

    def validate(self) -> None:
        attributes = self.attributes
        if self.tag == ANY:
            raise InputError("bnorm needs a layout; give --tag=abx, axb or a blocked one")
        if self.in_place and self.strides[0] != self.strides[1]:
            raise InputError("in place, both tensors need the same strides")
        refuse_tags_with_strides((self.tag, self.tag), self.strides, default="abx")
        self.validate_tensors()
        if self.dtype not in FLOATS and not (
            self.dtype == "s8" and self.is_forward and "G" in self.flags
        ):
            raise Unsupported("bnorm runs on f32, bf16 and f16, and on s8 forward with flag G")
        if attributes.scales or attributes.zero_points:
            raise Unsupported("bnorm takes no scales or zero points")
        if attributes.post_ops and (
            not self.is_forward or [op.kind for op in attributes.post_ops] != ["relu"]
        ):
            raise Unsupported("bnorm's only post-op is one relu, going forward")
        if self.relu_slope and self.is_training:
            raise Unsupported("a relu post-op with a slope is for FWD_I only")

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction = sampler.pick("FWD_D", "FWD_I", "BWD_D", "BWD_DW")
        flags = "".join(flag for flag in FLAGS if sampler.random() < 0.4)
        dtype, relu = sampler.pick("f32", "f32", "bf16", "f16"), ""
        if direction == "FWD_I":
            dtype = sampler.pick(dtype, "s8") if "G" in flags else dtype
            relu = sampler.pick("", "relu:0.5")
        rank = sampler.randint(0, 3)
        largest = _LARGEST_SIZE_BY_RANK[rank]
        spatial = "".join(f"i{axis}{sampler.size(largest)}" for axis in "dhw"[3 - rank :])
        return (
            f"--dir={direction} --dt={dtype} --tag={sampler.choice(FIXED_TAGS)} --flags={flags} "
            f"--attr-post-ops={relu} --inplace={sampler.pick(0, 1)} "
            f"mb{sampler.randint(1, 5)}ic{sampler.choice(CHANNELS)}{spatial}"
            + sampler.pick("", "eps1e-5")
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        direction, flags = sampler.pick(("FWD_D", "CH"), ("FWD_I", "GCH"), ("BWD_DW", "CH"))
        tag, relu = sampler.pick("abx", "axb", "aBx16b"), sampler.pick("", "", "R")
        shape = "mb{}ic{}ih{}".format(*sampler.feature_map())
        return f"--dir={direction} --tag={tag} --flags={flags}{relu} {shape}"
