from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.descriptor import spatial_sizes, split_descriptor
from dnnbench.core.errors import InputError, at
from dnnbench.core.values import parse_integer
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.ip.problem import DEFAULT_MINIBATCH, OPTIONS, IpProblem, IpShape
from dnnbench.primitives.ip.random import line, model_sized
from dnnbench.primitives.layer import layer_fields
from dnnbench.primitives.shrinking import smaller_dims

_KEYS = ("mb", "ic", "oc", "id", "ih", "iw")


def _parse(text: str) -> tuple[IpShape, str]:
    fields, name = split_descriptor(text, _KEYS)
    sizes = {"mb": DEFAULT_MINIBATCH}
    for key, value in fields.items():
        with at(key):
            sizes[key] = parse_integer(value, lowest=int(key in ("ic", "oc")))
    for key in ("ic", "oc"):
        if key not in sizes:
            raise InputError(f"{key} is missing, as in mb32ic2048oc1000")
    return IpShape(sizes["mb"], sizes["oc"], sizes["ic"], spatial_sizes(sizes)), name


def _build(shape: IpShape, values: Mapping[str, Any]) -> IpProblem:
    shape = replace(shape, mb=values["mb"]) if values["mb"] else shape
    return IpProblem(shape=shape, **layer_fields(values))


def _smaller(problem: IpProblem) -> Iterator[IpProblem]:
    shape = problem.shape
    if shape.spatial:
        yield replace(problem, shape=replace(shape, spatial=shape.spatial[1:]))
    for mb, oc, ic, *spatial in smaller_dims((shape.mb, shape.oc, shape.ic, *shape.spatial)):
        yield replace(problem, shape=IpShape(mb, oc, ic, tuple(spatial)))


def _numerics() -> Numerics:
    from dnnbench.primitives.ip import numerics

    return Numerics(numerics.fill, numerics.reference)


DRIVER = Driver(
    name="ip",
    summary="Check and time inner products (fully connected layers).",
    example="--dir=FWD_B,BWD_D,BWD_WB mb32ic2048oc1000",
    keys=_KEYS,
    options=OPTIONS,
    parse=_parse,
    build=_build,
    random=line,
    smaller=_smaller,
    numerics=_numerics,
    model_sized=model_sized,
)
