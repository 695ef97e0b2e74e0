from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.core.attributes import POST_OPS, Attributes
from dnnbench.core.postops import parse_chain
from dnnbench.core.tags import ANY
from dnnbench.primitives.binconv.problem import FROM_THE_CHAIN, OPTIONS, BinconvProblem
from dnnbench.primitives.binconv.random import line, model_sized
from dnnbench.primitives.conv import driver as conv
from dnnbench.primitives.conv.shape import ConvShape

_BINARIZE = parse_chain("binarize")


def _build(shape: ConvShape, values: Mapping[str, Any]) -> BinconvProblem:
    dtype, chain = values["dt"], values[POST_OPS.name]
    binarizes = chain[-1:] == _BINARIZE
    if dtype == FROM_THE_CHAIN:
        dtype = "bin" if binarizes else "f32"
    if dtype == "bin" and not binarizes:
        chain += _BINARIZE
    return BinconvProblem(
        shape=replace(shape, mb=values["mb"]) if values["mb"] else shape,
        direction="FWD_I",
        types=("bin", "bin", dtype),
        tags=(ANY, ANY, values["dtag"]),
        attributes=Attributes(post_ops=chain),
        pad_value=values["pad-value"],
    )


DRIVER = replace(
    conv.DRIVER,
    name="binconv",
    summary="Check and time binary (XOR and popcount) convolutions.",
    example="--pad-value=0,-1 mb1ic64ih56oc64kh3ph1",
    options=OPTIONS,
    build=_build,
    random=line,
    model_sized=model_sized,
)
