"""The grammar and tensors of pool."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import MemoryBoundProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import CHANNELS, MODEL_TAGS, SMALL_TAGS, Sampler
from dnnbench.spec.shrinking import smaller_windows
from dnnbench.spec.window import POOL_KEYS, Axis, ConvShape, parse_shape

_ALGORITHMS = {
    "max": "pooling_max",
    "avg_np": "pooling_avg_exclude_padding",
    "avg_p": "pooling_avg_include_padding",
}


def _has_empty_window(axis: Axis) -> bool:
    covered = 0
    for tap in reversed(range(axis.kernel)):
        outputs = axis.tap_slices(tap)[0]
        covered = max(covered, outputs.stop) if outputs.start <= covered else covered
    return covered < axis.output


_LARGEST_OUTPUT_BY_RANK = (0, 300, 40, 8)


def _axis(sampler: Sampler, letter: str, rank: int, may_be_empty: bool) -> str:
    kernel, stride = (
        sampler.pick(1, 2, 2, 3, 3, 5, sampler.size(40 // rank)),
        sampler.pick(1, 1, 2, 2, 3, 5),
    )
    dilation, output = sampler.pick(0, 0, 0, 1, 2), sampler.size(_LARGEST_OUTPUT_BY_RANK[rank])
    span = (kernel - 1) * (dilation + 1) + 1
    left, right = (
        sampler.pick(0, sampler.randint(0, span + 1 if may_be_empty else kernel - 1))
        for _ in range(2)
    )
    reach = (output - 1) * stride + span
    size = max(reach - left - right + sampler.randrange(stride), 1 if may_be_empty else span)
    sizes = {"i": size, "o": output, "k": kernel, "s": stride, "p": left, "d": dilation}
    return "".join(f"{key}{letter}{n}" for key, n in sizes.items())


@dataclass(frozen=True)
class PoolProblem(MemoryBoundProblem):
    """The gradient of a maximum goes where the backend's own forward pass found it, which runs
    beforehand. That is why src is a constant then."""

    summary = "Check and time pooling."
    details = """
    It has conv's descriptor, without g and oc. avg_np divides by the taps inside the input, and
    avg_p by all. The first of equal maxima takes the whole gradient, and a window wholly in the
    padding gives dst's lowest finite value. FWD_D also records where each maximum was, so FWD_I
    is faster.
    """
    example = "--dir=FWD_I --alg=max,avg_np --tag=abx,axb mb1ic64ih112kh3sh2ph1"
    keys = POOL_KEYS
    template_tokens = ("dir", "sdt", "tag", "alg")
    first_uncut_dim = 2

    shape: ConvShape
    direction: str = option(common.FORWARD_OR_DATA)
    types: tuple[str, str] = option(common.two_types("dt", "SRC:DST"))
    tag: str = option(common.tag("tag", "abx", "all tensors"))
    algorithm: str = option(common.algorithm("max", _ALGORITHMS))
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[ConvShape, str]:
        return parse_shape(text, pools=True)

    def show_shape(self, canonical: bool) -> str:
        return re.sub("^g1|oc[0-9]+", "", self.shape.descriptor(canonical))

    def smaller_shapes(self) -> Iterator[ConvShape]:
        shapes = (each for each in smaller_windows(self.shape) if each.oc == self.shape.oc)
        return (replace(each, oc=each.ic) for each in shapes)

    def parameters(self) -> dict[str, Any]:
        return self.shape.named_axes()

    @property
    def records_maxima(self) -> bool:
        return self.algorithm == "max" and self.direction != "FWD_I"

    @property
    def uncounted_ops(self) -> int:
        """A tap takes the place of a multiply-add."""
        return super().uncounted_ops + 2 * self.shape.taps * math.prod(self.shape.dst_dims)

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec.data("src", self.shape.src_dims, self.types[0], self.tag)
        if self.records_maxima and not self.is_forward:
            yield replace(src, role="constant")
        yield from self.flow(src, TensorSpec.data("dst", self.shape.dst_dims, self.types[1], ANY))

    @property
    def bytes(self) -> int:
        """Each maximum is recorded in a byte."""
        unread = 0 if self.is_forward or "src" not in self.tensors else self.tensors["src"].bytes
        return super().bytes - unread + math.prod(self.shape.dst_dims) * self.records_maxima

    def validate(self) -> None:
        if any(axis.padding < 0 for axis in self.shape.axes):
            raise InputError(
                "the output is too small for the input; leave it out to have it derived"
            )
        if self.algorithm == "avg_np" and any(map(_has_empty_window, self.shape.axes)):
            raise Unsupported(
                "Invalid case: a window lies wholly in the padding, and has no average"
            )
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, source, result = sampler.direction_and_types("BWD_D")
        algorithm, rank = sampler.pick("max", "max", "avg_np", "avg_p"), sampler.pick(1, 2, 2, 2, 3)
        sizes = "".join(
            _axis(sampler, letter, rank, algorithm != "avg_np") for letter in "dhw"[-rank:]
        )
        if sampler.random() < 0.1:
            sizes = "ih{0}kh{0}".format(sampler.size(30))
        return (
            f"--dir={direction} --dt={source}:{result} --tag={sampler.choice(SMALL_TAGS)} "
            f"--alg={algorithm} "
            f"{sampler.attributes(direction)} "
            f"mb{sampler.randint(1, 3)}ic{sampler.choice(CHANNELS)}{sizes}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        mb, channels, side = sampler.feature_map()
        side = max(side, 2)
        window = sampler.pick("kh3sh2ph1", "kh2sh2", "kh3ph1", "kh5ph2", f"kh{side}")
        return (
            f"--dir={sampler.pick('FWD_I', 'FWD_I', 'FWD_D', 'BWD_D')} "
            f"--tag={sampler.choice(MODEL_TAGS)} "
            f"--alg={sampler.pick('max', 'avg_np')} mb{mb}ic{channels}ih{side}{window}"
        )
