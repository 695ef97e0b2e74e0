import re
from collections.abc import Mapping
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.values import parse_integer
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.prelu.problem import OPTIONS, PreluProblem
from dnnbench.primitives.prelu.random import line
from dnnbench.primitives.prelu.shrink import smaller

_DIMS = r"[0-9]+(?:x[0-9]+)*"


def _parse(text: str) -> tuple[tuple[Dims, Dims], str]:
    match = re.fullmatch(rf"({_DIMS}):({_DIMS})(?:_?n(.*))?", text, re.IGNORECASE | re.DOTALL)
    if not match:
        raise InputError(
            "expected the data's and the slopes' dimensions, as in 8x64x56x56:1x64x1x1"
        )
    data, slopes = (
        tuple(map(parse_integer, part.lower().split("x"))) for part in match.group(1, 2)
    )
    return (data, slopes + (1,) * (len(data) - len(slopes))), match[3] or ""


def _build(dims: tuple[Dims, Dims], values: Mapping[str, Any]) -> PreluProblem:
    attributes = Attributes.from_values(values)
    return PreluProblem(dims, values["dir"], values["sdt"], values["stag"], attributes)


def _numerics() -> Numerics:
    from dnnbench.primitives.prelu import fill, reference

    return Numerics(fill.fill, reference.reference)


DRIVER = Driver(
    name="prelu",
    summary="Check and time PReLUs.",
    example="--stag=abx:any,axb:any 8x64x56x56:1x64x1x1",
    keys=(),
    options=OPTIONS,
    parse=_parse,
    build=_build,
    random=line,
    smaller=smaller,
    numerics=_numerics,
)
