"""What the rest of the program knows of an operation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import Field, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCED_WEIGHTS, Attributes
from dnnbench.core.descriptor import KEY_AND_NUMBER
from dnnbench.core.dtypes import BLOCK_TYPES, BYTES, INTEGER_RANGES, NARROW, TYPES
from dnnbench.core.errors import InputError, Unsupported, at, shorten
from dnnbench.core.options import Option, option_words
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec import part_of
from dnnbench.spec.sampler import Sampler

if TYPE_CHECKING:
    from dnnbench.core.arrays import Tensors
    from dnnbench.core.expected import Expected

DIRECTIONS = ("FWD_B", "FWD_D", "FWD_I", "BWD_D", "BWD_W", "BWD_WB", "BWD_DW")
NO_F64 = "data type f64 is not implemented"


P = TypeVar("P", bound="Problem")


def numbered_dims(rank: int) -> tuple[str, ...]:
    return tuple(f"dim {dim} index" for dim in range(rank))


def option(*options: Option) -> Any:
    """A field of a Problem, which holds the option's value. That of several is a tuple."""
    defaults = tuple(each.default_values[0] for each in options)
    return field(default=defaults if len(options) > 1 else defaults[0], metadata={"row": options})


def attribute_options(*options: Option, skips: str = "") -> Any:
    """The field `attributes`, from these --attr options or else from the usual ones. Help leaves
    out those that the driver `skips`, as in "scales post-ops". Batches may still hold them."""
    unlisted = {f"attr-{name}" for name in skips.split()}
    row = tuple(
        replace(each, hidden=True) if each.name in unlisted else each
        for each in options or ATTRIBUTE_OPTIONS
    )
    return field(default=Attributes(), metadata={"row": row})


