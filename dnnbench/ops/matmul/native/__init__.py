"""The implementations of matrix multiplication, in the order in which they are tried."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dnnbench.core.arrays import Tensors
from dnnbench.native.implementation import Implementation, NativeDriver
from dnnbench.native.program import Place, Program
from dnnbench.ops.matmul.grouped.native import MatmulGrouped
from dnnbench.ops.matmul.native.blocks import MatmulBlocks, MatmulDequantized
from dnnbench.ops.matmul.native.brgemm import MatmulBrgemm
from dnnbench.ops.matmul.native.dot import MatmulDot
from dnnbench.ops.matmul.native.gemv import MatmulGemv
from dnnbench.ops.matmul.native.outer import MatmulOuter
from dnnbench.ops.matmul.spec import SLOTS, MatmulProblem


class _Driver(NativeDriver[MatmulProblem]):
    def implementations(self, problem: MatmulProblem) -> Sequence[type[Implementation[Any]]]:
        if problem.grouped.sizes:
            return [MatmulGrouped]
        if problem.rounds_activations or problem.has_blocks:
            return [MatmulBlocks if problem.rounds_activations else MatmulDequantized]
        others = [MatmulOuter, MatmulDot, MatmulGemv, MatmulBrgemm]
        return [MatmulBlocks, *others] if problem.types[1] in ("s4", "u4") else others


DRIVER = _Driver()


def multiply(
    product: MatmulProblem, places: Mapping[str, Place], inputs: Tensors, program: Program
) -> str:
    """A product of another driver's tensors. Weights without a place are constant."""
    src, wei, dst = (places[name].layout.strides if name in places else () for name in SLOTS)
    return DRIVER.prepare(replace(product, strides=(src, wei, dst)), program.view(places, inputs))
