from typing import Any

from dnnbench.backends.onednn.families import window_of
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.pool.spec import PoolProblem


class PoolPrimitive(Primitive[PoolProblem]):
    kinds = ("pooling", "pooling_v2")
    algorithms = {"max": 0x1FF, "avg_p": 0x2FF, "avg_np": 0x3FF}
    forward_only = ("src",)

    def descriptor(self) -> Any:
        return self.layer(*window_of(self.problem.shape, "kernel"))
