from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.binary.spec import BinaryProblem
from dnnbench.sets.importing.verbose_options import Line, Options


class BinaryPrimitive(Primitive[BinaryProblem]):
    kinds = ("binary",)
    algorithms = api.BINARY

    @staticmethod
    def read(line: Line) -> Options:
        line.shape = ":".join(line.shape.split(":")[:2])  # It may have dst, or select's third.
        first, second = line.needed("src", "src1")
        both = {"sdt": f"{first.dtype}:{second.dtype}", "stag": f"{first.tag}:{second.wanted_tag}"}
        return line.ends() | both

    def descriptor(self) -> Any:
        selects = self.problem.algorithm == "select"
        tensors = self.described("src0", "src1", *["src2"] * selects, "dst")
        return self.create("", self.algorithm, *tensors, version="_v2" * selects)
