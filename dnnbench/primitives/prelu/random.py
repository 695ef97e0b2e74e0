"""Random PReLUs, as a batch file would give them."""

from dnnbench.primitives.sampler import CHANNELS, FIXED_TAGS, TAGS, Sampler

_LARGEST_SIZE_BY_RANK = (0, 70000, 900, 67, 21, 9)


def line(sampler: Sampler) -> str:
    direction = sampler.pick("FWD_D", "BWD_DW")
    types = ["f32", "f32", "bf16", "f16", "bf16:f32", "f32:f16"]
    types += ["s8", "u8:f32", "s32:s8"] * (direction == "FWD_D")
    rank = sampler.randint(1, 5)
    sizes = [sampler.size(_LARGEST_SIZE_BY_RANK[rank]) for _ in range(rank)]
    if rank > 1:
        sizes[:2] = sampler.randint(1, 5), sampler.choice(CHANNELS) if rank > 2 else sizes[1]
    slopes = [sampler.pick(1, size) for size in sizes]
    return (
        f"--dir={direction} --sdt={sampler.choice(types)} "
        f"--stag={sampler.choice(FIXED_TAGS)}:{sampler.choice(TAGS)} "
        f"{'x'.join(map(str, sizes))}:{'x'.join(map(str, slopes))}"
    )


def model_sized(sampler: Sampler) -> str:
    direction, tag = sampler.pick("FWD_D", "BWD_DW"), sampler.pick("abx", "axb", "aBx16b")
    images, channels, side = sampler.feature_map()
    shape = f"{images}x{channels}x{side}x{side}:1x{sampler.pick(channels, channels, 1)}x1x1"
    return f"--dir={direction} --stag={tag}:any {shape}"
