"""The grammar of binconv."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

from dnnbench.core.attributes import POST_OPS, Attributes
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.postops import Chain, parse_chain, show_chain
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.ops.conv import model_sized as real_valued
from dnnbench.ops.conv.random import descriptor
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec import options as common
from dnnbench.spec.problem import Problem, attribute_options, option
from dnnbench.spec.sampler import TAGS, Sampler

FROM_THE_CHAIN = "auto"


def _parse_possible_chain(text: str) -> Chain:
    chain = parse_chain(text)
    names = [op.name for op in chain]
    if names.count("sum") > 1:
        raise InputError("a chain can have only one sum")
    if "binarize" in names[:-1]:
        raise InputError("binarize must come last, since only bits are left after it")
    if "binarize" in names and "sum" in names:
        raise InputError("sum cannot go with binarize: the output's old values are bits")
    if "binarize" in names and "dw" in names:
        raise InputError("a chain ends with binarize or with dw, not both")
    return chain


def _parse_types(text: str) -> tuple[str, str, str]:
    words = ("f32", "s32", "s8", "u8", "bin", FROM_THE_CHAIN)
    return "bin", "bin", parse_word("output type", text, words)


_PAD_VALUE = Option("pad-value", "0", partial(parse_integer, lowest=-1, highest=1), "0, 1 or -1.")
_TYPES = Option(
    "dt",
    FROM_THE_CHAIN,
    _parse_types,
    "The output: f32, s32, s8, u8 or bin. auto is bin after binarize, and otherwise f32.",
    itemgetter(2),
)
_TAGS = replace(common.THREE_TAGS[2], parse=lambda t: (ANY, ANY, parse_tag(t)), show=itemgetter(2))
_CHAIN = replace(
    POST_OPS, parse=_parse_possible_chain, help="A chain, as in scale_shift+binarize.", canonical=""
)


@dataclass(frozen=True)
class BinconvProblem(ConvProblem):
    summary = "Check and time binary (XOR and popcount) convolutions."
    details = """
    It has conv's descriptor. Data and weights are +1 and -1, packed 32 channels to a word,
    channels last. A --pad-value of 0 leaves those taps out. A chain has at most one sum.
    binarize comes last, and excludes sum and dw.
    """
    example = "--pad-value=0,-1 mb1ic64ih56oc64kh3ph1"
    template_tokens = ("dir",)

    direction: str = "FWD_I"
    pad_value: int = option(_PAD_VALUE)
    types: tuple[str, str, str] = option(_TYPES)
    tags: tuple[str, str, str] = option(_TAGS)
    attributes: Attributes = attribute_options(_CHAIN)
    minibatch: int = option(common.MINIBATCH)

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        dtype, chain, last = self.types[2], self.attributes.post_ops, parse_chain("binarize")
        if dtype == FROM_THE_CHAIN:
            dtype = "bin" if chain[-1:] == last else "f32"
        if dtype == "bin" and chain[-1:] != last:
            chain += last
        return replace(self, types=("bin", "bin", dtype), attributes=Attributes(post_ops=chain))

    def values(self) -> dict[str, Any]:
        is_default = self.types[2] == "f32" and not self._binarizes
        return super().values() | ({"dt": _TYPES.default_values[0]} if is_default else {})

    @property
    def _binarizes(self) -> bool:
        return any(op.name == "binarize" for op in self.attributes.post_ops)

    @property
    def padding(self) -> int:
        return self.pad_value

    def _validate_types(self) -> None:
        if self.types[2] != "bin":
            return
        try:
            _parse_possible_chain(show_chain(self.attributes.post_ops))
        except InputError as error:
            raise InputError(f"--dt=bin implies binarize, and {error}") from None
        if self.tags[2] not in ("any", "axb"):
            raise Unsupported("packed bits are stored channels last")

    def validate(self) -> None:
        if self.fusion and self.types[2] == "bin":
            raise InputError("a chain ends with binarize or with dw, not both")
        super().validate()

    @staticmethod
    def random(sampler: Sampler) -> str:
        dtype, shape = sampler.pick("f32", "f32", "s32", "s8", "u8", "bin"), descriptor(sampler)
        chain = [op for op in sampler.chain().split("+") if op and not op.startswith("sum")]
        ending = "" if dtype == "bin" else sampler.pick("", "", "sum", "dw:k3s2p1")
        if ending.startswith("dw"):
            dtype, shape = sampler.pick("f32", "s8"), descriptor(sampler, rank=2)
        return (
            f"--pad-value={sampler.pick(0, 1, -1)} --dt={dtype} "
            f"--dtag={'any' if dtype == 'bin' else sampler.choice(TAGS)} "
            f"--attr-post-ops={'+'.join([*chain, ending]).strip('+')} {shape}"
        )

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        """Binary networks keep their first, last and depthwise layers in floats."""
        return real_valued.descriptor(sampler, sampler.pick("dense", "dense", "pointwise"))
