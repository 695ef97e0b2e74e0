"""The sizes of a model's inputs."""

import math
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.layout import Dims
from dnnbench.models.file import ModelFile
from dnnbench.models.given import Given
from dnnbench.models.problem import escaped

Sizes = list[int | str]
"""A dimension that is not known has its symbol, or a question mark."""
_UNNAMED = "?"
_MOST_LISTED = 12
# As Optimum names a language model's dimensions. Its "+ 1" stands for any number of new tokens.
BATCH, TOKENS, CACHED = "batch_size", "sequence_length", "past_sequence_length"
_ALL_TOKENS = ("total_sequence_length", f"{CACHED} + 1")


def sizes_of(described: Any) -> Sizes | None:
    tensor = described.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [d.dim_value if d.dim_value > 0 else d.dim_param or _UNNAMED for d in tensor.shape.dim]


def listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    more = len(names) - _MOST_LISTED
    return ", ".join(map(shorten, names[:_MOST_LISTED])) + f" and {more} more" * (more > 0)


def _shown(sizes: Iterable[int | str]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def symbols_of(file: ModelFile) -> list[str]:
    stated = (size for each in file.inputs.values() for size in sizes_of(each) or ())
    return list(dict.fromkeys(n for n in stated if isinstance(n, str) and n != _UNNAMED))


def known_name(file: ModelFile, typed: str) -> str | None:
    """Of an input or a dimension. A repro line has it escaped."""
    known = {*file.inputs, *symbols_of(file)}
    return next((name for name in (typed, unquote(typed)) if name in known), None)


class Model:
    """A file at one size. `symbols` are its named dimensions, and `resized` the inputs for which
    --shape has overruled a size that the file states."""

    def __init__(self, file: ModelFile, given: Given) -> None:
        self.file, self.inputs = file, file.inputs
        self.stated = {name: sizes_of(each) for name, each in self.inputs.items()}
        self._sizes, self._typed = dict(self.stated), set[str]()
        self.symbols: dict[str, int] = {}
        self._setters: dict[str, str] = {}
        self.resized: list[str] = []
        self._set_tokens(given)
        for name, dims in given.shapes:
            with at(f"--shape {name}={'x'.join(map(str, dims))}".replace(" =", " ")):
                self._set_shape(name, dims)
        for name, array in given.arrays.items():
            with at(f"--inputs {given.inputs}"):
                self._take_shape(name, array.shape)
        for name, values in given.values.items():
            self._take_count(name, len(values))
        if file.is_our_export or given.tokens is not None:
            self._complete_tokens()
        self.input_dims = {name: self._resolved(name) for name in self.inputs}

    def _set_tokens(self, given: Given) -> None:
        sizes = {"--tokens": (TOKENS, given.tokens), "--context": (CACHED, given.context)}
        for option, (symbol, size) in sizes.items():
            is_known = symbol in symbols_of(self.file)
            if size and not is_known:
                raise InputError(
                    f"{option} sets the dimension {symbol}, which it lacks; use --shape"
                )
            if size is not None and is_known:
                if any(name == symbol for name, _ in given.shapes):
                    raise InputError(f"give {option} or --shape {symbol}, not both")
                self.symbols[symbol], self._setters[symbol] = size, option

    def _complete_tokens(self) -> None:
        """One sequence, with nothing cached."""
        known = symbols_of(self.file)
        self.symbols = {
            n: size for n, size in ((BATCH, 1), (CACHED, 0)) if n in known
        } | self.symbols
        for name in (name for name in _ALL_TOKENS if name in known and TOKENS in self.symbols):
            self.symbols.setdefault(name, self.symbols[TOKENS] + self.symbols.get(CACHED, 0))

    def _set_shape(self, name: str, dims: Dims) -> None:
        symbols = symbols_of(self.file)
        if name in symbols and len(dims) == 1:
            self.symbols[name], self._setters[name] = dims[0], "--shape"
            return
        if name not in self.inputs and (name or len(self.inputs) != 1):
            known = listed(
                [*symbols, *self.inputs] if len(self.inputs) > 3 else [*self.inputs, *symbols]
            )
            raise InputError(f"expected INPUT=1x3x224x224 or SYMBOL=8; the model has {known}")
        name = name or next(iter(self.inputs))
        stated = self.stated[name] or dims
        if len(stated) != len(dims):
            raise InputError(f"this input has {len(stated)} dimensions")
        for old, new in zip(stated, dims, strict=True):
            self.resized += [name] * (isinstance(old, int) and old != new)
            if isinstance(old, str) and old != _UNNAMED and old not in self.symbols:
                self.symbols[old], self._setters[old] = new, "--shape"
        self._sizes[name] = list(dims)
        self._typed.add(name)

    def _take_shape(self, name: str, dims: Dims) -> None:
        wanted = list(dims) if (stated := self._sizes[name]) is None else stated
        pairs = list(zip(wanted, dims, strict=False))
        if len(wanted) != len(dims) or any(isinstance(a, int) and a != b for a, b in pairs):
            source = "--shape says" if name in self._typed else "the model takes"
            raise InputError(f"{name} is {_shown(dims)}, but {source} {_shown(wanted)}")
        for symbol, size in ((a, b) for a, b in pairs if isinstance(a, str) and a != _UNNAMED):
            setter = self._setters.setdefault(symbol, name)
            if self.symbols.setdefault(symbol, size) != size:
                raise InputError(
                    f"{name} makes {symbol} {size}, but {setter} makes it {self.symbols[symbol]}. "
                    f"If that is meant, add --shape {name}={'x'.join(map(str, dims))}"
                )
        self._sizes[name] = list(dims)

    def _take_count(self, name: str, count: int) -> None:
        """The number of values tells the size of one dimension, if the others are known or else
        are a batch in front of it."""
        sizes = self._sizes[name] if self._sizes[name] is not None else [_UNNAMED]
        known = [self._size_of(size) for size in sizes or ()]
        if known.count(None) == 2 and known[0] is None and count > 1:
            known[0] = 1
        if known.count(None) == 1 and (count > 1 or len(known) == 1 == len(self.inputs)):
            others = math.prod(size for size in known if size is not None)
            if others and not count % others:
                with at(f"--input {name}"):
                    self._take_shape(
                        name, tuple(count // others if n is None else n for n in known)
                    )

    def _size_of(self, size: int | str) -> int | None:
        """Exporters also name a dimension by a sum, as in `past_length + 1`."""
        if isinstance(size, int) or size in self.symbols:
            return size if isinstance(size, int) else self.symbols[size]
        terms = [
            int(term) if re.fullmatch("[0-9]{1,9}", term) else self.symbols.get(term)
            for term in map(str.strip, size.split("+"))
        ]
        return None if None in terms else sum(filter(None, terms))

    def dims_of(self, sizes: Sizes | None) -> Dims | None:
        known = [n for size in sizes or () if (n := self._size_of(size)) is not None]
        return tuple(known) if sizes is not None and len(known) == len(sizes) else None

    def _resolved(self, name: str) -> Dims | None:
        sizes = self._sizes[name]
        if sizes and self.dims_of(sizes) is None:
            unset = [n for n in symbols_of(self.file) if self._size_of(n) is None and "+" not in n]
            by_symbol = ",".join(f"{symbol}=SIZE" for symbol in unset)
            raise InputError(
                f"the input {name} is {_shown(sizes)}; give its sizes with "
                + "--tokens N, or with " * (TOKENS in unset)
                + f"--shape {name}=SIZExSIZE..."
                + f", or with --shape {by_symbol}" * bool(unset)
                + ", or its values with --inputs FILE.npz"
            )
        return self.dims_of(sizes)

    def shape_words(self) -> list[str]:
        """The --shape that gives these sizes again."""
        order = [name for name in symbols_of(self.file) if name in self.symbols]
        parts = [f"{escaped(name)}={self.symbols[name]}" for name in order]
        for name, dims in self.input_dims.items():
            if dims and dims != self.dims_of(self.stated[name]):
                parts.append(f"{escaped(name)}={'x'.join(map(str, dims))}")
        return [f"--shape={','.join(parts)}"] * bool(parts)
