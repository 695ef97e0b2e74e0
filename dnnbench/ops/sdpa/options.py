"""The options of the sdpa driver."""

from dataclasses import replace
from functools import partial

from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import format_f32, parse_f32, parse_integer, parse_word
from dnnbench.spec import options

TOP_LEFT, BOTTOM_RIGHT = "causal_top_left", "causal_bottom_right"
BUFFERS = ("buffer", "buffer_2d", "buffer_1d")
MASKS = ("none", *BUFFERS, TOP_LEFT, BOTTOM_RIGHT)
# To benchdnn they are three ways of passing one value.
USUAL_SCALES = ("library", "mul", "div")


def _parse_types(text: str) -> tuple[str, ...]:
    types = tuple(map(parse_dtype, text.split(":")))
    if len(types) not in (1, 4):
        raise InputError("give one type or four, as in f32 or f32:f16:f16:f32")
    return types * 4 if len(types) == 1 else types


def _parse_size(text: str) -> float:
    if not 0 <= (value := parse_f32(text)) < float("inf"):
        raise InputError("it must be finite, and not negative")
    return value


def _parse_scale(text: str) -> str:
    if text[0].isalpha():
        return parse_word("scale", text, USUAL_SCALES)
    if not (value := _parse_size(text)):
        raise InputError("it cannot be 0")
    return format_f32(value)


DIRECTION = options.direction("FWD_I", "FWD_I, FWD_D (training) or BWD_D.")
TYPES = Option("dt", "f32", _parse_types, "One data type, or Q:K:V:DST.", ":".join)
TAGS = (
    options.tag("qtag", "abx", "q"),
    replace(options.tag("ktag", "abx", "k"), help="Layout of k. Frameworks have abdc."),
    options.tag("vtag", "abx", "v"),
    options.tag("dtag", "abx", "dst"),
)
MASK_TYPE = replace(options.data_type("mdt", "a mask buffer"), rank=1)
MASK = Option("mask", "none", partial(parse_word, "mask", words=MASKS), f"{', '.join(MASKS)}.")
SCALE = Option(
    "scale", "library", _parse_scale,
    "What the scores are multiplied by. library, mul and div all mean 1 / sqrt(D).", rank=1,
)  # fmt: skip
WINDOW = Option(
    "window", "0", parse_integer, "A query sees only keys less than this far away. 0 for all.",
    rank=1, canonical=None,
)  # fmt: skip
SOFTCAP = Option(
    "softcap", "0", _parse_size, "Scores become X * tanh(score / X). 0 for none.", format_f32,
    rank=1, canonical=None,
)  # fmt: skip
