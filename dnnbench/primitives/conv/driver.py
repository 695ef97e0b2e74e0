from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.attributes import OUTPUT_SCALE, Attributes, modernised
from dnnbench.core.errors import warn
from dnnbench.core.postops import parse_chain
from dnnbench.core.quantization import SCALES
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.conv.options import NO_BIAS, OPTIONS
from dnnbench.primitives.conv.problem import NARROW_INTEGERS, ConvProblem
from dnnbench.primitives.conv.random import line
from dnnbench.primitives.conv.shape import KEYS, ConvShape, parse_shape
from dnnbench.primitives.conv.shrink import smaller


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
    direction, (src, wei, dst), bias = values["dir"], values["dt"], values["bia-dt"]
    if direction in ("FWD_B", "BWD_WB", "BWD_D") and bias != NO_BIAS:
        warn(f"--bia-dt is ignored with --dir={direction}")
        bias = NO_BIAS
    if direction == "BWD_D" and {src, wei} <= set(NARROW_INTEGERS) and dst not in NARROW_INTEGERS:
        warn(
            f"with --dir=BWD_D the last type is the input's, so --dt={src}:{wei}:{dst} "
            f"is read as --dt={dst}:{wei}:{src}"
        )
        src, dst = dst, src
    problem = ConvProblem(
        shape=replace(shape, mb=values["mb"]) if values["mb"] else shape,
        direction=direction,
        types=(src, wei, dst),
        bias_option=bias,
        tags=(values["stag"], values["wtag"], values["dtag"]),
        strides=values["strides"],
        algorithm=values["alg"],
        attributes=Attributes.from_values(values),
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
    smaller=smaller,
    numerics=_numerics,
)
