"""Random matrix multiplications, as a batch file would give them."""

from string import ascii_lowercase

from dnnbench.core.dtypes import BLOCK_TYPES
from dnnbench.spec.sampler import CHANNELS, Sampler

_FLOAT_TYPES = (
    "f32", "f32", "f32", "bf16", "bf16:bf16:f32", "f16", "f32:bf16:f32", "f32:f16:s8", "f8_e4m3",
    "f8_e5m2:f8_e4m3:f32", "f4_e2m1:f4_e2m1:bf16", "f4_e2m1", "f16:f8_e5m2:f16", "bf16:f4_e2m1:f32",
)  # fmt: skip
_SHARE_ROUNDED, _SHARE_GROUPED = 0.15, 0.1
_OUTPUT_TYPES = ("u8", "s8", "s32", "f32", "bf16", "f16")
_WIDTHS = (256, 320, 384, 512, 640, 768, 896, 1000, 1024, 1280, 1536, 2048, 2304, 3072, 4096)


def _types(sampler: Sampler) -> str:
    kind, weights = sampler.random(), sampler.pick("s8", "s8", "u8", "s4", "u4")
    if kind < 0.45:
        return sampler.choice(_FLOAT_TYPES)
    if kind < 0.7:
        activations = sampler.pick("f32", "f32", "bf16", "f16")
        return f"{activations}:{weights}:{sampler.pick(activations, 'f32')}"
    return f"{sampler.pick('u8', 'u8', 's8', 's8', 's4')}:{weights}:{sampler.choice(_OUTPUT_TYPES)}"


def _layout(sampler: Sampler, dims: list[int], may_have_gaps: bool) -> tuple[str, str]:
    """A tag, or else strides."""
    letters = ascii_lowercase[: len(dims)]
    transposed = letters[:-2] + letters[:-3:-1]
    shuffled = "".join(sampler.sample(letters, len(dims)))
    tag = sampler.pick(
        "any", "any", "any", letters, letters, transposed, transposed, shuffled, "aBx4b"
    )
    if not may_have_gaps or sampler.random() < 0.85:
        return tag, ""
    strides, reach = {}, sampler.pick(1, 1, 1, 2)
    for letter in reversed(sampler.pick(letters, transposed)):
        strides[letter] = reach
        reach = reach * dims[letters.index(letter)] + sampler.randint(0, 5)
    return "any", "x".join(str(strides[letter]) for letter in letters)


def _quantizers(sampler: Sampler, types: list[str], rank: int, group: int) -> str:
    """Groups along K have this size."""

    def some(argument: str, single: str, dtypes: tuple[str, ...]) -> str:
        dtype, groups = sampler.choice(dtypes), f"1x{group}" if argument == "src" else f"{group}x1"
        outer = 1 << rank - 2 if argument == "src" else "per_oc"
        many = (f"{outer}:{dtype}", f"{sampler.pick('per_ocic', 'per_tensor')}:{dtype}:{groups}")
        form = sampler.pick("", "", f"common:{single}", *many)
        return form and f"{argument}:{form}"

    scale_types = ("f32", "f32", "bf16", "f16", "e8m0", "f8_e4m3")
    scales = [some("src", "0.25", scale_types), some("wei", "1.5", scale_types)]
    scales.append(sampler.pick("", "", "dst:common:2", "dst:common:3"))
    zero_points = [
        some(argument, "3", ("s32", "s8", "u8", "u4", "s4"))
        for argument, dtype in zip(("src", "wei"), types, strict=False)
        if dtype[0] in "su"
    ]
    zero_points.append(sampler.pick("", "dst:common:-2", "dst:per_oc") * (types[2][0] in "su"))
    joined = ("+".join(filter(None, terms)) for terms in (scales, zero_points))
    return "--attr-scales={} --attr-zero-points={}".format(*joined)


def _rounded(sampler: Sampler) -> str:
    """Block weights, or integers under activations that are rounded as for those."""
    weights = sampler.pick(*BLOCK_TYPES, "s4", "u4", "s8", "u8")
    block, words = BLOCK_TYPES.get(weights, (sampler.pick(32, 64, 128, 384),))[0], []
    if weights not in BLOCK_TYPES:
        grouped = f"wei:per_ocic:{{}}:{block}x1".format
        words += [f"--attr-scales={grouped(sampler.pick('f32', 'f16', 'bf16'))} --src-quant=q8"]
        words += [f"--attr-zero-points={grouped(weights)}"] * (sampler.random() < 0.5)
    elif sampler.random() < 0.2:
        words.append(f"--src-quant={sampler.pick('none', 'any')}")
    batch, rows, terms = sampler.pick(1, 1, 1, 3), sampler.size(40), block * sampler.size(5)
    columns = sampler.pick(sampler.choice(CHANNELS), 8 * sampler.size(12))
    return (
        f"--dt={sampler.pick('f32', 'f32', 'f32', 'bf16', 'f16')}:{weights}:"
        f"{sampler.pick('f32', 'f32', 'f32', 'bf16')} {' '.join(words)} "
        f"--stag={sampler.pick('any', 'abc', 'abc', 'acb')} "
        f"--dtag={sampler.pick('any', 'abc', 'acb')} "
        f"--bia-dt={sampler.pick('undef', 'f32')} --bia_mask=4 "
        f"--attr-post-ops={sampler.pick('', sampler.chain())} "
        f"{batch}x{rows}x{terms}:{sampler.pick(1, batch)}x{terms}x{columns}"
    )


