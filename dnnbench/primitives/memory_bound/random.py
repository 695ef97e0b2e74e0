"""What their random problems share."""

from dnnbench.core.layout import Dims
from dnnbench.primitives.sampler import CHANNELS, FIXED_TAGS, Sampler

FLOAT_TYPES = ("f32", "f32", "f32", "bf16", "f16")
ALL_TYPES = (*FLOAT_TYPES, "s8", "u8", "s32")
SMALL_TAGS = ("abx", "abx", "axb", *FIXED_TAGS)
MODEL_TAGS = ("abx", "axb", "axb", "aBx16b")
_LARGEST_SIZE_BY_RANK = (0, 70000, 900, 130, 21, 9)
_WIDTHS = (96, 128, 192, 256, 384, 512, 768, 1024, 1280, 2048, 3072, 4096)


def small_dims(sampler: Sampler, lowest_rank: int = 1) -> Dims:
    rank = sampler.randint(lowest_rank, 5)
    sizes = [sampler.size(_LARGEST_SIZE_BY_RANK[rank]) for _ in range(rank)]
    if rank > 2:
        sizes[:2] = sampler.randint(1, 5), sampler.choice(CHANNELS)
    return tuple(sizes)


def thinned(sampler: Sampler, dims: Dims) -> Dims:
    return tuple(sampler.pick(1, size) for size in dims)


def image_dims(sampler: Sampler) -> Dims:
    images, channels, side = sampler.feature_map()
    return images, channels, side, side


def token_dims(sampler: Sampler) -> Dims:
    """A transformer's activations: the minibatch, the tokens and their width."""
    while True:
        dims = sampler.pick(1, 1, 2, 8), sampler.size(2048), sampler.choice(_WIDTHS)
        if 2**14 <= dims[0] * dims[1] * dims[2] <= 2**23:
            return dims


def direction_and_types(sampler: Sampler, *backward: str) -> tuple[str, str, str]:
    """The types are those of src and dst, and mostly the same."""
    direction = sampler.pick("FWD_D", "FWD_I", sampler.choice(backward))
    types = ALL_TYPES if direction.startswith("FWD") else FLOAT_TYPES
    source = sampler.choice(types)
    return direction, source, source if sampler.random() < 0.7 else sampler.choice(types)


def attributes(sampler: Sampler, direction: str, *scaled: str, may_share: bool = False) -> str:
    """Half have none. One that `may_share` its memory does so at times."""
    is_plain = direction.startswith("BWD") or sampler.random() < 0.5
    chain = "" if is_plain else sampler.chain()
    scales = (f"{name}:common:{sampler.pick(0.25, 3)}" for name in scaled if sampler.random() < 0.5)
    words = f"--attr-post-ops={chain} --attr-scales={'' if is_plain else '+'.join(scales)}"
    return words + " --inplace=true" * (may_share and "sum" not in chain and sampler.random() < 0.4)
