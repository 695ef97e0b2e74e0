"""What convolution, deconvolution and inner product share: weights, a bias, three directions."""

from collections.abc import Mapping
from typing import Any

from dnnbench.core.attributes import Attributes
from dnnbench.core.dtypes import FLOATS, MINIFLOATS
from dnnbench.core.errors import InputError, Unsupported, warn
from dnnbench.primitives.base import ProductProblem
from dnnbench.primitives.options import NO_BIAS

NARROW_INTEGERS = ("u8", "s8", "s16")
ANY_FLOAT = (*FLOATS, *MINIFLOATS)


def layer_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a LayerProblem, from the values of its options."""
    direction, (src, wei, dst), bias = values["dir"], values["dt"], values["bia-dt"]
    if direction in ("FWD_B", "BWD_WB", "BWD_D") and bias != NO_BIAS:
        warn(f"--bia-dt is ignored with --dir={direction}")
        bias = NO_BIAS
    if direction == "BWD_D" and {src, wei} <= set(NARROW_INTEGERS) and dst not in NARROW_INTEGERS:
        warn(
            f"with --dir=BWD_D the last type is the input's, so --dt={src}:{wei}:{dst} "
            f"is read as --dt={dst}:{wei}:{src}"
        )
        src, dst = dst, src
    return {
        "direction": direction,
        "types": (src, wei, dst),
        "bias_option": bias,
        "tags": (values["stag"], values["wtag"], values["dtag"]),
        "attributes": Attributes.from_values(values),
    }


class LayerProblem(ProductProblem):
    """`types` and `tags` are for src, wei and dst, or for their gradients."""

    narrow_tensors = ("src", "wei", "dst", "bias")
    types: tuple[str, str, str]
    tags: tuple[str, str, str]
    bias_option: str

    def values(self) -> dict[str, Any]:
        return {
            "dir": self.direction,
            "dt": self.types,
            "bia-dt": self.bias_option,
            **dict(zip(("stag", "wtag", "dtag"), self.tags, strict=True)),
            **self.attributes.values(),
        }

    def words(self, canonical: bool = False) -> list[str]:
        has_own_bias = self.direction in ("FWD_B", "BWD_WB")
        words = super().words(canonical)
        return [word for word in words if not (has_own_bias and word.startswith("--bia-dt"))]

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"sdt": ":".join(self.types)}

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
