"""What several of oneDNN's primitives share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.core.tensor import TensorSpec
from dnnbench.sets.importing.verbose_options import Line, Options
from dnnbench.spec.layer import ProductProblem
from dnnbench.spec.normalization import NormProblem
from dnnbench.spec.window import ConvShape

P = TypeVar("P", bound=ProductProblem)
N = TypeVar("N", bound=NormProblem)


class WeightedPrimitive(Primitive[P]):
    """Its three directions take the same tensors, or their gradients."""

    takes_hint = False

    @staticmethod
    def read(line: Line) -> Options:
        return line.weighted()

    def weighted(self, specs: Mapping[str, TensorSpec], *window: list[int]) -> Any:
        head = [self.algorithm] if self.algorithms else []
        src, wei, bias, dst = (
            self.setup.describe(specs.get(own) or specs.get(f"diff_{own}"))
            for own in ("src", "wei", "bias", "dst")
        )
        if self.problem.is_forward:
            return self.create("_forward", self.kind, *head, src, wei, bias, dst, *window)
        if self.problem.direction == "BWD_D":
            return self.create("_backward_data", *head, src, wei, dst, *window)
        return self.create("_backward_weights", *head, src, wei, bias, dst, *window)


class NormPrimitive(Primitive[N]):
    # oneDNN asks for these even where a backward pass neither reads nor gives them.
    unused: ClassVar[Mapping[str, str]] = {"diff_scale": "C", "diff_shift": "H", "shift": "H"}

    @staticmethod
    def read(line: Line) -> Options:
        options, parameter = line.ends(), line.tensors.get("scale") or line.tensors.get("shift")
        tags = f"{options['stag']}:{options['dtag']}"
        return options | {"tag": tags, "ss_dt": parameter.dtype if parameter else ""}

    def normalization(self, *parameters: Any, version: str = "") -> Any:
        """oneDNN's A excludes R, which A implies."""
        problem = self.problem
        names = ("src", "dst") if problem.is_forward else ("diff_src", "diff_dst", "src")
        letters = {*problem.flags} - {"R" * ("A" in problem.flags)}
        flags = sum(api.NORMALIZATION_FLAGS[flag] for flag in letters)
        arguments = self.kind, *self.described(*names), *parameters, problem.epsilon, flags
        suffix = "_forward" if problem.is_forward else "_backward"
        return self.create(suffix, *arguments, version=version)

    def bind(self, descriptor: Any) -> None:
        super().bind(descriptor)
        problem = self.problem
        channels = (problem.tensors["src"].dims[problem.channel_dim],)
        for name, flag in () if problem.is_forward else self.unused.items():
            if flag in problem.flags and name not in problem.tensors:
                spec = TensorSpec(name, channels, problem.parameter_type, "output")
                self.setup.bind_unchecked(api.ARGUMENTS[name], spec)


def with_runtime_dims(spec: TensorSpec, mask: int) -> TensorSpec:
    """Without the sizes that only each call tells."""
    dims = tuple(api.RUNTIME_DIM if mask >> dim & 1 else n for dim, n in enumerate(spec.dims))
    return replace(spec, dims=dims)


def window_of(shape: ConvShape, *fields: str) -> list[list[int]]:
    fields = ("stride", *fields, "dilation", "padding", "right_padding")
    return [[getattr(axis, field) for axis in shape.axes] for field in fields]
