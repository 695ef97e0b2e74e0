"""A problem as the dnnb_problem that a plug-in reads."""

from collections.abc import Mapping
from typing import Any

from dnnbench.core.dtypes import c_type
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Layout
from dnnbench.core.result import USERS_OP
from dnnbench.core.tensor import TensorSpec
from dnnbench.native.program import Fields, Place, Program
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.structs import fill_struct, new_structs

_NAMED = ("src", "wei", "bias", "dst", "diff_src", "diff_wei", "diff_bias", "diff_dst", "src1")


class Description:
    def __init__(self, program: Program, problem: Problem) -> None:
        self._program, self._problem, self._ffi = program, problem, program.tree.ffi
        most = self._ffi.integer_const("DNNB_MAX_RANK")
        if any(len(spec.dims) > most for spec in problem.tensors.values()):
            raise Unsupported(f"plug-ins take tensors of up to {most} dimensions")
        chain, values = problem.attributes.post_ops, problem.values()
        post_ops = [{"name": op.kind.encode(), "alpha": op.alpha, "beta": op.beta} for op in chain]
        fields = {
            "driver": problem.driver.encode(),
            "direction": values.get("dir", "FWD_I").encode(),
            "flags": values.get("flags", "").encode(),
            "algorithm": values.get("alg", "").encode(),
            "post_ops": post_ops,
            "post_op_count": len(chain),
            "threads": program.target.threads,
            "weights_change": "wei" in problem.activations,
        }
        fields |= {name: values[name] for name in ("axis", "alpha", "beta", "p") if name in values}
        own, members = problem.parameters(), dict(self._ffi.typeof("dnnb_problem").fields)
        members = {} if problem.driver == USERS_OP else members  # Its names mean nothing to us.
        listed = [
            {"name": n.encode(), "value": each} for n, each in own.items() if n not in members
        ]
        fields |= {name: each for name, each in own.items() if name in members}
        fields |= {"parameters": listed, "parameter_count": len(listed)}
        self.struct = new_structs(self._ffi, "dnnb_problem", [fields], program.owned)
        self.bind({})

    def text(self, pointer: Any) -> str:
        return str(self._ffi.string(pointer).decode(errors="replace")) if pointer else ""

    def set(self, fields: Fields) -> None:
        fill_struct(self._ffi, self.struct[0], fields, self._program.owned)

    def _tensor(self, spec: TensorSpec, place: Place | None) -> Fields:
        dims = spec.dump_dims or spec.dims
        fields = {
            "name": spec.name.encode(), "type": c_type(spec.dtype), "rank": len(dims), "dims": dims,
        }  # fmt: skip
        if place is None:
            return fields
        is_regrouped = dims != spec.dims and spec.dtype != "bin"
        layout = Layout.from_tag(dims, "abx") if is_regrouped else place.layout
        return {**fields, "data": place.address, "strides": layout.strides}

    def bind(self, places: Mapping[str, Place]) -> None:
        specs = self._problem.tensors.items()
        tensors = {name: self._tensor(spec, places.get(name)) for name, spec in specs}
        listed = list(tensors.values())
        named = {name: tensors[name] for name in _NAMED if name in tensors}
        named |= {"src": tensors["src0"]} if "src0" in tensors else {}
        self.set({"tensors": listed, "tensor_count": len(tensors), **named})
