"""Random convolutions, as a batch file would give them."""

from dnnbench.spec.sampler import CHANNELS, SCALES, TAGS, Sampler

_FLOAT_TYPES = ("f32", "f32", "bf16", "f16", "bf16:bf16:f32", "f32:bf16:f32", "bf16:f32:bf16")
_NARROW_TYPES = ("f8_e4m3", "f8_e5m2", "f8_e4m3:f8_e5m2:f32", "f4_e2m1", "bf16:f4_e2m1:bf16")
_OUTPUT_TYPES = ("u8", "s8", "s32", "f32", "bf16", "f16")
_LARGEST_INPUT_BY_RANK = (30, 13, 5)
_INTEGER_TILES = ("2x2", "4x4", "1x4")
_FLOAT_TILES = (*_INTEGER_TILES, "6x6", "4x4:5x5", "3x3:2x2")


def _axis(sampler: Sampler, letter: str, rank: int, kernel: int | None, strides: bool) -> str:
    """Padding may be wider than the filter, and the stride may step over inputs."""
    k = kernel or sampler.pick(1, 1, 2, 3, 3, 5, 7 if rank < 3 else 1)
    s = sampler.pick(1, 1, 1 + strides) if kernel else sampler.pick(1, 1, 1, 2, 3, k + 2)
    d = sampler.pick(0, 0, 0, 1, 2)
    span = (k - 1) * (d + 1) + 1
    p = sampler.pick(0, span // 2, span // 2, span + 1)
    i = max(sampler.randint(1, _LARGEST_INPUT_BY_RANK[rank - 1]), span - 2 * p)
    o = (i - span + 2 * p) // s + 1 + sampler.pick(0, 0, 0, 1)
    sizes = zip("iokspd", (i, o, k, s, p, d), strict=True)
    return "".join(f"{key}{letter}{size}" for key, size in sizes)


def descriptor(
    sampler: Sampler, rank: int | None = None, kernel: int | None = None, strides: bool = False
) -> str:
    """A given `kernel` is for Winograd: without groups, and with a stride only if `strides`."""
    rank = rank or sampler.pick(1, 2, 2, 3)
    kind = "plain" if kernel else sampler.pick("plain", "plain", "first", "grouped", "depthwise")
    groups, ic, oc = "", sampler.choice(CHANNELS), sampler.choice(CHANNELS)
    if kind == "first":
        ic = sampler.randint(1, 4)
    elif kind == "grouped":
        g = sampler.pick(1, 2, 3, 4, 5, 7, 8, 13)
        narrow = CHANNELS[: 12 if g < 7 else 7]
        groups, ic = f"g{g}", g * sampler.choice(narrow)
        oc = sampler.pick(ic, g * sampler.choice(narrow))
    elif kind == "depthwise":
        ic = sampler.pick(ic, 16, 48)
        groups, oc = f"g{ic}", ic
    axes = "".join(_axis(sampler, letter, rank, kernel, strides) for letter in "dhw"[-rank:])
    return f"{groups}mb{sampler.randint(1, 3)}ic{ic}oc{oc}{axes}"


def _layouts(sampler: Sampler) -> str:
    weights = sampler.pick("any", "any", "abx", "xba", "ABx8b8a")
    return f"--stag={sampler.choice(TAGS)} --wtag={weights} --dtag={sampler.choice(TAGS)}"


def _algorithm_and_shape(sampler: Sampler, tiles: tuple[str, ...], may_stride: bool) -> str:
    """`tiles` are some that Winograd has for the types. Without any, it is not drawn."""
    if not tiles or sampler.random() >= 0.2:
        return descriptor(sampler)
    algorithm = sampler.pick("wino", "wino", "auto")
    tile = sampler.pick("any", sampler.choice(tiles))
    rank, kernel = sampler.pick(1, 2, 2, 2, 3), sampler.pick(3, 3, 3, 4, 5)
    # Winograd refuses a filter for which it finds no tile that saves products.
    strides = may_stride and (tile != "any" or tiles == _FLOAT_TILES or kernel == 5)
    return f"--alg={algorithm} --wino-tile={tile} {descriptor(sampler, rank, kernel, strides)}"


def float_conv(sampler: Sampler, is_mirrored: bool = False) -> str:
    """Winograd has no strides in backward data, which is a deconvolution's forward pass."""
    direction = sampler.pick("FWD_B", "FWD_I", "FWD_D --bia-dt=bf16", "BWD_D", "BWD_W", "BWD_WB")
    is_narrow = sampler.random() < 0.15
    types = sampler.choice(_NARROW_TYPES if is_narrow else _FLOAT_TYPES)
    words = f"--dir={direction} --dt={types} {_layouts(sampler)}"
    if direction.startswith("FWD"):
        words += f" --attr-post-ops={sampler.chain()}"
        words += f" --attr-scales={sampler.choice(SCALES)}" * is_narrow
    may_stride = not direction.startswith("FWD" if is_mirrored else "BWD_D")
    return f"{words} {_algorithm_and_shape(sampler, _FLOAT_TILES, may_stride)}"


def integer_conv(sampler: Sampler, is_mirrored: bool = False) -> str:
    data, result = sampler.pick("u8:s8", "u8:s8", "s8:s8", "s16:s16"), sampler.choice(_OUTPUT_TYPES)
    tiles = _INTEGER_TILES * (data != "s16:s16")
    if sampler.random() < 0.2:
        types = ":".join([result, *reversed(data.split(":"))])
        shape = _algorithm_and_shape(sampler, tiles, is_mirrored)
        return f"--dir=BWD_D --dt={types} {_layouts(sampler)} {shape}"
    scales = sampler.choice(SCALES)
    zero_points = sampler.pick(
        "", "", "src:common:3+dst:common:-2", "src:per_dim_1+dst:per_dim_1",
        "wei:common:1" if data != "s16:s16" else "",
    )  # fmt: skip
    shape = _algorithm_and_shape(sampler, () if "wei" in zero_points else tiles, not is_mirrored)
    return (
        f"--dir={sampler.pick('FWD_B', 'FWD_I')} --dt={data}:{result} {_layouts(sampler)} "
        f"--attr-scales={scales} --attr-zero-points={zero_points} "
        f"--reduce-range={sampler.pick(0, 0, 1)} --attr-post-ops={sampler.chain()} {shape}"
    )


def fused_conv(sampler: Sampler) -> str:
    window = sampler.pick("k3s1p1", "k3s2p1", "k5s1p2", "k2s2p0")
    types = sampler.pick("f32", "bf16", "u8:s8:u8", "s8:s8:s8")
    scales = "wei:per_oc+dst:common:2+attr_post_op_dw_wei:per_oc" if "8" in types else ""
    before, after = sampler.pick("", "relu+", "add:f32:per_tensor+"), sampler.chain()
    chain = f"{before}dw:{window}:{sampler.pick('f32', types.split(':')[-1])}+{after}".rstrip("+")
    return (
        f"--dt={types} {_layouts(sampler)} --attr-scales={scales} --attr-post-ops={chain} "
        f"{descriptor(sampler, rank=2)}"
    )


def line(sampler: Sampler) -> str:
    return sampler.choices((float_conv, integer_conv, fused_conv), (10, 6, 1))[0](sampler)
