"""What a problem says about each of its tensors."""

import math
from dataclasses import dataclass
from typing import Literal

from dnnbench.core.dtypes import TYPES
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.tags import ANY
from dnnbench.core.values import ceil_div

Role = Literal["activation", "constant", "state", "output", "gradient"]
"""An activation may change from call to call, while a backend may pack a constant once. A call
reads a state and overwrites it. A gradient is the output for a constant, such as diff_bias."""

BITS_PER_WORD = 32


@dataclass(frozen=True)
class TensorSpec:
    """`is_data` marks what flows from layer to layer, unlike weights, statistics and scales.
    `dump_dims` is its shape in .npy files, where that differs. `shares` names the input whose
    memory an output overwrites. One that `is_cache` waits between a model's calls, as weights do.
    """

    name: str
    dims: Dims
    dtype: str
    role: Role = "constant"
    tag: str = "abx"
    strides: Dims = ()
    dump_dims: Dims | None = None
    shares: str | None = None
    is_data: bool = False
    is_cache: bool = False

    @staticmethod
    def data(name: str, dims: Dims, dtype: str, tag: str, strides: Dims = ()) -> "TensorSpec":
        return TensorSpec(name, dims, dtype, "activation", tag, strides, is_data=True)

    @property
    def is_read(self) -> bool:
        return self.role in ("activation", "constant", "state")

    @property
    def is_written(self) -> bool:
        return self.role in ("state", "output", "gradient")

    @property
    def is_any(self) -> bool:
        return self.tag == ANY and not self.strides

    @property
    def elements(self) -> int:
        return math.prod(self.dims)

    @property
    def bytes(self) -> int:
        return ceil_div(self.elements * TYPES[self.dtype].bits, 8)

    @property
    def stored_dims(self) -> Dims:
        """Bits are packed along dimension 1, so there it counts words."""
        if self.dtype != "bin":
            return self.dims
        return (self.dims[0], ceil_div(self.dims[1], BITS_PER_WORD), *self.dims[2:])

    def layout(self, preferred: str | Layout = "abx") -> Layout:
        """The layout asked for, or the preferred one where the choice was left open."""
        if self.strides:
            return Layout.from_strides(self.stored_dims, self.strides)
        return self.laid_out(preferred if self.is_any else self.tag)

    def laid_out(self, choice: str | Layout) -> Layout:
        return Layout.from_tag(self.stored_dims, choice) if isinstance(choice, str) else choice
