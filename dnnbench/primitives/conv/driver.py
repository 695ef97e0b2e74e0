from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.attributes import OUTPUT_SCALE, modernised
from dnnbench.core.postops import parse_chain
from dnnbench.core.quantization import SCALES
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.conv import model_sized
from dnnbench.primitives.conv.options import OPTIONS
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.random import line
from dnnbench.primitives.conv.shape import KEYS, ConvShape, parse_shape
from dnnbench.primitives.conv.shrink import smaller
from dnnbench.primitives.layer import layer_fields


def _with_output_scale(problem: ConvProblem, text: str) -> ConvProblem:
    """The old --attr-oscale multiplies the bias too, which today only a post-op does."""
    (scale,), attributes = SCALES.parse(text), problem.attributes
    if problem.bias_type or problem.is_float or attributes.scales:
        first = parse_chain(f"linear:{scale.value:g}" if scale.is_single else "mul:f32:per_oc")
        return replace(
            problem, attributes=replace(attributes, post_ops=first + attributes.post_ops)
        )
    return replace(problem, attributes=replace(attributes, scales=(scale,)))


def _build(shape: ConvShape, values: Mapping[str, Any]) -> ConvProblem:
    problem = ConvProblem(
        shape=replace(shape, mb=values["mb"]) if values["mb"] else shape,
        strides=values["strides"],
        algorithm=values["alg"],
        wino_tile=values["wino-tile"],
        **layer_fields(values),
    )
    output_scale = modernised(values)[OUTPUT_SCALE.name]
    return _with_output_scale(problem, output_scale) if output_scale else problem


def _numerics() -> Numerics:
    from dnnbench.primitives.conv import fill, reference

    return Numerics(fill.fill, reference.reference)


DRIVER = Driver(
    name="conv",
    summary="Check and time convolutions.",
    example="--dt=f32,u8:s8:u8 mb1ic64ih56oc256kh1",
    keys=KEYS,
    options=OPTIONS,
    parse=parse_shape,
    build=_build,
    random=line,
    model_sized=model_sized.line,
    smaller=smaller,
    numerics=_numerics,
)
