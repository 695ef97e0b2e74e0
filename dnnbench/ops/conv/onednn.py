from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.families import WeightedPrimitive, window_of
from dnnbench.backends.onednn.setup import type_code
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.problem import Problem


class ConvPrimitive(WeightedPrimitive[ConvProblem]):
    kinds = ("convolution",)
    algorithms = {"direct": 1, "wino": 2, "auto": 3}

    def _add_stage(self, stage: ConvProblem, specs: Mapping[str, TensorSpec], base: int) -> None:
        for name, each in stage.attributes.quantizers():
            if spec := specs.get(name):
                per_oc = 3 if stage.shape.has_groups else 1
                mask = 0 if each.is_single else per_oc if each.argument == "wei" else 2
                self.builder.quantize(base | api.ARGUMENTS[each.argument], mask, spec)
        self.builder.add_chain(stage.attributes.post_ops, specs)

    def add_attributes(self) -> None:
        problem, fusion = self.problem, self.problem.fusion
        self._add_stage(fusion.first if fusion else problem, problem.tensors, 0)
        if not fusion:
            return
        second, axis = fusion.second, fusion.second.shape.axes[0]
        types = map(type_code, (second.types[1], second.bias_type, second.types[2]))
        window = map(self.setup.library.int64, (axis.kernel, axis.stride, axis.padding))
        self.builder.append("dw", *types, *window)
        specs = {own: problem.tensors[n] for own, n in fusion.names.items() if n.startswith("dw_")}
        self._add_stage(second, specs, api.FUSED_DEPTHWISE)
        for name in specs.keys() & {"wei", "bias"}:
            self.builder.bindings[api.FUSED_DEPTHWISE | api.ARGUMENTS[name]] = specs[name]

    def descriptor(self) -> Any:
        problem, own = self.problem, self.problem.tensors
        if problem.fusion:
            own = {**own, "dst": replace(problem.fusion.first.tensors["dst"], tag=problem.tags[2])}
        return self.weighted(own, *window_of(problem.shape))

    def resolved(self, descriptor: Any) -> Problem:
        is_winograd = self.setup.query(descriptor, "algorithm", "int") == self.algorithms["wino"]
        return replace(self.problem, algorithm="wino" if is_winograd else "direct")
