from collections.abc import Mapping
from functools import partial
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import split_pair
from dnnbench.core.layout import Dims
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.prelu.problem import OPTIONS, PreluProblem
from dnnbench.primitives.prelu.random import line, model_sized
from dnnbench.primitives.prelu.shrink import smaller

_EXPECTED = "the data's and the slopes' dimensions, as in 8x64x56x56:1x64x1x1"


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
    parse=partial(split_pair, expected=_EXPECTED),
    build=_build,
    random=line,
    model_sized=model_sized,
    smaller=smaller,
    numerics=_numerics,
)
