"""The way from packed bits to the tiles; kernels_c/binconv/binconv_api.h has the method."""

from functools import lru_cache

from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import BITS_PER_WORD
from dnnbench.core.values import ceil_div
from dnnbench.primitives.conv.direct import TABLE_BYTES, Source, plan_gemm
from dnnbench.primitives.conv.geometry import Geometry
from dnnbench.primitives.conv.route import Route, staging_layout
from dnnbench.primitives.conv.tiling import Bands

BITS_PER_NIBBLE = 4


@lru_cache(maxsize=64)
def find_bit_route(
    geometry: Geometry, arithmetic: str, target: Target, bands: Bands | None = None
) -> Route:
    dims, groups = geometry.input_dims, geometry.shape.groups
    if arithmetic == "nibbles":
        tables = groups * ceil_div(geometry.inputs, BITS_PER_NIBBLE)
        source = Source(staging_layout(dims, tables * TABLE_BYTES, "u8"), "u8")
    else:
        words = groups * ceil_div(geometry.inputs, BITS_PER_WORD)
        source = Source(Layout.from_tag((dims[0], words, *dims[2:]), "axb"), "bin")
    is_ready = arithmetic == "bits" and geometry.inputs % BITS_PER_WORD == 0
    plan = plan_gemm(geometry, source, arithmetic, target, bands)
    return Route(geometry, arithmetic, source, "no" if is_ready else "whole", 0, plan)
