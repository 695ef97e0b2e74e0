"""The grammar and tensors of rope."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import DimsProblem
from dnnbench.spec.problem import Problem, attribute_options, option
from dnnbench.spec.sampler import FLOAT_TYPES, Sampler

# f32 holds every position up to this one.
_LAST_POSITION = 2**24
_PAIRS = Option(
    "pairs", "half", partial(parse_word, "pairing", words=("half", "adjacent")),
    "half turns value i with value i + R/2, and adjacent turns 2i with 2i + 1.",
)  # fmt: skip
_POSITION = Option(
    "position", "0", partial(parse_integer, highest=_LAST_POSITION), "That of the first token."
)
_BASE = common.number("base", "10000", "Pair i turns by its position times base^(-2i/R).")
_TURNED = Option("rotary-dim", "0", parse_integer, "R, the values of a head that turn. 0 for all.")


@dataclass(frozen=True)
class RopeProblem(DimsProblem):
    """The shape is sequences, heads, tokens and the values of a head."""

    summary = "Check and time rotary embeddings."
    details = """
    A descriptor is BxHxSxD, in floats. Token s stands at --position + s, and at position 0
    nothing turns. Hugging Face's models pair by half, and llama.cpp's Llama by adjacent. A
    kernel may make its table of cosines outside the time. compare has a --base of its own, so
    there this one goes after --, with the descriptor.
    """
    example = "--pairs=half,adjacent --position=30000 1x32x512x128"
    template_tokens = ("dir", "dt", "tag")
    takes_post_ops = False

    shape: Dims
    direction: str = option(common.direction("FWD_I", "FWD_I, FWD_D or BWD_D, which turns back."))
    dtype: str = option(common.data_type("dt", "all tensors"))
    tag: str = option(common.tag("tag", "abx", "all tensors"))
    pairs: str = option(_PAIRS)
    position: int = option(_POSITION)
    base: float = option(_BASE)
    rotary_dim: int = option(_TURNED)
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")
    in_place: bool = option(common.IN_PLACE)

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        return self.but(rotary_dim=0) if self.rotary_dim == self.shape[-1] else self

    @property
    def turned(self) -> int:
        return self.rotary_dim or self.shape[-1]

    @property
    def is_adjacent(self) -> bool:
        return self.pairs == "adjacent"

    def parameters(self) -> dict[str, Any]:
        own = {"position": self.position, "base": self.base}
        return own | {"turned": self.turned, "adjacent": self.is_adjacent}

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        return "sequence", "head", "token", "element"

    def own_tensors(self) -> Iterator[TensorSpec]:
        src = TensorSpec.data("src", self.shape, self.dtype, self.tag)
        return self.flow(src, src)

    def validate(self) -> None:
        if len(self.shape) != len(self.dim_names("src")):
            raise InputError("expected BxHxSxD: sequences, heads, tokens and a head's values")
        super().validate()
        if self.turned % 2 or self.turned > self.shape[-1]:
            raise InputError(
                f"{self.turned} of a head's {self.shape[-1]} values cannot turn in pairs; "
                "give an even --rotary-dim that fits"
            )
        if not 1 <= self.base < float("inf"):
            raise InputError("--base must be at least 1")
        if self.dtype not in FLOATS:
            raise Unsupported("rope runs on f32, bf16 and f16")

    @staticmethod
    def random(sampler: Sampler) -> str:
        half = sampler.pick(32, 40, 64, sampler.size(70))
        turned = sampler.pick(0, 0, 2 * sampler.size(half))
        return (
            f"--dir={sampler.pick('FWD_I', 'FWD_I', 'BWD_D')} --dt={sampler.choice(FLOAT_TYPES)} "
            f"--tag={sampler.pick('abx', 'abx', 'acbd', 'acbd', 'abdc')} "
            f"--pairs={sampler.pick('half', 'adjacent')} --position={sampler.size(200_000)} "
            f"--base={sampler.pick(10_000, 500_000)} --rotary-dim={turned} "
            f"--inplace={sampler.pick('false', 'false', 'true')} "
            f"{sampler.size(3)}x{sampler.size(9)}x{sampler.size(300)}x{2 * half}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        return (
            f"--tag={sampler.pick('abx', 'acbd')} --pairs={sampler.pick('half', 'adjacent')} "
            f"--position={sampler.size(30_000)} 1x{sampler.pick(4, 8, 12, 16, 32)}x"
            f"{63 + sampler.size(2048)}x{sampler.pick(64, 80, 96, 128)}"
        )
