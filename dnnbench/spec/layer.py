"""What the operations with weights share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from dnnbench.core.dtypes import FLOATS, INTEGER_RANGES, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported, warn
from dnnbench.core.layout import Dims
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import Role, TensorSpec
from dnnbench.spec.options import NO_BIAS
from dnnbench.spec.problem import Problem

NARROW_INTEGERS = ("u8", "s8", "s16")
ANY_FLOAT = (*FLOATS, *MINIFLOATS)


class ProductProblem(Problem):
    """Its result is made of sums of products. `types`, `tags` and `strides` are for src, wei and
    dst, or for their gradients."""

    # The names of those three tensors.
    slots: ClassVar[tuple[str, str, str]] = ("src", "wei", "dst")
    # Whether weights in a given layout are an activation, as attention's keys are.
    weights_may_change: ClassVar[bool] = True

    types: tuple[str, str, str]
    tags: tuple[str, str, str]
    strides: tuple[Dims, Dims, Dims] = ((), (), ())

    @property
    def has_constant_weights(self) -> bool:
        return not self.weights_may_change or (self.tags[1] == ANY and not self.strides[1])

    @property
    def without_layouts(self) -> Problem:
        plain = super().without_layouts
        plain = plain.but(direction="FWD_I") if self.direction == "FWD_D" else plain
        return plain if self.has_constant_weights else plain.but(tags=(ANY, "abx", ANY))

    def product_tensors(self, *dims: Dims) -> Iterator[TensorSpec]:
        """The factors and the result, from the dimensions of src, wei and dst."""
        sums = self.result == "dst" and any(op.name == "sum" for op in self.attributes.post_ops)
        for index, slot in enumerate(self.slots):
            name = slot if slot in (*self.factors, self.result) else f"diff_{slot}"
            role: Role = "constant" if name == "wei" and self.has_constant_weights else "activation"
            if name == self.result:
                role = "state" if sums else "gradient" if slot == "wei" else "output"
            dtype, tag, strides = self.types[index], self.tags[index], self.strides[index]
            yield TensorSpec(name, dims[index], dtype, role, tag, strides, is_data=slot != "wei")

    @property
    def factors(self) -> tuple[str, str]:
        """The two tensors whose elements are multiplied."""
        if self.is_forward:
            return "src", "wei"
        return ("diff_dst", "wei") if self.direction == "BWD_D" else ("src", "diff_dst")

    @property
    def result(self) -> str:
        if self.is_forward:
            return "dst"
        return "diff_src" if self.direction == "BWD_D" else "diff_wei"

    @property
    @abstractmethod
    def terms(self) -> int:
        """The most products in one sum."""

    @property
    def factor_type(self) -> str:
        types = {self.tensors[name].dtype for name in self.factors}
        if types <= {"bin", *INTEGER_RANGES}:
            return "binary" if "bin" in types else "int16" if "s16" in types else "int8"
        is_short = "bf16" in types or types.isdisjoint(FLOATS)
        return "bf16" if is_short or self.attributes.fpmath != "strict" else "f32"


class LayerProblem(ProductProblem):
    """It has a bias, and backward passes."""

    narrow_tensors = ("src", "wei", "dst", "bias")

    bias_option: str = NO_BIAS

    def normalized(self, values: Mapping[str, Any]) -> Problem:
        direction, (src, wei, dst), problem = self.direction, self.types, self
        if direction in ("FWD_B", "BWD_WB", "BWD_D") and self.bias_option != NO_BIAS:
            warn(f"--bia-dt is ignored with --dir={direction}")
            problem = problem.but(bias_option=NO_BIAS)
        if direction == "BWD_D" and {src, wei} <= {*NARROW_INTEGERS} and dst not in NARROW_INTEGERS:
            warn(
                f"with --dir=BWD_D the last type is the input's, so --dt={src}:{wei}:{dst} "
                f"is read as --dt={dst}:{wei}:{src}"
            )
            problem = problem.but(types=(dst, wei, src))
        return problem

    def bias_tensor(self, channels: int) -> Iterator[TensorSpec]:
        if self.bias_type and self.result == "dst":
            yield TensorSpec("bias", (channels,), self.bias_type)
        elif self.bias_type:
            yield TensorSpec("diff_bias", (channels,), self.bias_type, "gradient")

    def words(self, canonical: bool = False) -> list[str]:
        has_own_bias = self.direction in ("FWD_B", "BWD_WB")
        words = super().words(canonical)
        return [word for word in words if not (has_own_bias and word.startswith("--bia-dt"))]

    @property
    def is_float(self) -> bool:
        return self.types[1] in ANY_FLOAT

    @property
    def bias_type(self) -> str | None:
        if self.direction in ("FWD_B", "BWD_WB"):
            return "f32"
        return None if self.bias_option == NO_BIAS else self.bias_option

    @property
    def unit(self) -> str:
        return "GFLOPS" if self.is_float else "GOPS"

    @property
    def sum_type(self) -> str:
        return "f32" if self.is_float else "s32"

    def validate_direction(self) -> None:
        if self.direction == "BWD_DW":
            raise InputError(f"{self.driver} has no BWD_DW; run BWD_D and BWD_WB")
        attributes = self.attributes
        if not self.is_forward and (
            attributes.scales or attributes.zero_points or attributes.post_ops
        ):
            raise Unsupported(f"backward {self.driver} takes no scales, zero points or post-ops")

    def _validate_types(self) -> None:
        data, weights = (self.tensors[name].dtype for name in self.factors)
        if any(spec.dtype == "bin" for spec in self.tensors.values()):
            raise Unsupported("packed bits belong to the binconv driver")
        floats = set(self.types) <= set(ANY_FLOAT) or (
            self.is_forward and {data, weights} <= set(ANY_FLOAT)
        )
        integers = (
            self.result != "diff_wei" and data in NARROW_INTEGERS and weights in ("s8", "s16")
        )
        if not (floats or integers) or (
            not self.is_forward and self.bias_type not in (None, *ANY_FLOAT)
        ):
            raise Unsupported(f"{self.direction} is not implemented for {':'.join(self.types)}")