def _grouped(sampler: Sampler) -> str:
    """Experts with uneven rows, and some with none."""
    sizes = [sampler.pick(0, sampler.size(4), sampler.size(60)) for _ in range(sampler.size(9))]
    sizes[sampler.randrange(len(sizes))] += 1
    terms, tags = 32 * sampler.size(6), ("any", "any", "abc", "acb")
    options = sampler.pick(
        *[f"--dt={sampler.pick('f32', 'f32', 'bf16', 'f16')} --wtag={sampler.choice(tags)}"] * 3,
        f"--dt=f32:{sampler.pick('q4_0', 'q8_0', 'mxfp4')}:f32",
        f"--dt=u8:s8:f32 --wtag={sampler.choice(tags)} --attr-scales=src:1+wei:5",
        f"--dt=f32:u4:f32 --wtag={sampler.choice(tags)} --attr-fpmath=strict:true "
        "--attr-scales=wei:7:f16:32x1 --attr-zero-points=wei:7:u4:32x1",
    )
    chain = sampler.pick("", "", "", "swish:1+mul:f32:3", "mul:f32:1", "mul:f32:0", "sum")
    return (
        f"{options} --bia-dt={sampler.pick('undef', 'undef', 'f32')} --attr-post-ops={chain} "
        f"--grouped=0:{len(sizes)}:{'+'.join(map(str, sizes))} "
        f"{sum(sizes)}x{terms}:{len(sizes)}x{terms}x{sampler.choice(CHANNELS)}"
    )


def line(sampler: Sampler) -> str:
    if (kind := sampler.random()) < _SHARE_ROUNDED:
        return _rounded(sampler)
    if kind > 1 - _SHARE_GROUPED:
        return _grouped(sampler)
    types, group = _types(sampler), sampler.pick(1, 1, 3, 16, 32)
    batch = [sampler.randint(1, 3) for _ in range(sampler.pick(0, 0, 0, 1, 1, 2, 4))]
    rows, terms = sampler.size(80), group * sampler.size(300 // group)
    columns = sampler.pick(
        sampler.choice(CHANNELS), sampler.size(300), 2 * sampler.randint(30, 150)
    )
    src = [*(sampler.pick(1, size, size) for size in batch), rows, terms]
    wei = [*(sampler.pick(1, size, size) for size in batch), terms, columns]
    dst = [*map(max, src[:-2], wei[:-2]), rows, columns]
    each_type = (types.split(":") * 3)[:3]
    may_have_gaps = (True, True, "_" not in each_type[2])
    tags, strides = zip(*map(_layout, [sampler] * 3, (src, wei, dst), may_have_gaps), strict=True)
    words = [
        f"--dt={types} --strides={':'.join(strides)}",
        "--stag={} --wtag={} --dtag={}".format(*tags),
    ]
    if sampler.random() < 0.5:
        mask = sampler.pick(1 << len(dst) - 1, 1 << len(dst) - 1, sampler.randrange(1 << len(dst)))
        words.append(f"--bia-dt={sampler.pick('f32', 'f32', 'bf16', 's8')} --bia_mask={mask}")
    if sampler.random() < (0.2 if types in ("f32", "bf16", "f16") else 0.7):
        words.append(_quantizers(sampler, each_type, len(dst), group))
    if each_type[0][0] not in "su":
        words.append(
            f"--attr-fpmath={sampler.pick('strict', 'strict:true', 'strict:true', 'bf16:true')}"
        )
    shape = ":".join("x".join(map(str, dims)) for dims in (src, wei))
    return " ".join([*words, f"--attr-post-ops={sampler.chain()}", shape])


def model_width(sampler: Sampler) -> int:
    """Mostly one that a model has, and otherwise any."""
    return sampler.choice(_WIDTHS) if sampler.random() < 0.7 else 15 + sampler.size(4000)


def model_sized(sampler: Sampler) -> str:
    """A linear layer, or one of attention's two products, for 1 to 1024 tokens."""
    tokens = sampler.size(1024)
    if sampler.random() < 0.3:
        heads, head = sampler.pick(4, 8, 12, 16, 32), sampler.pick(32, 40, 64, 64, 80, 96, 128)
        keys = sampler.pick(max(tokens, 16), 15 + sampler.size(1024))
        terms, columns, tag = sampler.pick((head, keys, "acb"), (keys, head, "abc"))
        shape = f"{heads}x{tokens}x{terms}:{heads}x{terms}x{columns}"
        return f"--stag=abc --wtag={tag} --dtag=abc {shape}"
    terms, columns = model_width(sampler), model_width(sampler)
    tags = (
        f"--stag={sampler.pick(*['ab'] * 5, 'ba')} --wtag={sampler.pick('any', 'any', 'ab', 'ba')}"
    )
    bias = sampler.pick("undef", "f32")
    return f"{tags} --dtag=ab --bia-dt={bias} {tokens}x{terms}:{terms}x{columns}"
