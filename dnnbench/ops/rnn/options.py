"""The options of rnn."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.values import parse_boolean, parse_integer, parse_word
from dnnbench.spec import options as common

RNN, LSTM = "VANILLA_RNN", "VANILLA_LSTM"
GATES = {RNN: 1, LSTM: 4, "VANILLA_GRU": 3, "LBR_GRU": 3, "VANILLA_AUGRU": 3, "LBR_AUGRU": 3}
DIRECTIONS = ("left2right", "right2left", "concat", "sum")
_LAYOUT_NAMES = {"tnc": "abc", "ntc": "bac", "ldigo": "abcde", "ldgoi": "abdec"}


class Types(NamedTuple):
    """`cell` is that of the bias and of an LSTM's cell state."""

    src: str
    states: str
    dst: str
    weights: str
    cell: str


TYPES = {
    **{name: Types(*[name] * 5) for name in ("f32", "bf16", "f16")},
    **{f"{name}f32": Types(name, name, name, name, "f32") for name in ("bf16", "f16")},
    **{
        f"{states}{byte}{states}{dst}": Types(byte, states, dst, "s8", "f32")
        for byte in ("u8", "s8")
        for states in (byte, "f32")
        for dst in (byte, "f32")
    },
}


def _parse_tags(text: str) -> tuple[str, str, str]:
    tags = [parse_tag(_LAYOUT_NAMES.get(each.lower(), each)) for each in text.split(":")]
    if len(tags) not in (1, 3):
        raise InputError("give one layout, or SRC:WEI:DST")
    return (tags[0], tags[1], tags[2]) if len(tags) == 3 else (tags[0], ANY, tags[0])


def _word(name: str, words: tuple[str, ...], text: str) -> Option:
    return Option(name, words[0], partial(parse_word, name, words=words), text)


def _boolean(name: str, default: str, text: str) -> Option:
    return Option(name, default, parse_boolean, text, common.show_boolean)


PROPAGATION = replace(common.direction("FWD_I", "FWD_I, FWD_D (training) or BWD_DW."), alias="prop")
CONFIGURATION = replace(
    _word(
        "dt",
        tuple(TYPES),
        "f32, bf16, f16, bf16f32, f16f32, or int8 as in u8u8u8u8 or f32s8f32f32.",
    ),
    alias="cfg",
)
TAGS = Option(
    "tag", ANY, _parse_tags, "Layouts, as SRC:WEI:DST: abc or bac, and abcde or abdec.", ":".join,
    is_layout=True,
)  # fmt: skip
ALGORITHM = common.algorithm(RNN, GATES)
DIRECTION = _word("direction", DIRECTIONS, "left2right, right2left, concat or sum.")
ACTIVATION = _word(
    "activation", ("RELU", "TANH", "LOGISTIC", "UNDEF"), "Of VANILLA_RNN: RELU, TANH or LOGISTIC."
)
SLOPE = common.number("alpha", "0.9", "The slope of RELU below zero.")
SKIPS_NONLINEAR = replace(_boolean("skip-nonlinear", "false", "Only false runs."), hidden=True)
FLAGS = common.flags("O", "O overwrites the weights' gradients, which are otherwise added to.")
PEEPHOLE = _boolean("with-peephole", "false", "An LSTM's gates see its cell state.")
PROJECTION = _boolean("with-projection", "false", "An LSTM's result is projected to dic channels.")
SCALING = _word("scaling", ("common", "per_oc"), "Scales of int8 weights: common or per_oc.")
PROJECTION_SCALING = replace(SCALING, name="scaling-proj", hidden=True)
IS_DENSE = replace(
    _boolean("trivial-strides", "true", "false leaves gaps between the rows."), is_layout=True
)
SIZES = tuple(
    Option(name, "0", parse_integer, f"The {what}, in place of the descriptor's.", canonical=None)
    for name, what in (("l", "layers"), ("t", "time steps"))
)
