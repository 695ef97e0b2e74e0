"""What happens to the sums. The epilogue takes columns for channels, and rows for pixels."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, spread
from dnnbench.core.dtypes import NARROW
from dnnbench.core.layout import Layout
from dnnbench.core.postops import PostOp, operand_names
from dnnbench.core.tensor import TensorSpec
from dnnbench.native.epilogue import Affine, Finishing, gives_f32
from dnnbench.native.narrow import as_f32
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import writable
from dnnbench.ops.matmul.spec import MatmulProblem


class Results:
    """`program` is a view that knows the tensors in the epilogue's order of dimensions."""

    def __init__(self, program: Program, problem: MatmulProblem) -> None:
        self._own, self._problem, self.program = program, problem, program.view({})
        rank = len(problem.dst_dims)
        self._order = (0, rank - 1, *range(1, rank - 1))

    def _transposed(self, spec: TensorSpec) -> TensorSpec:
        """Under a name of its own, with the columns as dimension 1."""
        name, dims = f"{spec.name} by column", tuple(spec.dims[dim] for dim in self._order)
        self.program.stand_ins[name] = self._own.permuted(spec, self._order)
        return TensorSpec(name, dims, spec.dtype, spec.role)

    def _constant(self, name: str, values: Array) -> TensorSpec:
        layout = Layout.from_tag(values.shape, "abx").permuted(self._order)
        address = self.program.constant(name, values.astype(np.float32))
        self.program.stand_ins[name] = Place(address, layout, "f32")
        return TensorSpec(name, layout.dims, "f32")

    @contextmanager
    def dst(self) -> Iterator[Place]:
        """The kernel's step is added inside."""
        spec = self._problem.tensors["dst"]
        with ExitStack() as stack:
            if spec.dtype in NARROW:
                wide = stack.enter_context(as_f32(self._own, spec, self._own.place(spec)))
                self._own, spec = self._own.view({"dst": wide}), replace(spec, dtype="f32")
            yield stack.enter_context(writable(self.program, self._transposed(spec), "axb"))

    def _given(self, name: str, default: float) -> Array:
        dims = self._problem.dst_dims
        if name not in self._problem.tensors:
            return np.full((1,) * len(dims), default, float)
        return spread(self.program.inputs[name].astype(float), dims)

    def finishing(self, has_scaled_weights: bool, can_give_bf16: bool) -> tuple[Finishing, Array]:
        """What varies by column goes into the two affine steps, and the rest before the chain.
        Also returns what float sums start from."""
        problem, columns = self._problem, self._problem.dst_dims[-1]
        applied = {"src_scale": problem.varies_with_k("src_scale"), "wei_scale": has_scaled_weights}
        scale, first_ops = np.ones(columns), []
        for name in (name for name, is_applied in applied.items() if not is_applied):
            values = self._given(name, 1)
            if values.size == values.shape[-1]:
                scale = scale * values.ravel()
            else:
                first_ops.append((PostOp("mul"), self._constant(name, values)))
        bias = self._given("bias", 0)
        if "bias" in problem.tensors and (first_ops or bias.size > bias.shape[-1]):
            first_ops.append((PostOp("add"), self._constant("bias", bias)))
            bias = np.zeros(1)
        bias = np.broadcast_to(bias.ravel(), columns)
        inverse, zero = 1 / self._given("dst_scale", 1), self._given("dst_zero_point", 0)
        after = Affine(*(np.broadcast_to(each.ravel(), columns) for each in (inverse, zero)))

        operands = {operand_names(index)[0]: each for index, (_, each) in enumerate(first_ops)}
        chain = (*(op for op, _ in first_ops), *problem.attributes.post_ops)
        for index in range(len(first_ops), len(chain)):
            given = map(problem.tensors.get, operand_names(index - len(first_ops)))
            for name, spec in zip(operand_names(index), given, strict=True):
                if spec:
                    operands[name] = self._transposed(spec)
        finishing = Finishing(
            problem, chain, operands, None, None, can_give_bf16, gives_f32(problem)
        )
        if problem.sum_type == "f32" and (scale == 1).all() and after.is_identity:
            return finishing, bias
        return replace(finishing, before=Affine(scale, bias), after=after), np.zeros(columns)
