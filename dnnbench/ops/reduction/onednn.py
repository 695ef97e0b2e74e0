from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.reduction.spec import NORMS, ReductionProblem

_ORDER = ("max", "min", "sum", "mul", "mean", *NORMS)


class ReductionPrimitive(Primitive[ReductionProblem]):
    kinds = ("reduction",)
    algorithms = {n: code for code, n in enumerate(_ORDER, 0x2FFF2)}

    def descriptor(self) -> Any:
        numbers = self.problem.p, self.problem.epsilon
        return self.create("", self.algorithm, *self.described("src", "dst"), *numbers)
