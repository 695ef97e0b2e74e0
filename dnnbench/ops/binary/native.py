"""An operation between two tensors, as a map."""

from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.map import Chain, Op, add_step
from dnnbench.native.loops.results import MemoryBound, in_order, quantizer_ops, written_as
from dnnbench.native.program import Program
from dnnbench.ops.binary.spec import BinaryProblem

# The scratch buffer of the scaled src1, which no other operand takes.
_SCALED = 4


class Binary(MemoryBound[BinaryProblem]):
    name = "binary"

    def prepare(self, program: Program) -> str:
        specs, algorithm = self.problem.tensors, self.problem.algorithm
        given = specs["dst"].layout()
        layout = operand_layout(given, given.dims)
        first, *others = (
            in_order(program, specs[n], layout) for n in ("src0", "src1", "src2") if n in specs
        )
        before, scaling = (quantizer_ops(program, name, layout) for name in ("src", "src1"))
        keeps_padding = self.keeps_padding(layout, Op(algorithm))
        with written_as(program, specs["dst"], layout, keeps_padding) as result:
            after = self.finishing(program, result)

            def build(chain: Chain) -> None:
                operands = tuple(others)
                if scaling:
                    operands = (chain.scratch(_SCALED), *others[1:])
                    chain.add(others[0], scaling, operands[0])
                chain.add(first, [*before, Op(algorithm, operands), *after])

            add_step(program, result, build, self.streams)
        return self.detail(algorithm)


DRIVER = NativeDriver(Binary)
