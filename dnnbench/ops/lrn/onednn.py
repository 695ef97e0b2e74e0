from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.lrn.spec import LrnProblem
from dnnbench.sets.importing.verbose_options import Line, Options


class LrnPrimitive(Primitive[LrnProblem]):
    kinds = ("lrn",)
    algorithms = {"ACROSS": 0xAFF, "WITHIN": 0xBFF}

    @staticmethod
    def read(line: Line) -> Options:
        options = line.ends()
        return options | {"dt": options["sdt"]}

    def descriptor(self) -> Any:
        shape, int64 = self.problem.shape, self.setup.library.int64
        return self.layer(int64(shape.ls), shape.alpha, shape.beta, shape.k, reads="src")
