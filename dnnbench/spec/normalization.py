"""What batch, layer and group normalization share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from dnnbench.core.descriptor import (
    parse_sizes,
    show_minibatch,
    show_spatial,
    spatial_sizes,
    split_descriptor,
)
from dnnbench.core.errors import InputError
from dnnbench.core.layout import Dims
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import format_f32, parse_f32
from dnnbench.spec.memory_bound import MemoryBoundProblem
from dnnbench.spec.shrinking import fewer_dims, smaller_dims

DEFAULT_EPSILON = 1 / 16


class NormProblem(MemoryBoundProblem):
    flags: str
    parameter_type: str = "f32"

    @property
    @abstractmethod
    def epsilon(self) -> float: ...

    @property
    def channel_dim(self) -> int:
        """Of src: the one that the scale and shift follow."""
        return 1

    @property
    @abstractmethod
    def groups(self) -> int:
        """Statistics are taken over a group's channels, and all dimensions after them."""

    def parameters(self) -> dict[str, Any]:
        return {"epsilon": self.epsilon, "groups": self.groups}

    def normalizing(
        self, src: TensorSpec, dst: TensorSpec, statistics: TensorSpec
    ) -> Iterator[TensorSpec]:
        flags, dims = self.flags, src.dims
        if not self.is_forward:
            yield src
        yield from self.flow(src, dst)
        is_given = "G" in flags or not self.is_forward
        for name in ("mean", "variance")["M" in flags :] * (is_given or self.direction != "FWD_I"):
            yield replace(statistics, name=name, role="constant" if is_given else "output")
        channels = (dims[self.channel_dim],)
        for flag, name in (("C", "scale"), ("H", "shift")):
            if flag in flags and (self.is_forward or flag == "C"):
                yield TensorSpec(name, channels, self.parameter_type)
            if flag in flags and not self.is_forward and self.direction != "BWD_D":
                yield TensorSpec(f"diff_{name}", channels, self.parameter_type, "gradient")


@dataclass(frozen=True)
class NormShape:
    dims: Dims
    epsilon: float = DEFAULT_EPSILON
    groups: int = 0


class ImageNormProblem(NormProblem):
    """Its descriptor has keys. With `g` among them, it has groups."""

    keys: ClassVar[tuple[str, ...]] = ("mb", "ic", "id", "ih", "iw", "eps")
    decimal_keys = ("eps",)

    shape: NormShape

    @classmethod
    def parse_shape(cls, text: str) -> tuple[NormShape, str]:
        fields, name = split_descriptor(text, cls.keys)
        epsilon = parse_f32(fields.pop("eps")) if "eps" in fields else DEFAULT_EPSILON
        if epsilon < 0:
            raise InputError("eps cannot be negative")
        needed = [key for key in ("ic", "g") if key in cls.keys]
        sizes = parse_sizes(fields, needed, cls.example.split()[-1])
        dims = (sizes["mb"], sizes["ic"], *spatial_sizes(sizes))
        return NormShape(dims, epsilon, sizes.get("g", 0)), name

    def show_shape(self, canonical: bool) -> str:
        mb, channels, *spatial = self.shape.dims
        text = show_minibatch(mb, canonical) + f"g{self.groups}" * bool(self.groups)
        text += f"ic{channels}" + show_spatial(spatial, canonical)
        has_epsilon = self.epsilon != DEFAULT_EPSILON or canonical
        return text + f"eps{format_f32(self.epsilon)}" * has_epsilon

    @staticmethod
    def with_minibatch(shape: NormShape, size: int) -> NormShape:
        return replace(shape, dims=(size, *shape.dims[1:]))

    def smaller_shapes(self) -> Iterator[NormShape]:
        shape, (mb, channels, *spatial), count = self.shape, self.shape.dims, self.groups or 1
        yield from (replace(shape, dims=dims) for dims in fewer_dims(shape.dims, 2))
        for images, groups, size, *rest in smaller_dims((mb, count, channels // count, *spatial)):
            yield replace(shape, dims=(images, groups * size, *rest), groups=self.groups and groups)
        yield replace(shape, epsilon=DEFAULT_EPSILON)

    @property
    def epsilon(self) -> float:
        return self.shape.epsilon

    @property
    def groups(self) -> int:
        return self.shape.groups
