"""What concat and sum share: any number of inputs, and a dst that may be left undescribed."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, TypeVar

from dnnbench.core.errors import InputError, warn
from dnnbench.core.layout import Dims
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import options as common
from dnnbench.spec.memory_bound import MemoryBoundProblem
from dnnbench.spec.problem import Problem
from dnnbench.spec.sampler import ALL_TYPES, SMALL_TAGS, TAGS, Sampler

UNDESCRIBED = "undef"
# oneDNN's arguments have numbers for this many.
MOST_INPUTS = 1024
Item = TypeVar("Item")


def one_for_each(
    name: str, default: str, parse: Callable[[str], Item], help: str, show: Callable[[Item], str]
) -> Option:
    return Option(
        name, default, lambda text: tuple(map(parse, text.split(":"))), help,
        lambda items: ":".join(map(show, items)),
    )  # fmt: skip


def for_each(name: str, items: Sequence[Item], count: int) -> Sequence[Item]:
    """A single value stands for all inputs."""
    if len(items) not in (1, count):
        raise InputError(f"--{name} has {len(items)} values for {count} inputs; give one, or each")
    return items if len(items) == count else [*items] * count


def _parse_dst_tag(text: str) -> str:
    return UNDESCRIBED if text.lower() == UNDESCRIBED else parse_tag(text)


SRC_TAGS = replace(
    one_for_each("stag", "abx", parse_tag, "One layout, or each input's, joined by colons.", str),
    is_layout=True,
)
DST_TYPE = common.data_type("ddt", "dst, unless --dtag is undef")
DST_TAG = Option(
    "dtag", UNDESCRIBED, _parse_dst_tag, "Layout of dst. With undef, it has input 0's type too."
)


class ManyInputsProblem(MemoryBoundProblem):
    takes_post_ops = False

    src_tags: tuple[str, ...]
    dst_type: str
    dst_tag: str

    @property
    @abstractmethod
    def inputs(self) -> Sequence[tuple[Dims, str]]:
        """The dimensions and the type of each."""

    @property
    @abstractmethod
    def dst_dims(self) -> Dims: ...

    @property
    @abstractmethod
    def factors(self) -> Sequence[float]:
        """What each input is multiplied by."""

    @property
    def ends(self) -> tuple[str, str]:
        return "src0", "dst"

    @property
    def sources(self) -> list[TensorSpec]:
        return [self.tensors[f"src{number}"] for number in range(len(self.inputs))]

    @property
    def result_type(self) -> str:
        return self.inputs[0][1] if self.dst_tag == UNDESCRIBED else self.dst_type

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        if self.dst_type not in (DST_TYPE.default, self.result_type):
            warn(f"--ddt={self.dst_type} is ignored, as in benchdnn; add --dtag=any to use it")
        are_alike = self.src_tags == self.src_tags[:1] * len(self.inputs)
        return self.but(src_tags=self.src_tags[:1]) if are_alike else self

    def shown_types(self) -> str:
        return ":".join([*dict.fromkeys(dtype for _, dtype in self.inputs), self.result_type])

    def own_tensors(self) -> Iterator[TensorSpec]:
        tags = self.src_tags
        for number, ((dims, dtype), tag) in enumerate(zip(self.inputs, cycle(tags))):
            spec = TensorSpec.data(f"src{number}", dims, dtype, tag)
            # An empty one has nothing that could change.
            yield spec if spec.elements else replace(spec, role="constant")
        tag = tags[0] if self.dst_tag in (ANY, UNDESCRIBED) else self.dst_tag
        yield replace(TensorSpec.data("dst", self.dst_dims, self.result_type, tag), role="output")

    def validate(self) -> None:
        if len(self.inputs) > MOST_INPUTS:
            raise InputError(f"{self.driver} takes at most {MOST_INPUTS} inputs")
        if ANY in for_each("stag", self.src_tags, len(self.inputs)):
            raise InputError(f"the inputs need layouts: abx, axb or a blocked one, not {ANY}")
        super().validate()

    @staticmethod
    def random_ends(sampler: Sampler, count: int, dtype: str) -> str:
        """The layouts, and the type of dst."""
        tag = sampler.choice(SMALL_TAGS)
        tags = ":".join(sampler.pick(*[tag] * 5, sampler.choice(SMALL_TAGS)) for _ in range(count))
        if sampler.random() < 0.4:
            return f"--stag={tags}"
        dtype = sampler.pick(dtype, sampler.choice(ALL_TYPES))
        return f"--stag={tags} --dtag={sampler.pick(tag, sampler.choice(TAGS))} --ddt={dtype}"