class Problem(ABC):
    """A driver is a frozen dataclass that derives from this one, and a problem is its instance.

    Its fields are the `shape`, and then the table of its options, in the order of their product:
    the last varies fastest. Parsing, printing, help, YAML and shrinking follow from that table.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    # For its help and the manual's reference: the descriptor, the maths and the limits.
    details: ClassVar[str]
    example: ClassVar[str]
    # The descriptor's, which a YAML problem may also give one by one.
    keys: ClassVar[tuple[str, ...]] = ()
    # Those of them that are no sizes, and may have fractions.
    decimal_keys: ClassVar[tuple[str, ...]] = ()
    # Its own tokens of --perf-template.
    template_tokens: ClassVar[tuple[str, ...]] = ()
    options: ClassVar[tuple[Option, ...]]
    _table: ClassVar[dict[str, tuple[Option, ...]]]
    # Whether its text is enough to make it again, in another process.
    has_descriptor: ClassVar[bool] = True
    # The layout in which a runtime gets data whose own is left open.
    usual_tag: ClassVar[str] = "abx"
    # The tensors that may have a 4-bit or 8-bit float type, or a 4-bit integer one.
    narrow_tensors: ClassVar[tuple[str, ...]] = ()
    # Those that may have one of GGUF's block types.
    block_tensors: ClassVar[tuple[str, ...]] = ()
    gives_4_bit_integers: ClassVar[bool] = False
    # Whether those same tensors may be f64.
    takes_f64: ClassVar[bool] = False
    # The reference takes this dimension and all later ones whole, however large they are.
    first_uncut_dim: ClassVar[int | None] = None
    # Whether its speed is quoted in GB/s on a machine where memory is its bound.
    unit_follows_bound: ClassVar[bool] = False

    shape: Any
    direction: str = "FWD_I"
    attributes: Attributes = Attributes()
    in_place: bool = False

    def __init_subclass__(cls) -> None:
        fields = {name: each for name, each in vars(cls).items() if isinstance(each, Field)}
        if fields:
            cls._table = {name: each.metadata["row"] for name, each in fields.items()}
            cls.options = tuple(chain(*cls._table.values()))
            cls.name = cls.__name__.removesuffix("Problem").lower()

    @classmethod
    def find_option(cls, name: str) -> Option | None:
        return next((each for each in cls.options if name in (each.name, each.alias)), None)

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Any, str]:
        """Of a descriptor. Also gives the name at its end."""
        raise NotImplementedError

    @abstractmethod
    def show_shape(self, canonical: bool) -> str:
        """With `canonical`, no key is left out."""

    @staticmethod
    def with_minibatch(shape: Any, size: int) -> Any:
        return replace(shape, mb=size)

    def smaller_shapes(self) -> Iterator[Any]:
        """They differ from its own in one size, the boldest cuts first. Some may be invalid."""
        raise NotImplementedError

    @staticmethod
    def random(sampler: Sampler) -> str:
        """A small problem, as a line of a batch file."""
        raise NotImplementedError

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        """Likewise, one of the sizes that models have."""
        raise NotImplementedError

    @classmethod
    def build(cls, shape: Any, values: Mapping[str, Any]) -> "Problem":
        """From one value of each option."""
        fields = {"shape": cls.with_minibatch(shape, values["mb"]) if values.get("mb") else shape}
        for name, row in cls._table.items():
            own = tuple(values[each.name] for each in row)
            if name == "attributes":
                fields[name] = Attributes.from_values(values)
            elif name != "minibatch":
                fields[name] = own if len(own) > 1 else own[0]
        return cls(**fields).normalized(values)

    @classmethod
    def from_texts(cls, descriptor: str, texts: Mapping[str, str]) -> "Problem":
        """`texts` are options as typed. Those that it lacks are ignored."""
        with at(shorten(descriptor)):
            shape, _ = cls.parse_shape(descriptor)
        values = {each.name: each.parse_list(texts.get(each.name, ""))[0] for each in cls.options}
        return cls.build(shape, values)

    def normalized(self, values: Mapping[str, Any]) -> "Problem":
        """In one spelling, where its options allow several."""
        return self

    def but(self: P, **fields: Any) -> P:
        return replace(self, **fields)  # type: ignore[type-var]

    def values(self) -> dict[str, Any]:
        """Of its options, as `build` takes them. An attribute with its default may be absent."""
        values: dict[str, Any] = {}
        for name, row in self._table.items():
            own = getattr(self, name)
            if name == "attributes":
                values |= own.values()
            elif name != "minibatch":
                values |= zip((o.name for o in row), own if len(row) > 1 else [own], strict=True)
        return values

    def parameters(self) -> dict[str, Any]:
        """What a plug-in is told besides its options and tensors, by the names in dnnbench.h."""
        return {}

    def smaller(self) -> Iterator["Problem"]:
        """With a smaller shape, one option back at its default, or one of its terms dropped."""
        yield from (self.but(shape=shape) for shape in self.smaller_shapes())
        values = {each.name: each.default_values[0] for each in self.options} | self.values()
        for each in self.options:
            own = values[each.name]
            fewer = (own[:i] + own[i + 1 :] for i in range(each.has_terms and len(own)))
            for plainer in (v for v in (each.default_values[0], *fewer) if v != own):
                yield self.build(self.shape, {**values, each.name: plainer})

    @property
    def driver(self) -> str:
        return self.name

    def descriptor(self, name: str = "", canonical: bool = False) -> str:
        text = self.show_shape(canonical)
        return text + (name and f"{'_' * text[0].isdigit()}n{name}")

    def words(self, canonical: bool = False) -> list[str]:
        return option_words(self.options, self.values(), canonical)

    def __str__(self) -> str:
        """The options and descriptor that give this problem again."""
        return " ".join([*self.words(), self.descriptor()])

    def template_fields(self) -> dict[str, str]:
        """What benchdnn's --perf-template can print of it, by token."""
        values = self.values()
        own = {o.name: o.show(values[o.name]) for o in self.options if o.name in values}
        usual = {"sdt": own.get("dt", ""), "stag": own.get("tag", ""), "dir": self.direction}
        return usual | own | {"DESC": ",".join(map(str, self.template_sizes()))}

    def template_sizes(self) -> Iterable[object]:
        return [self.descriptor()]

    def named_dims(self) -> dict[str, int]:
        """Its shape, by the keys of its descriptor. One without keys has d0, d1 and so on, of its
        first tensor."""
        text = self.descriptor(canonical=True)
        if text[0].isdigit():
            return {f"d{dim}": int(n) for dim, n in enumerate(text.partition(":")[0].split("x"))}
        pairs = KEY_AND_NUMBER.findall(text)
        return {key: int(size) for key, size in pairs if key not in self.decimal_keys}

    def descriptor_with(self, name: str, size: int) -> str:
        """With one of `named_dims` changed. It may be invalid."""
        dims, text = self.named_dims(), self.descriptor(canonical=True)
        if text[0].isdigit():
            dim, tensors = int(name[1:]), [each.split("x") for each in text.split(":")]
            for sizes in (each for each in tensors if each[dim : dim + 1] == [str(dims[name])]):
                sizes[dim] = str(size)
            return ":".join(map("x".join, tensors))
        # An axis deduces its output size, or else its padding.
        is_windowed = name[-1] in "dhw" and f"k{name[-1]}" in dims
        deduced = f"{'p' if name[0] == 'o' else 'o'}{name[-1]}" * is_windowed
        fields = dict(KEY_AND_NUMBER.findall(text)) | {name: size}
        return "".join(f"{key}{value}" for key, value in fields.items() if key != deduced)

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        """What a place along each of its dimensions is called, in a failure."""
        spec = self.tensors[tensor]
        rank = len(spec.dims)
        if spec.is_data and 1 < rank <= 5:
            return ("image", "channel", *("slice", "row", "column")[5 - rank :])
        is_per_channel = rank == 1 and not spec.is_data and tensor not in ("mean", "variance")
        return ("channel",) if is_per_channel else numbered_dims(rank)

    def shown_types(self) -> str:
        """Its --dt, or else its --sdt and --ddt."""
        values, own = self.values(), (o for o in self.options if o.name in ("dt", "sdt", "ddt"))
        return ":".join(option.show(values[option.name]) for option in own)

    @property
    def without_layouts(self) -> "Problem":
        """Problems that differ only in what this leaves out share a reference."""
        layouts = (name for name, row in self._table.items() if row[0].is_layout)
        return self.but(**{name: getattr(type(self), name) for name in layouts})

    @abstractmethod
    def declare_tensors(self) -> Iterable[TensorSpec]: ...

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        return {spec.name: spec for spec in self.declare_tensors()}

    @property
    def activations(self) -> tuple[str, ...]:
        """The inputs that may change from call to call."""
        return tuple(n for n, spec in self.tensors.items() if spec.role in ("activation", "state"))

    @property
    def indices(self) -> tuple[str, ...]:
        """The inputs whose values must stay within their range."""
        return ()

    @property
    def forward_pass(self) -> "Problem":
        """Of a backward problem."""
        return self.but(direction="FWD_D", **({"in_place": False} if self.in_place else {}))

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
    def needed_ops(self) -> int:
        """For the roof, where `ops` follows a convention that counts others."""
        return self.ops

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
    def rounds_activations(self) -> bool:
        """Whether a kernel rounds float activations to 8 bits, in blocks, and multiplies those."""
        return False

    @property
    def has_small_products(self) -> bool:
        """Whether several of its integer products can be summed in 16 bits."""
        return False

    @property
    def sum_type(self) -> str:
        return "f32"

    @property
    def overwritten(self) -> tuple[str, ...]:
        """The activations that a call changes."""
        names = {s.name if s.role == "state" else s.shares for s in self.tensors.values()}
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

    def avoid_ties(self, inputs: "Tensors") -> None:  # noqa: B027
        """Changes the activations, in place, where rounding could decide between two results."""

    @abstractmethod
    def validate(self) -> None:
        """Raises InputError if it is invalid, and Unsupported if it is not implemented."""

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
        if spec.dtype in BLOCK_TYPES and spec.name not in self.block_tensors:
            raise Unsupported(f"data type {spec.dtype} is only for the weights of a matmul")
        if spec.dtype == "f64" and not (self.takes_f64 and may_be_narrow):
            raise Unsupported(NO_F64)
        is_exponent = spec.dtype == "e8m0" and not spec.name.endswith("_scale")
        if is_exponent or (spec.dtype in (*NARROW, "e8m0") and not may_be_narrow):
            raise Unsupported(f"data type {spec.dtype} is not implemented for {spec.name}")
        is_spaced = spec.dtype in NARROW and not spec.layout().is_dense
        is_quantized = spec.dtype in ("s4", "u4") and not self.gives_4_bit_integers
        if spec.is_written and (is_quantized or is_spaced):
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
        inputs: Tensors = part_of(self.driver, "reference").fill(self, fill, seed)
        return inputs

    def reference(self, inputs: "Tensors") -> "dict[str, Expected]":
        return dict(part_of(self.driver, "reference").reference(self, inputs))

    def weakness(self, inputs: "Tensors", expected: "Mapping[str, Expected]") -> str | None:
        """Why a wrong kernel could pass on these inputs."""
        return None

    def mend_for(self, error: float, expected: "Expected") -> str | None:
        """An option under which a result that is this far off might be right."""
        return None


Driver = type[Problem]
