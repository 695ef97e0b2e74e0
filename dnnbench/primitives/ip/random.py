"""Random inner products, as a batch file would give them."""

from dnnbench.primitives.matmul.random import model_width
from dnnbench.primitives.sampler import CHANNELS, SCALES, TAGS, Sampler

_FLOAT_TYPES = ("f32", "f32", "f32", "bf16", "f16", "bf16:f32:bf16", "f32:bf16:bf16", "f8_e4m3")


def line(sampler: Sampler) -> str:
    direction = sampler.pick("FWD_B", "FWD_I", "FWD_D --bia-dt=bf16", "BWD_D", "BWD_W", "BWD_WB")
    words = [f"--dir={direction} --dt={sampler.choice(_FLOAT_TYPES)}"]
    if direction.startswith("FWD"):
        words.append(f"--attr-post-ops={sampler.chain()}")
        if sampler.random() < 0.5:
            output = sampler.pick("u8", "s8", "s32", "f32", "bf16", "f16")
            words[0] = f"--dir={direction} --dt={sampler.pick('u8', 's8')}:s8:{output}"
            words.append(f"--attr-scales={sampler.choice(SCALES)}")
    words += (f"--{letter}tag={sampler.pick('any', sampler.choice(TAGS))}" for letter in "swd")
    axes = sampler.pick("", "", "w", "hw", "dhw")
    spatial = "".join(f"i{axis}{sampler.randint(1, 4)}" for axis in axes)
    inputs, outputs = sampler.choice(CHANNELS), sampler.choice(CHANNELS)
    return " ".join([*words, f"mb{sampler.size(70)}ic{inputs}{spatial}oc{outputs}"])


def model_sized(sampler: Sampler) -> str:
    direction = sampler.pick("FWD_B", "FWD_B", "BWD_D", "BWD_WB")
    return (
        f"--dir={direction} mb{sampler.size(512)}ic{model_width(sampler)}oc{model_width(sampler)}"
    )
