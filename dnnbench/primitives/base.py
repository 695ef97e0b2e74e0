"""What the rest of the program knows of a primitive."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dnnbench.core.attributes import REDUCED_WEIGHTS, Attributes
from dnnbench.core.dtypes import BYTES, FLOATS, INTEGER_RANGES, NARROW, TYPES
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option, option_words
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives import find_driver
from dnnbench.primitives.sampler import Sampler

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.expected import Expected

DIRECTIONS = ("FWD_B", "FWD_D", "FWD_I", "BWD_D", "BWD_W", "BWD_WB", "BWD_DW")
NO_F64 = "data type f64 is not implemented"
_ACTIVATIONS = ("src", "src0", "src1", "src2", "src_add", "diff_dst", "dst")


def numbered_nouns(rank: int) -> tuple[str, ...]:
    return tuple(f"dim {dim} index" for dim in range(rank))


class Problem(ABC):
    """Frozen data."""

    driver: ClassVar[str]
    options: ClassVar[tuple[Option, ...]]
    # The tensors that may have a 4-bit or 8-bit float type, or a 4-bit integer one.
    narrow_tensors: ClassVar[tuple[str, ...]] = ()
    gives_4_bit_integers: ClassVar[bool] = False
    # Whether those same tensors may be f64.
    takes_f64: ClassVar[bool] = False
    # The reference takes this dimension and all later ones whole, however large they are.
    first_uncut_dim: ClassVar[int | None] = None
    # Whether its speed is quoted in GB/s on a machine where memory is its bound.
    unit_follows_bound: ClassVar[bool] = False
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

    def named_dims(self) -> dict[str, int]:
        """Its shape, by the keys of its descriptor. One without keys has d0, d1 and so on, of its
        first tensor."""
        text = self.descriptor(canonical=True).partition("eps")[0]
        if text[0].isdigit():
            return {f"d{dim}": int(n) for dim, n in enumerate(text.partition(":")[0].split("x"))}
        return {key: int(size) for key, size in re.findall(r"([a-z]+)(-?[0-9]+)", text)}

    def descriptor_with(self, name: str, size: int) -> str:
        """With one of `named_dims` changed. It may have no meaning."""
        dims, text = self.named_dims(), self.descriptor(canonical=True)
        if text[0].isdigit():
            dim, tensors = int(name[1:]), [each.split("x") for each in text.split(":")]
            for sizes in (each for each in tensors if each[dim : dim + 1] == [str(dims[name])]):
                sizes[dim] = str(size)
            return ":".join(map("x".join, tensors))
        # An axis deduces its output size, or else its padding.
        is_windowed = name[-1] in "dhw" and f"k{name[-1]}" in dims
        deduced = f"{'p' if name[0] == 'o' else 'o'}{name[-1]}" * is_windowed
        kept = (f"{key}{value}" for key, value in (dims | {name: size}).items() if key != deduced)
        return "".join([*kept, *text.partition("eps")[1:]])

    def nouns(self, tensor: str) -> tuple[str, ...]:
        """What a place along each of its dimensions is called, in a failure."""
        rank = len(self.tensors[tensor].dims)
        if tensor.endswith(("src", "dst")) and 1 < rank <= 5:
            return ("image", "channel", *("slice", "row", "column")[5 - rank :])
        is_per_channel = rank == 1 and not tensor.endswith(("src", "dst", "mean", "variance"))
        return ("channel",) if is_per_channel else numbered_nouns(rank)

    def shown_types(self) -> str:
        """Its --dt, or else its --sdt and --ddt."""
        values, own = self.values(), (o for o in self.options if o.name in ("dt", "sdt", "ddt"))
        return ":".join(option.show(values[option.name]) for option in own)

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
    def uncounted_ops(self) -> int:
        """About what a good kernel spends on arithmetic that `ops` leaves out."""
        return 0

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

    @property
    def overwritten(self) -> tuple[str, ...]:
        """The activations that a call changes."""
        names = {s.name if s.role == "updated" else s.shares for s in self.tensors.values()}
        return tuple(name for name in self.activations if name in names)

    def promised_range(self, name: str) -> tuple[int, int] | None:
        """What the user says of a tensor's values, beyond its type."""
        dtype = self.tensors[name].dtype
        if not (self.attributes.reduces_range and name.endswith("wei") and dtype in BYTES):
            return None
        return max(INTEGER_RANGES[dtype][0], REDUCED_WEIGHTS[0]), REDUCED_WEIGHTS[1]

    @property
    def line_dims(self) -> tuple[int, ...]:
        """The shape in which an activation's values change places for the later calls. They move
        along each axis by itself, so what a fill has arranged within a line still holds."""
        return (-1,)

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

    @property
    def has_f64(self) -> bool:
        return any(spec.dtype == "f64" for spec in self.tensors.values())

    def _validate_type(self, spec: TensorSpec) -> None:
        may_be_narrow = spec.name.removeprefix("diff_") in self.narrow_tensors
        if spec.dtype == "f64" and not (self.takes_f64 and may_be_narrow):
            raise Unsupported(NO_F64)
        is_exponent = spec.dtype == "e8m0" and not spec.name.endswith("_scale")
        if is_exponent or (spec.dtype in (*NARROW, "e8m0") and not may_be_narrow):
            raise Unsupported(f"data type {spec.dtype} is not implemented for {spec.name}")
        is_spaced = spec.dtype in NARROW and not spec.layout().is_dense
        is_quantized = spec.dtype in ("s4", "u4") and not self.gives_4_bit_integers
        if spec.role != "input" and (is_quantized or is_spaced):
            raise Unsupported(f"an output in {spec.dtype} is implemented for floats without gaps")

    def validate_post_ops(self, dtype: str) -> None:
        """For an output of this type."""
        for op in self.attributes.post_ops:
            if op.kind == "clip" and op.alpha > op.beta:
                raise InputError(f"{op} has its lower bound above its upper one")
            if op.name == "sum" and op.dtype and TYPES[op.dtype].bits != TYPES[dtype].bits:
                raise InputError(f"{op} cannot read {dtype} as a type of another size")
            if op.name == "sum" and op.dtype not in ("", dtype, *BYTES * (dtype in BYTES)):
                raise Unsupported(f"{op} reads {dtype} as another type")
            if op.name == "binarize" and dtype != "bin":
                raise InputError("binarize needs binconv with --dt=bin")
            if op.name == "dw":
                raise Unsupported("only conv takes a dw post-op")

    def validate_tensors(self) -> None:
        for spec in self.tensors.values():
            try:
                spec.layout()
            except InputError as error:
                raise InputError(f"{spec.name}: {error}") from None
            self._validate_type(spec)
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


