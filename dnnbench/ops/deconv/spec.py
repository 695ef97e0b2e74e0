"""A deconvolution, and the convolution that computes it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE, Attributes
from dnnbench.core.errors import InputError
from dnnbench.core.tags import ANY
from dnnbench.ops.conv import random as conv_random
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.conv.winograd import WinogradTile, tile_option
from dnnbench.spec import options as common
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import Sampler
from dnnbench.spec.shrinking import smaller_windows
from dnnbench.spec.window import ConvShape, parse_shape

if TYPE_CHECKING:
    from dnnbench.core.arrays import Array, Tensors

_ALGORITHM = common.algorithm("direct", ("direct", "wino"), "deconvolution_")


def mirrored_weights(weights: "Array", shape: ConvShape) -> "Array":
    """Those of this shape, as those of its mirror."""
    return weights.reshape(shape.wei_dims).swapaxes(shape.has_groups + 0, shape.has_groups + 1)


@dataclass(frozen=True)
class MirroredConv(ConvProblem):
    """Its tensors keep the deconvolution's names, and so its backward-data pass has a bias, scales
    and post-ops."""

    slots: ClassVar[tuple[str, str, str]] = ("dst", "wei", "src")

    @property
    def factors(self) -> tuple[str, str]:
        if self.is_forward:
            return "diff_dst", "wei"
        return ("src", "wei") if self.direction == "BWD_D" else ("diff_dst", "src")

    @property
    def result(self) -> str:
        return "diff_src" if self.is_forward else "dst" if self.direction == "BWD_D" else "diff_wei"


@dataclass(frozen=True)
class DeconvProblem(ConvProblem):
    """In its shape, input x and tap t meet output x * stride - padding + t * (dilation + 1)."""

    summary = "Check and time deconvolutions (transposed convolutions)."
    details = """
    It has conv's descriptor, types and weights. Input x and tap t meet output x * s - p + t *
    (d + 1). A missing oX is (i - 1) * s + (k - 1) * (d + 1) + 1 - 2 * p. There is no dw post-op,
    and going forward Winograd takes no stride.
    """
    example = "--dir=FWD_I mb1ic128ih16oc64oh32kh4sh2ph1"

    direction: str = option(common.ANY_DIRECTION)
    types: tuple[str, str, str] = option(common.THREE_TYPES)
    bias_option: str = option(common.BIAS_TYPE)
    tags: tuple[str, str, str] = option(*common.THREE_TAGS)
    algorithm: str = option(_ALGORITHM)
    wino_tile: WinogradTile | None = option(tile_option(_ALGORITHM))
    attributes: Attributes = attribute_options(*ATTRIBUTE_OPTIONS, REDUCE_RANGE)
    minibatch: int = option(common.MINIBATCH)

    @classmethod
    def parse_shape(cls, text: str) -> tuple[ConvShape, str]:
        return parse_shape(text, transposed=True)

    def smaller_shapes(self) -> Iterator[ConvShape]:
        return (each.mirrored for each in smaller_windows(self.shape.mirrored))

    @cached_property
    def conv(self) -> MirroredConv:
        """All of it but the gradient of the bias."""
        direction = (
            "BWD_D" if self.is_forward else "FWD_I" if self.result == "diff_src" else "BWD_W"
        )
        return MirroredConv(
            shape=self.shape.mirrored,
            direction=direction,
            types=self.types[::-1],
            bias_option=self.bias_type if self.is_forward and self.bias_type else common.NO_BIAS,
            tags=(self.tags[2], ANY, self.tags[0]),
            algorithm=self.algorithm,
            wino_tile=self.wino_tile,
            attributes=self.attributes,
        )

    def conv_inputs(self, inputs: "Tensors") -> "Tensors":
        return {n: mirrored_weights(v, self.shape) if n == "wei" else v for n, v in inputs.items()}

    @property
    def terms(self) -> int:
        if self.result == "diff_wei":
            return math.prod(self.shape.src_dims) // self.shape.ic
        return super().terms

    @cached_property
    def ops(self) -> int:
        return self.shape.mirrored.ops

    @cached_property
    def fusion(self) -> None:
        return None

    def _validate_shape(self) -> None:
        shape = self.shape
        for letter, axis in zip("dhw"[-len(shape.axes) :], shape.mirrored.axes, strict=True):
            if axis.padding < 0 or axis.right_padding <= -axis.stride:
                raise InputError(
                    f"o{letter}{axis.input} is too large for i{letter}{axis.output}; "
                    "leave it out to have it derived"
                )
        shape.validate_groups()

    @staticmethod
    def random(sampler: Sampler) -> str:
        """A random convolution, with its inputs and outputs exchanged."""
        (draw,) = sampler.choices((conv_random.float_conv, conv_random.integer_conv), (5, 3))
        *options, shape = draw(sampler, is_mirrored=True).split()
        mirrored = re.sub(r"([io])(?=[dhw])", lambda key: "o" if key[1] == "i" else "i", shape)
        return " ".join([*(word for word in options if word != "--alg=auto"), mirrored])

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        """The upsampling layers of image decoders and of vocoders."""
        inputs = sampler.pick(32, 48, 64, 96, 128, 256, 512, 1024)
        outputs = sampler.pick(inputs // 2, inputs // 2, inputs, inputs // 4, 1, 3, 21)
        if sampler.random() < 0.25:
            stride, length = sampler.pick(2, 4, 5, 8), 16 + sampler.size(400_000 // inputs)
            window = f"iw{length}kw{2 * stride}sw{stride}pw{stride // 2}"
        else:
            size = 3 + sampler.size(4096 // inputs)
            kernel, stride, padding = sampler.pick(
                (2, 2, 0), (4, 2, 1), (3, 2, 1), (5, 2, 2), (3, 1, 1)
            )
            window = f"ih{size}oh{size * stride}kh{kernel}sh{stride}ph{padding}"
        return f"--dir=FWD_I mb{sampler.pick(1, 1, 2, 4)}ic{inputs}oc{outputs}{window}"
