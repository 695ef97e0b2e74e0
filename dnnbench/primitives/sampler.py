"""Seeded choices that favour edges, for the drivers' random problems."""

import random
from typing import TypeVar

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
