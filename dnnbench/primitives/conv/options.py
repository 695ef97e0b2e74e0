"""The options of the conv driver."""

from functools import partial

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, OUTPUT_SCALE, REDUCE_RANGE
from dnnbench.core.options import Option
from dnnbench.core.values import parse_word
from dnnbench.primitives import options
from dnnbench.primitives.conv.winograd import tile_option

_ALGORITHM = Option(
    "alg",
    "direct",
    partial(parse_word, "algorithm", words=("direct", "wino", "auto"), prefix="convolution_"),
    "direct, wino or auto.",
)
OPTIONS = (
    *options.OF_A_LAYER,
    options.strides("SRC:WEI:DST"),
    _ALGORITHM,
    tile_option(_ALGORITHM),
    OUTPUT_SCALE,
    *ATTRIBUTE_OPTIONS,
    REDUCE_RANGE,
    options.MINIBATCH,
)
