"""What a GGUF file says of itself. No weight is read."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from dnnbench.core.errors import InputError, shorten
from dnnbench.core.layout import Dims
from dnnbench.models.problem import refuse_lfs_pointer, shard_paths

_DAMAGED = (ValueError, LookupError, struct.error, RecursionError, OverflowError)
# Far more than any model has.
_MOST_KEYS, _MOST_TENSORS, _HIGHEST_RANK = 10_000, 100_000, 4
_LENGTH = struct.Struct("<Q")
_ARRAY_HEAD = struct.Struct("<IQ")


@dataclass(frozen=True)
class StoredTensor:
    """`dims` run slowest first, as ours do. `bytes` is 0 if the type is not known."""

    dims: Dims
    dtype: str
    offset: int
    bytes: int


class _Reader(gguf.GGUFReader):
    """The package's own trusts every count, fails on a type that it does not know, and takes
    seconds for a vocabulary, which is of no use here."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if offset + np.dtype(dtype).itemsize * int(count) > len(self.data):
            raise ValueError("it ends inside its header")
        return super()._get(offset, dtype, count, override_order)

    def _build_fields(self, offs: int, count: int) -> int:
        if self.byte_order != "I":
            raise ValueError("it is big-endian")
        if count > _MOST_KEYS or self.fields["GGUF.tensor_count"].contents() > _MOST_TENSORS:
            raise ValueError("it claims more keys or tensors than any model has")
        return super()._build_fields(offs, count)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data, end = self.data.data, orig_offs + _ARRAY_HEAD.size
        kind, count = _ARRAY_HEAD.unpack_from(data, orig_offs)
        if count > len(data) - end:
            raise ValueError("an array in its header is longer than the file")
        if kind != gguf.GGUFValueType.STRING:
            end += self._get(end, self.gguf_scalar_to_np[kind], count).nbytes
        for _ in range(count if kind == gguf.GGUFValueType.STRING else 0):
            end += _LENGTH.size + _LENGTH.unpack_from(data, end)[0]
        return end - orig_offs, [], [], []

    def _build_tensors(self, start_offs: int, fields: Any) -> None:
        self.stored: dict[str, StoredTensor] = {}
        for field in fields:
            *_, sizes, (code,), (offset,) = field.parts
            dims, kind = tuple(reversed(sizes.tolist())), _KINDS.get(int(code))
            values, size = gguf.GGML_QUANT_SIZES[kind] if kind is not None else (1, 0)
            if not 0 < len(dims) <= _HIGHEST_RANK or dims[-1] % values:
                raise ValueError(f"{shorten(field.name)} has the impossible shape {dims[:8]}")
            dtype = f"number {code}" if kind is None else kind.name.lower()
            size *= math.prod(dims) // values
            self.stored[field.name] = StoredTensor(dims, dtype, int(start_offs) + int(offset), size)


_KINDS = {kind.value: kind for kind in gguf.GGML_QUANT_SIZES}


def _check_extents(path: Path, tensors: Mapping[str, StoredTensor]) -> None:
    ordered = sorted(tensors.items(), key=lambda item: item[1].offset)
    for (name, first), (_, second) in pairwise(ordered):
        if first.offset + first.bytes > second.offset:
            raise InputError(f"{path} is damaged: {shorten(name)} is larger than its room")
    needed = max((each.offset + each.bytes for each in tensors.values()), default=0)
    if needed > (size := path.stat().st_size):
        raise InputError(
            f"{path} is cut short: its header needs {needed:,} bytes, and it has {size:,}; "
            "download it again"
        )


def _read(path: Path) -> tuple[dict[str, Any], dict[str, StoredTensor]]:
    """Its single values, and its tensors."""
    try:
        refuse_lfs_pointer(path)
        reader = _Reader(path)
        values = {name: field.contents() for name, field in reader.fields.items() if field.types}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except _DAMAGED as error:
        cause = "it ends inside its header" if isinstance(error, struct.error) else error
        raise InputError(
            f"{path} is not a GGUF file, or is damaged: {shorten(str(cause), 200)}. "
            "A download may have been cut short"
        ) from None
    _check_extents(path, reader.stored)
    return values, reader.stored


def _later_shards(path: Path, values: Mapping[str, Any]) -> list[Path]:
    count, paths = values.get("split.count", 1), shard_paths(path)
    if count in (0, 1):
        return []
    if len(paths) != count:
        raise InputError(f"{path} is one of {count} shards; name it NAME-00001-of-N.gguf again")
    if path != paths[0]:
        raise InputError(f"{path} is a later shard; give the first, {paths[0].name}")
    return paths[1:]


class GgufFile:
    """With all its shards."""

    def __init__(self, path: Path) -> None:
        self._values, self.tensors = _read(path)
        self.paths = [path, *_later_shards(path, self._values)]
        for shard in self.paths[1:]:
            self.tensors |= _read(shard)[1]
        self.architecture = str(self._values.get("general.architecture", ""))
        if not self.architecture or not self.tensors:
            raise InputError(f"{path} holds no model: it has no tensors, or no architecture")

    def number(self, key: str, default: float) -> float:
        """Of the architecture's own keys, such as block_count."""
        value = self._values.get(f"{self.architecture}.{key}")
        return value if isinstance(value, int | float) else default
