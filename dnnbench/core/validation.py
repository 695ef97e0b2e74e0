"""Checks data from a file against a dataclass or a TypedDict."""

import re
from typing import TypeVar

from dnnbench.core.errors import InputError

Record = TypeVar("Record")


def validated(data: object, kind: type[Record], strict: bool = True) -> Record:
    """Unknown fields are ignored. Unless it is `strict`, text may stand for a number or a flag."""
    import msgspec  # Most runs read no stored file.

    try:
        return msgspec.convert(data, kind, strict=strict)
    except msgspec.ValidationError as error:
        message = re.sub(r"Object missing required field `(\w+)`", r"\1 is missing", str(error))
        raise InputError(message.replace("`$.", "`")) from None
