"""What the problems of layer and group normalization share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from dnnbench.core.layout import Dims
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.memory_bound.problem import MemoryBoundProblem, Shape


class NormProblem(MemoryBoundProblem[Shape]):
    scaled: ClassVar[tuple[str, ...]] = ("src", "dst")
    maths: ClassVar[str] = "memory_bound.normalizing"

    @property
    @abstractmethod
    def epsilon(self) -> float: ...

    @property
    @abstractmethod
    def channel_dim(self) -> int:
        """Of src: the one that the scale and shift follow."""

    @property
    @abstractmethod
    def groups(self) -> int:
        """Statistics are taken over a group's channels, and all dimensions after them."""

    def normalizing(
        self, dims: Dims, statistics: TensorSpec, parameter_type: str
    ) -> Iterator[TensorSpec]:
        flags, types, tags = self["flags"], self["dt"], self["tag"]
        src, dst = (TensorSpec("src", dims, types[i], tag=tags[i]) for i in (0, 1))
        if not self.is_forward:
            yield src
        yield from self.flow(src, dst)
        is_given = "G" in flags or not self.is_forward
        for name in ("mean", "variance")["M" in flags :] * (is_given or self.direction != "FWD_I"):
            yield replace(statistics, name=name, role="input" if is_given else "output")
        channels = (dims[self.channel_dim],)
        for flag, name in (("C", "scale"), ("H", "shift")):
            if flag in flags and (self.is_forward or flag == "C"):
                yield TensorSpec(name, channels, parameter_type)
            if flag in flags and not self.is_forward and self.direction != "BWD_D":
                yield TensorSpec(f"diff_{name}", channels, parameter_type, "output")
