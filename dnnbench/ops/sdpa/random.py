"""Random attention problems, as a batch file would give them."""

from dnnbench.ops.sdpa.options import BOTTOM_RIGHT, MASKS, TOP_LEFT
from dnnbench.spec.sampler import Sampler

_TYPES = ("f32", "f32", "f32", "bf16", "f16", "f32:f16:f16:f32")
_TAGS = ("abx", "abx", "abx", "acbd", "abdc")


def _shape(batch: int, heads: int, group: int, queries: int, keys: int, *sizes: int) -> str:
    size, value_size = sizes
    return (
        f"{batch}x{heads * group}x{queries}x{size}:{batch}x{heads}x{size}x{keys}:"
        f"{batch}x{heads}x{keys}x{value_size}"
    )


def line(sampler: Sampler) -> str:
    dtype, size = sampler.choice(_TYPES), sampler.pick(16, 32, 64, 80, sampler.size(140))
    queries = sampler.pick(1, sampler.size(20), sampler.size(300), sampler.size(300))
    shape = _shape(
        sampler.pick(1, 1, 2), sampler.pick(1, 2, 3), sampler.pick(1, 1, 2, 4, 7), queries,
        sampler.pick(queries, sampler.size(700), 100 + sampler.size(1500)),
        size, sampler.pick(size, size, sampler.size(140)),
    )  # fmt: skip
    return (
        f"--dir={sampler.pick('FWD_I', 'FWD_I', 'FWD_D', 'BWD_D')} --dt={dtype} "
        f"--qtag={sampler.choice(_TAGS)} --ktag={sampler.pick('abx', 'abdc', 'abdc', 'adbc')} "
        f"--vtag={sampler.choice(_TAGS)} --dtag={sampler.choice(_TAGS)} "
        f"--mask={sampler.pick('none', *MASKS)} --mdt={sampler.pick('f32', dtype.split(':')[0])} "
        f"--scale={sampler.pick('library', 'library', 'div', 0.1)} "
        f"--window={sampler.pick(0, 0, 0, sampler.size(400))} "
        f"--softcap={sampler.pick(0, 0, 0, 0, 5, 50)} {shape}"
    )


def model_sized(sampler: Sampler) -> str:
    """An encoder, a decoder's prompt, or its next few tokens."""
    size, tokens = sampler.pick(32, 64, 64, 80, 96, 128, 128, 256), 31 + sampler.size(1200)
    heads, group = sampler.pick((8, 1), (12, 1), (16, 1), (8, 4), (2, 7), (3, 3), (1, 8), (8, 2))
    mask, queries, keys = sampler.pick(
        ("none", tokens, tokens), (TOP_LEFT, tokens, tokens), ("none", 1, 8 * tokens),
        (BOTTOM_RIGHT, 1 + sampler.size(30), 4 * tokens),
    )  # fmt: skip
    return f"--ktag=abdc --mask={mask} {_shape(1, heads, group, queries, keys, size, size)}"
