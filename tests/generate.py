"""Seeded random problems that favour edges, as lines of a batch file."""

import random

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 72, 80, 130)
TAGS = ("any", "any", "axb", "abx", "aBx8b", "aBx16b", "aBx4b", "xba", "ABx4a8b")
FLOAT_TYPES = ("f32", "f32", "bf16", "f16", "bf16:bf16:f32", "f32:bf16:f32", "bf16:f32:bf16")
OUTPUT_TYPES = ("u8", "s8", "s32", "f32", "bf16", "f16")
ELTWISE = (
    "abs", "clip:-1:6", "clip_v2:0:6", "elu:0.5", "exp", "gelu_erf", "gelu_tanh",
    "hardsigmoid:0.25:0.5", "hardswish:0.166667:0.5", "linear:1.5:-2", "log", "logistic", "mish",
    "pow:2:3", "pow:0.5:1.5", "pow:1:-2", "relu", "relu:0.25", "round", "soft_relu:1",
    "soft_relu:-2", "sqrt", "square", "swish:1", "tanh",
)  # fmt: skip
BINARY = ("add", "sub", "mul", "div", "min", "max", "eq", "ne", "lt", "le", "gt", "ge")
MASKS = ("common", "per_oc", "per_tensor", "per_dim_0", "per_dim_01", "per_dim_2", "5", "6")


