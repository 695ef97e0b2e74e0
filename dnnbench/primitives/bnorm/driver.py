from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import spatial_sizes, split_descriptor
from dnnbench.core.errors import InputError, at
from dnnbench.core.values import parse_f32, parse_integer
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.bnorm.problem import (
    DEBUGGING,
    DEFAULT_EPSILON,
    DEFAULT_MINIBATCH,
    OPTIONS,
    BnormProblem,
    BnormShape,
)
from dnnbench.primitives.bnorm.random import line, model_sized
from dnnbench.primitives.bnorm.shrink import smaller

_KEYS = ("mb", "ic", "id", "ih", "iw", "eps")


def _parse(text: str) -> tuple[BnormShape, str]:
    fields, name = split_descriptor(text, _KEYS)
    epsilon = parse_f32(fields.pop("eps")) if "eps" in fields else DEFAULT_EPSILON
    if epsilon < 0:
        raise InputError("eps cannot be negative")
    if "ic" not in fields:
        raise InputError("ic is missing, as in mb8ic64ih56")
    sizes = {"mb": DEFAULT_MINIBATCH}
    for key, value in fields.items():
        with at(key):
            sizes[key] = parse_integer(value, lowest=int(key == "ic"))
    dims = (sizes["mb"], sizes["ic"], *spatial_sizes(sizes))
    return BnormShape(dims, epsilon), name


def _build(shape: BnormShape, values: Mapping[str, Any]) -> BnormProblem:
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
    keys=_KEYS,
    options=OPTIONS,
    parse=_parse,
    build=_build,
    random=line,
    model_sized=model_sized,
    smaller=smaller,
    numerics=_numerics,
)
