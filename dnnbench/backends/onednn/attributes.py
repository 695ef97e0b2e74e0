"""Our attributes as oneDNN's, and the argument numbers of the tensors that they add."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.setup import Setup, type_code
from dnnbench.core.attributes import Attributes
from dnnbench.core.layout import Dims
from dnnbench.core.postops import Chain, mask_bits, operand_names
from dnnbench.core.tensor import TensorSpec

Bindings = dict[int, TensorSpec]


class AttributeBuilder:
    def __init__(self, setup: Setup, attributes: Attributes) -> None:
        self._setup, self._library = setup, setup.library
        self._handle = self._library.create("primitive_attr_create", kind="primitive_attr")
        self._post_ops = self._library.create("post_ops_create", kind="post_ops")
        self._length = 0
        self.bindings: Bindings = {}
        # With its scratchpad in our memory, both sides have the same pages and the same guards.
        self.set("scratchpad_mode", api.USER_SCRATCHPAD)
        # Older releases lack the newer calls, so only a problem that needs one makes it.
        if attributes.fpmath_applies_to_integers:
            self.set("fpmath_mode_v2", api.FPMATH[attributes.fpmath], True)
        else:
            self.set("fpmath_mode", api.FPMATH[attributes.fpmath])
        if attributes.accumulation != "strict":
            self.set("accumulation_mode", api.ACCUMULATION[attributes.accumulation])
        if attributes.is_deterministic:
            self.set("deterministic", True)

    def set(self, what: str, *arguments: Any) -> None:
        self._library.call(f"primitive_attr_set_{what}", self._handle, *arguments)

    def append(self, kind: str, *arguments: Any) -> int:
        """Returns what this post-op adds to the numbers of its arguments."""
        self._library.call(f"post_ops_append_{kind}", self._post_ops, *arguments)
        self._length += 1
        return api.POST_OP * self._length

    def quantize(self, argument: int, mask: int, spec: TensorSpec, groups: Dims = ()) -> None:
        is_scale = spec.name.endswith("scale")
        what = "scales" if is_scale else "zero_points"
        if spec.dtype == ("f32" if is_scale else "s32") and not groups:
            self.set(f"{what}_mask", argument, mask)
        else:
            self.set(what, argument, mask, len(groups), list(groups), type_code(spec.dtype))
        flat = (
            replace(spec, dims=(spec.elements,)) if not groups and not mask & (mask - 1) else spec
        )
        self.bindings[(api.SCALES if is_scale else api.ZERO_POINTS) | argument] = flat

    def add_chain(self, chain: Chain, operands: Mapping[str, TensorSpec]) -> None:
        for index, op in enumerate(chain):
            first, second = (operands.get(name) for name in operand_names(index))
            if op.name == "sum":
                self.append("sum", float(op.alpha), int(op.beta), type_code(op.dtype))
            elif first is None:
                code = api.ELTWISE[op.name.removesuffix("_dst")]
                self.append("eltwise", code, float(op.alpha), float(op.beta))
            elif op.name == "prelu":
                base = self.append("prelu", mask_bits(op.mask) & ((1 << len(first.dims)) - 1))
                self.bindings[base | api.ARGUMENTS["wei"]] = replace(first, tag="axb")
            elif op.name == "select" and second:
                described = map(self._setup.describe, (first, second))
                base = self.append("binary_v2", api.BINARY["select"], *described)
                self.bindings[base | api.ARGUMENTS["src_add"]] = first
                self.bindings[base | api.ARGUMENTS["src2"]] = second
            else:
                steps = [("mul", first), ("add", second)] if second else [(op.name, first)]
                for name, spec in steps:
                    base = self.append("binary", api.BINARY[name], self._setup.describe(spec))
                    self.bindings[base | api.ARGUMENTS["src_add"]] = spec

    def finish(self) -> Any:
        self.set("post_ops", self._post_ops)
        return self._handle
