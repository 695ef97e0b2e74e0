"""Seeded choices that favour edges, for the drivers' random problems."""

import random
from typing import TypeVar

from dnnbench.core.layout import Dims
from dnnbench.core.postops import BINARY

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 72, 80, 130)
FIXED_TAGS = ("axb", "abx", "aBx8b", "aBx16b", "aBx4b", "xba", "ABx4a8b")
TAGS = ("any", "any", *FIXED_TAGS)
ELTWISE = (
    "abs", "clip:-1:6", "clip_v2:0:6", "elu:0.5", "exp", "gelu_erf", "gelu_tanh",
    "hardsigmoid:0.25:0.5", "hardswish:0.166667:0.5", "linear:1.5:-2", "log", "logistic", "mish",
    "pow:2:3", "pow:0.5:1.5", "pow:1:-2", "relu", "relu:0.25", "round", "soft_relu:1",
    "soft_relu:-2", "sqrt", "square", "swish:1", "tanh",
)  # fmt: skip
MASKS = ("common", "per_oc", "per_tensor", "per_dim_0", "per_dim_01", "per_dim_2", "5", "6")
SCALES = ("", "wei:per_oc", "src:common:0.25+wei:per_oc+dst:common:3")
_MODEL_CHANNELS = (
    16, 24, 32, 40, 48, 64, 64, 80, 96, 112, 128, 128, 144, 160, 192, 256, 256, 320, 384, 512, 576,
    768, 960, 1024, 2048,
)  # fmt: skip
_MODEL_SIDES = (7, 8, 13, 14, 16, 17, 20, 28, 32, 35, 40, 56, 64, 80, 112, 128)
FLOAT_TYPES = ("f32", "f32", "f32", "bf16", "f16")
ALL_TYPES = (*FLOAT_TYPES, "s8", "u8", "s32")
SMALL_TAGS = ("abx", "abx", "axb", *FIXED_TAGS)
MODEL_TAGS = ("abx", "axb", "axb", "aBx16b")
_LARGEST_SIZE_BY_RANK = (0, 70000, 900, 130, 21, 9)
_WIDTHS = (96, 128, 192, 256, 384, 512, 768, 1024, 1280, 2048, 3072, 4096)

Choice = TypeVar("Choice")


class Sampler(random.Random):
    def pick(self, *choices: Choice) -> Choice:
        return self.choice(choices)

    def size(self, largest: int) -> int:
        """Each order of magnitude is as likely as another, so most are small."""
        return int((largest + 1) ** self.random())

    def channels(self) -> int:
        """Mostly as many as a layer of a model has, and otherwise any number."""
        return self.choice(_MODEL_CHANNELS) if self.random() < 0.8 else 7 + self.size(600)

    def side(self) -> int:
        """Likewise, of a feature map."""
        return self.choice(_MODEL_SIDES) if self.random() < 0.7 else self.size(256)

    def feature_map(self) -> tuple[int, int, int]:
        """Its minibatch, channels and side. It may fit L2, or outgrow L3."""
        while True:
            images, channels, side = self.pick(1, 2, 4, 8, 16, 32), self.channels(), self.side()
            if 2**14 <= images * channels * side**2 <= 2**23:
                return images, channels, side

    def post_op(self) -> str:
        kind = self.pick("eltwise", "eltwise", "binary", "other")
        if kind == "eltwise":
            return self.choice(ELTWISE)
        if kind == "binary":
            dtype = self.pick("f32", "f32", "s8", "u8", "bf16", "f16", "s32")
            return f"{self.choice(BINARY)}:{dtype}:{self.choice(MASKS)}:{self.choice(TAGS[:6])}"
        return self.pick("sum", "sum:0.5:2", "scale_shift", "prelu:per_oc", "prelu", "select:f32")

    def chain(self) -> str:
        if self.random() < 0.5:
            return self.pick("", "", "relu", "sum", "sum:0.5+relu", "clip:0:6")
        return "+".join(self.post_op() for _ in range(self.pick(1, 1, 2, 2, 3, 4, 6, 10)))

    def small_dims(self, lowest_rank: int = 1) -> Dims:
        rank = self.randint(lowest_rank, 5)
        sizes = [self.size(_LARGEST_SIZE_BY_RANK[rank]) for _ in range(rank)]
        if rank > 2:
            sizes[:2] = self.randint(1, 5), self.choice(CHANNELS)
        return tuple(sizes)

    def thinned(self, dims: Dims) -> Dims:
        return tuple(self.pick(1, size) for size in dims)

    def image_dims(self) -> Dims:
        images, channels, side = self.feature_map()
        return images, channels, side, side

    def token_dims(self) -> Dims:
        """A transformer's activations: the minibatch, the tokens and their width."""
        while True:
            dims = self.pick(1, 1, 2, 8), self.size(2048), self.choice(_WIDTHS)
            if 2**14 <= dims[0] * dims[1] * dims[2] <= 2**23:
                return dims

    def direction_and_types(self, *backward: str) -> tuple[str, str, str]:
        """The types are those of src and dst, and mostly the same."""
        direction = self.pick("FWD_D", "FWD_I", self.choice(backward))
        types = ALL_TYPES if direction.startswith("FWD") else FLOAT_TYPES
        source = self.choice(types)
        return direction, source, source if self.random() < 0.7 else self.choice(types)

    def attributes(self, direction: str, *scaled: str, may_share: bool = False) -> str:
        """Half have none. One that `may_share` its memory does so at times."""
        is_plain = direction.startswith("BWD") or self.random() < 0.5
        chain = "" if is_plain else self.chain()
        scales = (f"{name}:common:{self.pick(0.25, 3)}" for name in scaled if self.random() < 0.5)
        words = f"--attr-post-ops={chain} --attr-scales={'' if is_plain else '+'.join(scales)}"
        return words + " --inplace=true" * (
            may_share and "sum" not in chain and self.random() < 0.4
        )
