"""The descriptor of a batch normalization, and with `g` that of a group normalization."""

from dataclasses import dataclass

from dnnbench.core.descriptor import show_spatial, spatial_sizes, split_descriptor
from dnnbench.core.errors import InputError, at
from dnnbench.core.layout import Dims
from dnnbench.core.values import format_f32, parse_f32, parse_integer

KEYS = ("mb", "ic", "id", "ih", "iw", "eps")
DEFAULT_EPSILON, DEFAULT_MINIBATCH = 1 / 16, 2


@dataclass(frozen=True)
class NormShape:
    dims: Dims
    epsilon: float = DEFAULT_EPSILON
    groups: int = 0

    def descriptor(self, canonical: bool) -> str:
        mb, channels, *spatial = self.dims
        text = f"mb{mb}" if mb != DEFAULT_MINIBATCH or canonical else ""
        text += f"g{self.groups}" * bool(self.groups)
        text += f"ic{channels}" + show_spatial(spatial, canonical)
        has_epsilon = self.epsilon != DEFAULT_EPSILON or canonical
        return text + (f"eps{format_f32(self.epsilon)}" if has_epsilon else "")


def parse_shape(text: str, has_groups: bool = False) -> tuple[NormShape, str]:
    fields, name = split_descriptor(text, (*["g"] * has_groups, *KEYS))
    epsilon = parse_f32(fields.pop("eps")) if "eps" in fields else DEFAULT_EPSILON
    if epsilon < 0:
        raise InputError("eps cannot be negative")
    for key in ("ic", "g")[: 1 + has_groups]:
        if key not in fields:
            raise InputError(f"{key} is missing, as in {'g32' * has_groups}mb8ic64ih56")
    sizes = {"mb": DEFAULT_MINIBATCH}
    for key, value in fields.items():
        with at(key):
            sizes[key] = parse_integer(value, lowest=int(key in ("g", "ic")))
    dims = (sizes["mb"], sizes["ic"], *spatial_sizes(sizes))
    return NormShape(dims, epsilon, sizes.get("g", 0)), name
