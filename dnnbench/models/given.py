"""What the user says of a model's inputs: --shape, --input, --inputs, --tokens and --context."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.host import available_memory
from dnnbench.core.layout import Dims
from dnnbench.core.values import parse_integer, parse_number

_HOW_TO_SAVE = "save the inputs with numpy.savez(FILE, NAME=array, ...)"
_TRUTHS = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Given:
    """`shapes` are of inputs or of named dimensions, and `arrays` those of the file `inputs`."""

    shapes: Sequence[tuple[str, Dims]] = ()
    values: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    inputs: str | None = None
    arrays: Mapping[str, Array] = field(default_factory=dict)
    tokens: int | None = None
    context: int | None = None


def parse_sizes(text: str) -> Dims:
    return tuple(parse_integer(size.strip()) for size in re.split("[x,]", text.lower()))


def _parse_value(text: str) -> float:
    """Whole numbers stay exact, also beyond 53 bits."""
    if re.fullmatch(r"[+-]?[0-9]{1,20}", text):
        return int(text)
    return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else parse_number(text)


def parse_values(texts: Sequence[str]) -> dict[str, tuple[float, ...]]:
    found = {}
    for text in texts:
        with at(f"--input {shorten(text)}"):
            name, _, listed = text.rpartition("=")
            if not name:
                hint = "; for a file, give --inputs" * text.lower().endswith(".npz")
                raise InputError(f"expected NAME=VALUES, as in scales=0.667,1,0.8{hint}")
            items = re.split(r"\s*,\s*|\s+", listed.strip("[]() "))
            found[name.strip()] = tuple(map(_parse_value, items))
    return found


def _declared_bytes(archive: zipfile.ZipFile) -> Iterator[int]:
    """Of each array, by its header, which must not ask for more than the archive holds."""
    readers = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
    for member in archive.infolist():
        with archive.open(member) as file:
            if not member.filename.endswith(".npy"):
                raise InputError(f"{shorten(member.filename)} in it is no array; {_HOW_TO_SAVE}")
            shape, _, dtype = readers[np.lib.format.read_magic(file)[0] > 1](file)
        name, size = shorten(member.filename.removesuffix(".npy")), math.prod(shape)
        if dtype.kind not in "biuf":
            raise InputError(f"{name} holds {dtype}, not numbers; convert it with astype")
        if size * dtype.itemsize > member.file_size:
            raise InputError(f"{name} is cut short; save the file again")
        yield size * dtype.itemsize


def read_arrays(path: Path) -> dict[str, Array]:
    with at(f"--inputs {path}"):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(_declared_bytes(archive)) > available_memory():
                    raise InputError("its arrays are larger than the memory that is available")
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror or error}") from None
        except (zipfile.BadZipFile, ValueError, EOFError, zlib.error, RuntimeError) as error:
            raise InputError(f"not a whole .npz file ({error}); {_HOW_TO_SAVE}") from None
