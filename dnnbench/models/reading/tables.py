"""What the drivers' onnx.py files say about reading a model.

READERS has a reader for each operator. With READS_FIRST, their layers take the nodes around them
before any other can. SPECIAL_READERS has pairs of a test and a reader, for the nodes of an operator
that mean more where they stand; READS_FIRST holds for them too. SPELLED has the readers of
functions that are spelled out in several nodes, and EXPANSIONS restates nodes before any is read.
"""

from functools import cache
from typing import Any

from dnnbench.spec import DRIVERS, part_of


@cache
def of_all_drivers(table: str, first_only: bool = False) -> dict[str, Any]:
    parts = (vars(part) for name in DRIVERS if (part := part_of(name, "onnx")))
    wanted = (part for part in parts if part.get("READS_FIRST") or not first_only)
    return {key: reader for part in wanted for key, reader in part.get(table, {}).items()}
