"""Random binary convolutions, as a batch file would give them."""

from dnnbench.primitives.conv import model_sized as real_valued
from dnnbench.primitives.conv.random import descriptor
from dnnbench.primitives.sampler import TAGS, Sampler


def line(sampler: Sampler) -> str:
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


def model_sized(sampler: Sampler) -> str:
    """Binary networks keep their first, last and depthwise layers in floats."""
    return real_valued.descriptor(sampler, sampler.pick("dense", "dense", "pointwise"))
