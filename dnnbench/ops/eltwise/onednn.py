from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.eltwise.spec import EltwiseProblem
from dnnbench.sets.importing.verbose_options import Line, Options

_FROM_DST = ("relu", "tanh", "elu", "sqrt", "logistic", "exp", "clip_v2")


class EltwisePrimitive(Primitive[EltwiseProblem]):
    kinds = ("eltwise",)
    algorithms = api.ELTWISE | {f"{name}_dst": code for code, name in enumerate(_FROM_DST, 0x100)}

    @staticmethod
    def read(line: Line) -> Options:
        options = line.ends()
        return options | {"dt": options["sdt"]}

    def descriptor(self) -> Any:
        return self.layer(self.problem.alpha, self.problem.beta, reads=self.problem.argument)
