from dataclasses import replace
from typing import Any

from dnnbench.backends.base import Run
from dnnbench.backends.onednn.families import with_runtime_dims
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.core.errors import Unsupported
from dnnbench.core.quantization import Quantizer
from dnnbench.ops.matmul.grouped import onednn as grouped
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.sets.importing.verbose_options import Line, Options


class MatmulPrimitive(Primitive[MatmulProblem]):
    kinds = ("matmul",)
    takes_any_mask = True

    @staticmethod
    def read(line: Line) -> Options:
        line.shape = ":".join(line.shape.split(":")[:2])  # Older lines have dst too.
        return replace(line, direction="FWD_I").weighted() | {
            "bia_mask": line.tensors["bia"].mask if "bia" in line.tensors else "",
            "runtime_dims_masks": line.extra.removeprefix("runtime_dims_masks:"),
        }

    def add_attributes(self) -> None:
        if not self.problem.grouped.sizes:
            super().add_attributes()

    def mask(self, name: str, each: Quantizer) -> int:
        return super().mask(name, self.problem.quantizers[name])

    def run(self) -> Run:
        if isinstance(self.problem, GroupedProblem):
            return grouped.run(self.problem, self.setup, MatmulPrimitive)
        return super().run()

    def descriptor(self) -> Any:
        problem, specs = self.problem, self.problem.tensors
        if problem.has_blocks or problem.rounds_activations:
            raise Unsupported("oneDNN is mapped without block weights and --src-quant")
        (src, wei), last = problem.runtime_masks, 1 << len(problem.dst_dims) - 1
        dst = src & ~last | wei & last
        masks = {"src": src, "wei": wei, "bias": dst & problem.bias_mask, "dst": dst}
        own = (with_runtime_dims(specs[n], masks[n]) if n in specs else None for n in masks)
        return self.create("", *map(self.setup.describe, own))
