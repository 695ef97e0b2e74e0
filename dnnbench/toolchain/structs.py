"""Fills C structs and tables from Python values, by the names that the headers give."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from dnnbench.core.errors import Unsupported
from dnnbench.toolchain.tree import OTHER_VERSION


@cache
def _field_types(ctype: Any) -> dict[str, Any]:
    return {name: field.type for name, field in ctype.fields}


@cache
def table_type(ctype: Any) -> np.dtype[Any]:
    """numpy's type for int64_t, or for a struct or an array of such things."""
    if ctype.kind == "struct":
        return np.dtype([(name, table_type(each)) for name, each in _field_types(ctype).items()])
    if ctype.kind == "array":
        return np.dtype((table_type(ctype.item), ctype.length))
    return np.dtype({"int64_t": np.int64, "int32_t": np.int32}[ctype.cname])


def _table(ctype: Any, rows: Any) -> Any:
    wanted = table_type(ctype)
    if sorted(rows.dtype.names or ()) != sorted(wanted.names or ()):
        raise Unsupported(f"{ctype.cname} does not have {rows.dtype.names}: {OTHER_VERSION}")
    return np.ascontiguousarray(rows[list(wanted.names)] if wanted.names else rows, wanted)


def _value(ffi: Any, ctype: Any, value: Any, owned: list[Any]) -> Any:
    if ctype.kind == "struct":
        types = _field_types(ctype)
        if unknown := value.keys() - types.keys():
            raise Unsupported(f"{ctype.cname} lacks {min(unknown)}: {OTHER_VERSION}")
        return {name: _value(ffi, types[name], each, owned) for name, each in value.items()}
    if ctype.kind == "enum":
        return ffi.integer_const(value)
    if ctype.kind == "array":
        return [_value(ffi, ctype.item, each, owned) for each in value]
    if ctype.kind == "function":
        return ffi.cast(ctype, value and value())
    if ctype.kind != "pointer":
        return value
    if isinstance(value, list):
        return new_structs(ffi, ctype.item.cname, value, owned)
    if isinstance(value, np.ndarray):
        owned.append(_table(ctype.item, value))
        return ffi.cast(ctype, owned[-1].ctypes.data)
    if isinstance(value, bytes):
        owned.append(value := ffi.new("char[]", value))
    return ffi.cast(ctype, value)


def fill_struct(ffi: Any, struct: Any, fields: Mapping[str, Any], owned: list[Any]) -> None:
    """A struct is a dict, an enum a name, and a function something that gives it. A pointer is an
    address, or else bytes, a table or a list of dicts, which `owned` then keeps alive."""
    for name, value in _value(ffi, ffi.typeof(struct), fields, owned).items():
        setattr(struct, name, value)


def new_structs(ffi: Any, ctype: str, rows: Sequence[Mapping[str, Any]], owned: list[Any]) -> Any:
    values = [_value(ffi, ffi.typeof(ctype), row, owned) for row in rows]
    owned.append(ffi.new(f"{ctype}[]", values))
    return owned[-1]
