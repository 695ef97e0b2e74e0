"""What the rest of the program knows of a primitive."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dnnbench.core.attributes import Attributes
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option, option_words
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives import find_driver
from dnnbench.primitives.sampler import Sampler

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.interval import Expected

DIRECTIONS = ("FWD_B", "FWD_D", "FWD_I", "BWD_D", "BWD_W", "BWD_WB", "BWD_DW")
_ACTIVATIONS = ("src", "src_add", "diff_dst", "dst")


class Problem(ABC):
    """Frozen data."""

    driver: ClassVar[str]
    options: ClassVar[tuple[Option, ...]]
    direction: str
    attributes: Attributes

    @abstractmethod
    def values(self) -> dict[str, Any]:
        """The value of each option, as `Driver.build` takes them."""

    @abstractmethod
    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        """With `canonical`, no key is left out."""

    def words(self, canonical: bool = False) -> list[str]:
        return option_words(self.options, self.values(), canonical)

    def __str__(self) -> str:
        """The options and descriptor that give this problem again."""
        return " ".join([*self.words(), self.descriptor()])

    def template_fields(self) -> dict[str, str]:
        """What benchdnn's --perf-template can print of it, by token."""
        values = self.values()
        return {o.name: o.show(values[o.name]) for o in self.options if o.name in values}

    @property
    def meaning(self) -> "Problem":
        """Without the choices that change no value. Problems of one meaning share a reference."""
        return self

    @property
    @abstractmethod
    def tensors(self) -> Mapping[str, TensorSpec]: ...

    @property
    @abstractmethod
    def ops(self) -> int: ...

    @property
    def unit(self) -> str:
        """What its speed is quoted in: GFLOPS, GOPS or GB/s."""
        return "GB/s"

    @property
    def is_forward(self) -> bool:
        return self.direction.startswith("FWD")

    @property
    def ops_are_effective(self) -> bool:
        """Whether the algorithm does fewer operations than `ops` counts."""
        return False

    @property
    def may_transform_weights(self) -> bool:
        return False

    @property
    def factor_type(self) -> str:
        """The narrowest that it may multiply in: f32, bf16, int16, int8 or binary."""
        return "f32"

    @property
    def sum_type(self) -> str:
        return "f32"

    @property
    def activations(self) -> tuple[str, ...]:
        """The inputs that may change from call to call. A backend may pack the others once."""
        specs = self.tensors.values()
        return tuple(s.name for s in specs if s.name in _ACTIVATIONS and s.role != "output")

    def settle(self, inputs: "Tensors") -> None:  # noqa: B027
        """Changes the activations, in place, where rounding could decide between two results."""

    @abstractmethod
    def validate(self) -> None:
        """Raises InputError if the problem has no meaning, Unsupported if we give it none."""

    @property
    def bytes(self) -> int:
        return sum(spec.bytes for spec in self.tensors.values())

    @property
    def is_empty(self) -> bool:
        return any(spec.elements == 0 for spec in self.tensors.values())

    def validate_tensors(self) -> None:
        for spec in self.tensors.values():
            try:
                spec.layout()
            except InputError as error:
                raise InputError(f"{spec.name}: {error}") from None
            if not TYPES[spec.dtype].is_implemented:
                raise Unsupported(f"data type {spec.dtype} is not implemented")
        if self.attributes.unmet_demand:
            raise Unsupported(f"--{self.attributes.unmet_demand} is not implemented")
        mode = self.attributes.accumulation
        if mode not in ("strict", "relaxed", "any", self.sum_type):
            raise Unsupported(f"--attr-acc-mode={mode}: these types are summed in {self.sum_type}")

    def fill(self, fill: str, seed: int) -> "Tensors":
        """Values for every tensor that is not a pure output."""
        return find_driver(self.driver).numerics().fill(self, fill, seed)

    def reference(self, inputs: "Tensors") -> "dict[str, Expected]":
        return find_driver(self.driver).numerics().reference(self, inputs)


class Numerics(NamedTuple):
    fill: "Callable[[Any, str, int], Tensors]"
    reference: "Callable[[Any, Tensors], dict[str, Expected]]"


@dataclass(frozen=True)
class Driver:
    """`options` are in the order of their product, the last varying fastest.

    `parse` turns a descriptor into a shape and a name; `build` adds one value of each option.
    `keys` are the descriptor's keys, which a YAML problem may also give one by one.
    `random` gives a line of a batch file. `smaller` gives problems that differ from one in a single
    size, the boldest cuts first; some may have no meaning. `numerics` imports numpy, which only
    workers do.
    """

    name: str
    summary: str
    example: str
    keys: tuple[str, ...]
    options: tuple[Option, ...]
    parse: Callable[[str], tuple[Any, str]]
    build: Callable[[Any, Mapping[str, Any]], Problem]
    random: Callable[[Sampler], str]
    smaller: Callable[[Any], Iterator[Problem]]
    numerics: Callable[[], Numerics]

    def option(self, name: str) -> Option | None:
        return next(
            (option for option in self.options if name in (option.name, option.alias)), None
        )
