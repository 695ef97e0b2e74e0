"""The options of the conv driver."""

import re
from functools import partial

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, OUTPUT_SCALE
from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import parse_word
from dnnbench.primitives import options

NO_BIAS = "undef"


def _parse_types(text: str) -> tuple[str, ...]:
    # The old --cfg runs three types together, and may end in _wino.
    joined = re.fullmatch(r"(b?[fsu][0-9]+)" * 3, text.lower().removesuffix("_wino"))
    names = joined.groups() if joined else text.lower().removesuffix("_wino").split(":")
    types = tuple(map(parse_dtype, names))
    if len(types) not in (1, 3):
        raise InputError("give one type or three, as in f32 or u8:s8:u8")
    return types * 3 if len(types) == 1 else types


def _parse_bias_type(text: str) -> str:
    return NO_BIAS if text.lower() == NO_BIAS else parse_dtype(text)


OPTIONS = (
    options.direction("FWD_B", "FWD_B, FWD_D, FWD_I, BWD_D, BWD_W or BWD_WB."),
    Option("dt", "f32", _parse_types, "One data type, or SRC:WEI:DST.", ":".join, alias="cfg"),
    Option("bia-dt", NO_BIAS, _parse_bias_type, "Gives FWD_D, FWD_I or BWD_W a bias."),
    options.tag("stag", "any", "src"),
    options.tag("wtag", "any", "the weights"),
    options.tag("dtag", "any", "dst"),
    options.strides("SRC:WEI:DST"),
    Option(
        "alg",
        "direct",
        partial(parse_word, "algorithm", words=("direct", "wino", "auto"), prefix="convolution_"),
        "direct, wino or auto.",
    ),
    OUTPUT_SCALE,
    *ATTRIBUTE_OPTIONS,
    options.MINIBATCH,
)