class Generator(random.Random):
    def pick(self, *choices):
        return self.choice(choices)

    def axis(self, letter, largest, kernel=None):
        k = kernel or self.pick(1, 1, 2, 3, 3, 5)
        s, d = (1, 0) if kernel else (self.pick(1, 1, 2, 3), self.pick(0, 0, 0, 1, 2))
        span = (k - 1) * (d + 1) + 1
        p = self.pick(0, span // 2, span // 2, span + 1)
        i = max(self.randint(1, largest), span - 2 * p)
        o = (i - span + 2 * p) // s + 1 + self.pick(0, 0, 0, 1)
        return "".join(
            f"{key}{letter}{n}" for key, n in zip("iokspd", (i, o, k, s, p, d), strict=True)
        )

    def conv_shape(self, rank=None, kernel=None):
        rank = rank or self.pick(1, 2, 2, 3)
        kind = "plain" if kernel else self.pick("plain", "plain", "first", "grouped", "depthwise")
        groups, ic, oc = "", self.choice(CHANNELS), self.choice(CHANNELS)
        if kind == "first":
            ic = self.randint(1, 4)
        elif kind == "grouped":
            g = self.randint(1, 4)
            groups, ic, oc = f"g{g}", g * self.choice(CHANNELS[:12]), g * self.choice(CHANNELS[:12])
        elif kind == "depthwise":
            groups, oc = f"g{ic}", ic
        axes = "".join(self.axis(letter, (30, 13, 5)[rank - 1], kernel) for letter in "dhw"[-rank:])
        return f"{groups}mb{self.randint(1, 3)}ic{ic}oc{oc}{axes}"

    def post_op(self):
        kind = self.pick("eltwise", "eltwise", "binary", "other")
        if kind == "eltwise":
            return self.choice(ELTWISE)
        if kind == "binary":
            dtype = self.pick("f32", "f32", "s8", "u8", "bf16", "f16", "s32")
            return f"{self.choice(BINARY)}:{dtype}:{self.choice(MASKS)}:{self.choice(TAGS[:6])}"
        return self.pick("sum", "sum:0.5:2", "scale_shift", "prelu:per_oc", "prelu", "select:f32")

    def chain(self):
        if self.random() < 0.5:
            return self.pick("", "", "relu", "sum", "sum:0.5+relu", "clip:0:6")
        return "+".join(self.post_op() for _ in range(self.randint(1, 4)))

    def layouts(self):
        weights = self.pick("any", "any", "abx", "xba", "ABx8b8a")
        return f"--stag={self.choice(TAGS)} --wtag={weights} --dtag={self.choice(TAGS)}"

    def float_conv(self):
        direction = self.pick("FWD_B", "FWD_I", "FWD_D --bia-dt=bf16", "BWD_D", "BWD_W", "BWD_WB")
        line = f"--dir={direction} --dt={self.choice(FLOAT_TYPES)} {self.layouts()}"
        if direction.startswith("FWD"):
            line += f" --attr-post-ops={self.chain()}"
        if not direction.startswith("BWD_W") and self.random() < 0.2:
            return f"{line} --alg=wino {self.conv_shape(rank=2, kernel=3)}"
        return f"{line} {self.conv_shape()}"

    def integer_conv(self):
        data, result = self.pick("u8:s8", "u8:s8", "s8:s8", "s16:s16"), self.choice(OUTPUT_TYPES)
        if self.random() < 0.2:
            types = ":".join([result, *reversed(data.split(":"))])
            return f"--dir=BWD_D --dt={types} {self.layouts()} {self.conv_shape()}"
        scales = self.pick("", "wei:per_oc", "src:common:0.25+wei:per_oc+dst:common:3")
        zero_points = self.pick(
            "", "", "src:common:3+dst:common:-2", "src:per_dim_1+dst:per_dim_1", "wei:common:1"
        )
        if data == "s16:s16" and "wei" in zero_points:
            zero_points = ""
        return (
            f"--dir={self.pick('FWD_B', 'FWD_I')} --dt={data}:{result} {self.layouts()} "
            f"--attr-scales={scales} --attr-zero-points={zero_points} "
            f"--attr-post-ops={self.chain()} {self.conv_shape()}"
        )

    def fused_conv(self):
        window = self.pick("k3s1p1", "k3s2p1", "k5s1p2", "k2s2p0")
        types = self.pick("f32", "bf16", "u8:s8:u8", "s8:s8:s8")
        scales = "wei:per_oc+dst:common:2+attr_post_op_dw_wei:per_oc" if "8" in types else ""
        before, after = self.pick("", "relu+", "add:f32:per_tensor+"), self.chain()
        chain = f"{before}dw:{window}:{self.pick('f32', types.split(':')[-1])}+{after}".rstrip("+")
        return (
            f"--dt={types} {self.layouts()} --attr-scales={scales} --attr-post-ops={chain} "
            f"{self.conv_shape(rank=2)}"
        )

    def conv(self):
        makers = (self.float_conv, self.integer_conv, self.fused_conv)
        return self.choices(makers, (10, 6, 1))[0]()

    def binconv(self):
        dtype, shape = self.pick("f32", "f32", "s32", "s8", "u8", "bin"), self.conv_shape()
        chain = [op for op in self.chain().split("+") if op and not op.startswith("sum")]
        ending = "" if dtype == "bin" else self.pick("", "", "sum", "dw:k3s2p1")
        if ending.startswith("dw"):
            dtype, shape = self.pick("f32", "s8"), self.conv_shape(rank=2)
        return (
            f"--pad-value={self.pick(0, 1, -1)} --dt={dtype} "
            f"--dtag={'any' if dtype == 'bin' else self.choice(TAGS)} "
            f"--attr-post-ops={'+'.join([*chain, ending]).strip('+')} {shape}"
        )

    def bnorm(self):
        direction = self.pick("FWD_D", "FWD_I", "BWD_D", "BWD_DW")
        flags = "".join(flag for flag in "GCHRA" if self.random() < 0.4)
        dtype, relu = self.pick("f32", "f32", "bf16", "f16"), ""
        if direction == "FWD_I":
            dtype, relu = (
                self.pick(dtype, "s8") if "G" in flags else dtype,
                self.pick("", "relu:0.5"),
            )
        rank = self.randint(0, 3)
        spatial = "".join(
            f"i{x}{self.randint(1, (0, 900, 40, 9)[rank])}" for x in "dhw"[3 - rank :]
        )
        return (
            f"--dir={direction} --dt={dtype} --tag={self.choice(TAGS[2:])} --flags={flags} "
            f"--attr-post-ops={relu} --inplace={self.pick(0, 1)} "
            f"mb{self.randint(1, 5)}ic{self.choice(CHANNELS)}{spatial}{self.pick('', 'eps1e-5')}"
        )

    def prelu(self):
        direction = self.pick("FWD_D", "BWD_DW")
        types = ["f32", "f32", "bf16", "f16", "bf16:f32", "f32:f16"]
        types += ["s8", "u8:f32", "s32:s8"] * (direction == "FWD_D")
        rank = self.randint(1, 5)
        sizes = [self.pick(1, 2, 3, 7, 16, (0, 70000, 900, 67, 21, 9)[rank]) for _ in range(rank)]
        if rank > 1:
            sizes[:2] = self.randint(1, 5), self.choice(CHANNELS) if rank > 2 else sizes[1]
        slopes = [self.pick(1, size) for size in sizes]
        return (
            f"--dir={direction} --sdt={self.choice(types)} "
            f"--stag={self.choice(TAGS[2:])}:{self.choice(TAGS)} "
            f"{'x'.join(map(str, sizes))}:{'x'.join(map(str, slopes))}"
        )


def batch(kind, count, seed):
    make = getattr(Generator(seed), kind)
    return "".join(f"--reset {make()}\n" for _ in range(count))