class ProductProblem(Problem):
    """Its result is made of sums of products."""

    @property
    def factors(self) -> tuple[str, str]:
        """The two tensors whose elements are multiplied."""
        if self.is_forward:
            return "src", "wei"
        return ("diff_dst", "wei") if self.direction == "BWD_D" else ("src", "diff_dst")

    @property
    def result(self) -> str:
        if self.is_forward:
            return "dst"
        return "diff_src" if self.direction == "BWD_D" else "diff_wei"

    @property
    @abstractmethod
    def terms(self) -> int:
        """The most products in one sum."""

    @property
    def factor_type(self) -> str:
        types = {self.tensors[name].dtype for name in self.factors}
        if types <= {"bin", *INTEGER_RANGES}:
            return "binary" if "bin" in types else "int16" if "s16" in types else "int8"
        is_short = "bf16" in types or types.isdisjoint(FLOATS)
        return "bf16" if is_short or self.attributes.fpmath != "strict" else "f32"


class Numerics(NamedTuple):
    fill: "Callable[[Any, str, int], Tensors]"
    reference: "Callable[[Any, Tensors], dict[str, Expected]]"


@dataclass(frozen=True)
class Driver:
    """`options` are in the order of their product, the last varying fastest.

    `parse` turns a descriptor into a shape and a name; `build` adds one value of each option.
    `keys` are the descriptor's keys, which a YAML problem may also give one by one.
    `random` gives a line of a batch file, and `model_sized` one of the sizes that models have.
    `smaller` gives problems that differ from one in a single size, the boldest cuts first; some may
    have no meaning. `numerics` imports numpy, which only workers do.
    """

    name: str
    summary: str
    example: str
    keys: tuple[str, ...]
    options: tuple[Option, ...]
    parse: Callable[[str], tuple[Any, str]]
    build: Callable[[Any, Mapping[str, Any]], Problem]
    random: Callable[[Sampler], str]
    model_sized: Callable[[Sampler], str]
    smaller: Callable[[Any], Iterator[Problem]]
    numerics: Callable[[], Numerics]

    def option(self, name: str) -> Option | None:
        return next(
            (option for option in self.options if name in (option.name, option.alias)), None
        )
