from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.conv.shape import KEYS, ConvShape, parse_shape
from dnnbench.primitives.conv.shrink import smaller_shapes
from dnnbench.primitives.deconv.problem import OPTIONS, DeconvProblem
from dnnbench.primitives.deconv.random import line, model_sized
from dnnbench.primitives.layer import layer_fields


def _build(shape: ConvShape, values: Mapping[str, Any]) -> DeconvProblem:
    shape = replace(shape, mb=values["mb"]) if values["mb"] else shape
    return DeconvProblem(
        shape=shape, algorithm=values["alg"], wino_tile=values["wino-tile"], **layer_fields(values)
    )


def _smaller(problem: DeconvProblem) -> Iterator[DeconvProblem]:
    return (replace(problem, shape=each.mirrored) for each in smaller_shapes(problem.conv.shape))


def _numerics() -> Numerics:
    from dnnbench.primitives.conv import fill
    from dnnbench.primitives.deconv import reference

    return Numerics(fill.fill, reference.reference)


DRIVER = Driver(
    name="deconv",
    summary="Check and time deconvolutions (transposed convolutions).",
    example="--dir=FWD_I mb1ic128ih16oc64oh32kh4sh2ph1",
    keys=KEYS,
    options=OPTIONS,
    parse=partial(parse_shape, transposed=True),
    build=_build,
    random=line,
    smaller=_smaller,
    numerics=_numerics,
    model_sized=model_sized,
)
