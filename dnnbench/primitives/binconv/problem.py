from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from dnnbench.core.attributes import POST_OPS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.options import Option
from dnnbench.core.postops import Chain, parse_chain, show_chain
from dnnbench.core.values import parse_integer, parse_word
from dnnbench.primitives import options as common
from dnnbench.primitives.conv.problem import ConvProblem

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


OPTIONS = (
    Option("pad-value", "0", partial(parse_integer, lowest=-1, highest=1), "0, 1 or -1."),
    Option(
        "dt",
        FROM_THE_CHAIN,
        partial(parse_word, "output type", words=("f32", "s32", "s8", "u8", "bin", FROM_THE_CHAIN)),
        "The output: f32, s32, s8, u8 or bin. auto is bin after binarize, and otherwise f32.",
    ),
    common.tag("dtag", "any", "dst"),
    Option(
        POST_OPS.name, "", _parse_possible_chain, "A chain, as in scale_shift+binarize.", show_chain
    ),
    common.MINIBATCH,
)


@dataclass(frozen=True)
class BinconvProblem(ConvProblem):
    driver: ClassVar[str] = "binconv"
    options: ClassVar[tuple[Option, ...]] = OPTIONS

    pad_value: int = 0

    def values(self) -> dict[str, Any]:
        is_default = self.types[2] == "f32" and not self._binarizes
        return {
            "pad-value": self.pad_value,
            "dt": FROM_THE_CHAIN if is_default else self.types[2],
            "dtag": self.tags[2],
            POST_OPS.name: self.attributes.post_ops,
        }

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
