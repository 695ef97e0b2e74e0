from collections.abc import Mapping
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import split_pair
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.primitives.base import Driver, Numerics
from dnnbench.primitives.matmul.options import OPTIONS
from dnnbench.primitives.matmul.problem import MatmulProblem
from dnnbench.primitives.matmul.random import line, model_sized
from dnnbench.primitives.matmul.shrink import smaller
from dnnbench.primitives.options import NO_BIAS

_HIGHEST_RANK = 12


def _parse(text: str) -> tuple[tuple[Dims, Dims], str]:
    (src, wei), name = split_pair(text, "MxK:KxN after any batch dimensions, as in 128x768:768x64")
    if not 2 <= len(src) <= _HIGHEST_RANK:
        raise InputError(f"src needs 2 to {_HIGHEST_RANK} dimensions, as in 1x768:768x64")
    if len(wei) > len(src):
        raise InputError("wei has more dimensions than src; put 1x before those of src")
    return (src, wei), name


def _build(dims: tuple[Dims, Dims], values: Mapping[str, Any]) -> MatmulProblem:
    has_bias = values["bia-dt"] != NO_BIAS
    return MatmulProblem(
        dims=dims,
        types=values["dt"],
        tags=(values["stag"], values["wtag"], values["dtag"]),
        strides=values["strides"],
        bias_option=values["bia-dt"],
        bias_mask=values["bia_mask"] if has_bias else MatmulProblem.bias_mask,
        runtime_masks=values["runtime_dims_masks"],
        encoding=values["encoding"],
        attributes=Attributes.from_values(values),
    )


def _numerics() -> Numerics:
    from dnnbench.primitives.matmul import fill, reference

    return Numerics(fill.fill, reference.reference)


DRIVER = Driver(
    name="matmul",
    summary="Check and time matrix multiplications.",
    example="--dt=f32,bf16 --wtag=any,ba 128x768:768x3072",
    keys=(),
    options=OPTIONS,
    parse=_parse,
    build=_build,
    random=line,
    smaller=smaller,
    numerics=_numerics,
    model_sized=model_sized,
)
