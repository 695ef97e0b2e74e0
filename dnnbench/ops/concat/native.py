"""A concatenation, as runs that each row of dst takes from the inputs in turn."""

from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound, written_as
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import readable, reorder
from dnnbench.ops.concat.runs import add_runs
from dnnbench.ops.concat.spec import ConcatProblem


class Concat(MemoryBound[ConcatProblem]):
    name = "concat"

    def _tag(self) -> str:
        """That of dst, unless an input would begin inside one of its blocks."""
        dst, axis = self.spec(1), self.problem.axis
        sizes = [dims[axis] for dims in self.problem.shape if dims[axis]]
        return "axb" if any(size % dst.layout().block(axis) for size in sizes[:-1]) else dst.tag

    def _add_runs(self, program: Program, tag: str, result: Place) -> None:
        problem, runs, scales = self.problem, [], []
        for spec, scale in zip(problem.sources, problem.factors, strict=True):
            if spec.elements:
                layout = spec.laid_out(tag)
                length = layout.outer(problem.axis) * layout.strides[problem.axis]
                runs.append((readable(program, spec, tag, layout.coincides_with).address, length))
                scales.append(scale)
        addresses, lengths = np.array(runs).T
        row_bytes = lengths * item_bytes(problem.src_type)
        is_copy = problem.src_type == result.dtype and set(scales) == {1}
        add_runs(
            program, table(source=addresses, row_bytes=row_bytes, length=lengths), result,
            None if is_copy else (problem.src_type, np.array(scales)),
        )  # fmt: skip

    def _add_reorders(self, program: Program, result: Place) -> None:
        """Each input goes straight to its part of the result."""
        axis, address = self.problem.axis, result.address
        for spec in (each for each in self.problem.sources if each.elements):
            part = replace(result.layout, dims=spec.dims)
            reorder(program, spec.name, program.place(spec), Place(address, part, spec.dtype))
            address += part.outer(axis) * part.strides[axis] * item_bytes(spec.dtype)

    def prepare(self, program: Program) -> str:
        problem, tag, dst = self.problem, self._tag(), self.spec(1)
        places = [program.place(spec) for spec in problem.sources]
        is_copy = problem.src_type == dst.dtype and not problem.attributes.scales
        reorders = is_copy and not all(
            each.layout.coincides_with(Layout.from_tag(each.layout.dims, tag)) for each in places
        )
        with written_as(program, dst, dst.laid_out(tag), tag == dst.tag and not reorders) as result:
            if reorders:
                self._add_reorders(program, result)
            else:
                self._add_runs(program, tag, result)
        return self.detail("reorders" if reorders else "runs")


DRIVER = NativeDriver(Concat)
