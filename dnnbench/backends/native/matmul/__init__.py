"""The implementations of matrix multiplication, in the order in which they are tried."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dnnbench.backends.native import microkernels, units
from dnnbench.backends.native.implementation import NativeDriver
from dnnbench.backends.native.matmul.brgemm import MatmulBrgemm, factors_of
from dnnbench.backends.native.matmul.dot import MatmulDot
from dnnbench.backends.native.matmul.gemv import MatmulGemv
from dnnbench.backends.native.matmul.outer import MatmulOuter
from dnnbench.backends.native.matmul.results import gives_f32
from dnnbench.backends.native.program import Place, Prepared, Program
from dnnbench.core.arrays import Tensors
from dnnbench.core.host import Target
from dnnbench.primitives.matmul.problem import SLOTS, MatmulProblem
from dnnbench.toolchain.tree import Unit


class MatmulDriver(NativeDriver[MatmulProblem]):
    def likely_units(self, problem: MatmulProblem, target: Target) -> Sequence[Unit]:
        isa, row = target.isa, microkernels.find(target.isa, factors_of(problem))
        to_f32 = gives_f32(problem)
        widths = (units.brgemm(isa, row, v + 1, False, to_f32) for v in range(len(row.heights)))
        return *widths, units.reorder(isa), units.epilogue(isa)


DRIVER = MatmulDriver(MatmulOuter, MatmulDot, MatmulGemv, MatmulBrgemm)


def multiply(
    product: MatmulProblem, places: Mapping[str, Place], inputs: Tensors, program: Program
) -> Prepared:
    """A product of another driver's tensors. Weights without a place are constant."""
    src, wei, dst = (places[name].layout.strides if name in places else () for name in SLOTS)
    with program.view(places, inputs) as inner:
        return DRIVER.prepare(replace(product, strides=(src, wei, dst)), inner)
