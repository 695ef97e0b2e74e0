"""The grammar and tensors of softmax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import COSTLY_OPS
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.problem import attribute_options, option
from dnnbench.spec.sampler import SMALL_TAGS, TAGS, Sampler

_ALGORITHMS = {
    "SOFTMAX": "softmax_accurate",
    "LOGSOFTMAX": "softmax_log",
    "SOFTMAX_INF_AS_ZERO": "softmax_accurate_inf_as_zero",
}


@dataclass(frozen=True)
class SoftmaxProblem(DimsProblem):
    summary = "Check and time softmax."
    details = """
    SOFTMAX_INF_AS_ZERO gives zeros for a row that is all minus infinity. The backward pass reads
    the forward pass's dst. The scale of src multiplies the result before the post-ops, and that
    of dst divides it after them.
    """
    example = "--axis=3 --alg=SOFTMAX,LOGSOFTMAX 1x12x128x128"
    template_tokens = ("dir", "sdt", "ddt", "stag", "dtag", "alg", "axis")
    scaled = narrow_tensors = ("src", "dst")
    takes_f64 = True

    shape: Dims
    direction: str = option(common.FORWARD_OR_DATA)
    types: tuple[str, str] = option(*common.END_TYPES)
    tags: tuple[str, str] = option(*common.END_TAGS)
    algorithm: str = option(common.algorithm("SOFTMAX", _ALGORITHMS))
    axis: int = option(common.axis("The dimension that is summed, from 0."))
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="zero-points")
    in_place: bool = option(common.IN_PLACE)

    @property
    def is_log(self) -> bool:
        return self.algorithm == "LOGSOFTMAX"

    @property
    def line_dims(self) -> tuple[int, ...]:
        """Mixed lines could be masked whole."""
        return self.shape

    @property
    def uncounted_ops(self) -> int:
        is_product = not self.is_forward and not self.is_log
        return super().uncounted_ops + COSTLY_OPS * math.prod(self.shape) * (not is_product)

    def own_tensors(self) -> Iterator[TensorSpec]:
        ends = zip(self.types, self.tags, strict=True)
        source, result = self.flow(*(TensorSpec.data("", self.shape, *each) for each in ends))
        if not self.is_forward:
            yield replace(source, name="dst")
        yield from (source, result)

    def validate(self) -> None:
        common.validate_axis(self.axis, self.shape)
        if 4 in (TYPES[self.types[0]].bits, TYPES[self.types[1]].bits):
            raise Unsupported("types of 4 bits are not implemented for softmax")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        direction, source, result = sampler.direction_and_types("BWD_D")
        result = sampler.pick("f8_e5m2", "f8_e4m3") if sampler.random() < 0.03 else result
        dims, tag = sampler.small_dims(), sampler.pick("any", "any", sampler.choice(TAGS))
        may_share = (source, tag) == (result, "any")
        return (
            f"--dir={direction} --sdt={source} --ddt={result} "
            f"--stag={sampler.choice(SMALL_TAGS)} "
            f"--dtag={tag} --alg={sampler.pick('SOFTMAX', 'LOGSOFTMAX', 'SOFTMAX_INF_AS_ZERO')} "
            f"--axis={sampler.pick(len(dims) - 1, sampler.randrange(len(dims)))} "
            f"{sampler.attributes(direction, 'src', 'dst', may_share=may_share)} "
            f"{show_dims(dims)}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        keys = 15 + sampler.size(1024)
        attention = (
            f"--axis=3 1x{sampler.pick(8, 12, 16, 32)}x{min(keys, 7 + sampler.size(256))}x{keys}"
        )
        classes = f"--axis=1 {sampler.size(32)}x{sampler.pick(1000, 30522, 50257, 128256)}"
        side = sampler.pick(64, 128, 256)
        pixels = (
            f"--axis=1 --stag={sampler.pick('abx', 'axb')} 1x{1 + sampler.size(100)}x{side}x{side}"
        )
        return (
            f"--dir={sampler.pick('FWD_I', 'FWD_I', 'BWD_D')} "
            f"{sampler.pick(attention, attention, classes, pixels)}"
        )
