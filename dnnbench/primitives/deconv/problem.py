"""A deconvolution, and the convolution that computes it."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY
from dnnbench.core.values import parse_word
from dnnbench.primitives import options as common
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.shape import ConvShape
from dnnbench.primitives.conv.winograd import tile_option

if TYPE_CHECKING:
    from dnnbench.core.arrays import Array, Tensors

_parse_algorithm = partial(
    parse_word, "algorithm", words=("direct", "wino"), prefix="deconvolution_"
)
_ALGORITHM = Option("alg", "direct", _parse_algorithm, "direct or wino.")
OPTIONS = (
    *common.OF_A_LAYER,
    _ALGORITHM,
    tile_option(_ALGORITHM),
    *ATTRIBUTE_OPTIONS,
    REDUCE_RANGE,
    common.MINIBATCH,
)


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

    driver: ClassVar[str] = "deconv"
    options: ClassVar[tuple[Option, ...]] = OPTIONS

    def values(self) -> dict[str, Any]:
        return {name: value for name, value in super().values().items() if name != "strides"}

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
