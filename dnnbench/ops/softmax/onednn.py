from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.softmax.spec import SoftmaxProblem

_ALGORITHMS = {"SOFTMAX": 0x30000, "LOGSOFTMAX": 0x30001, "SOFTMAX_INF_AS_ZERO": 0x1002}


class SoftmaxPrimitive(Primitive[SoftmaxProblem]):
    kinds = ("softmax", "softmax_v2")
    algorithms = _ALGORITHMS

    def descriptor(self) -> Any:
        return self.layer(self.problem.axis, reads="dst")
