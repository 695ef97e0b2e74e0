from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.bnorm.problem import DEBUGGING, OPTIONS, BnormProblem
from dnnbench.primitives.bnorm.random import line, model_sized
from dnnbench.primitives.bnorm.shape import KEYS, NormShape, parse_shape
from dnnbench.primitives.bnorm.shrink import smaller


def _build(shape: NormShape, values: Mapping[str, Any]) -> BnormProblem:
    return BnormProblem(
        shape=replace(shape, dims=(values["mb"], *shape.dims[1:])) if values["mb"] else shape,
        direction=values["dir"],
        dtype=values["dt"],
        tag=values["tag"],
        strides=values["strides"],
        flags=values["flags"],
        attributes=Attributes.from_values(values),
        in_place=values["inplace"],
        debugging=tuple((name, values[name]) for name in DEBUGGING),
    )


def _numerics() -> Numerics:
    from dnnbench.primitives.bnorm import fill, reference

    return Numerics(fill.fill, reference.reference)


DRIVER = Driver(
    name="bnorm",
    summary="Check and time batch normalizations.",
    example="--dir=FWD_D,BWD_DW --flags=CH mb8ic64ih56",
    keys=KEYS,
    options=OPTIONS,
    parse=parse_shape,
    build=_build,
    random=line,
    model_sized=model_sized,
    smaller=smaller,
    numerics=_numerics,
)
