"""Recurrent layers; kernels_c/rnn/rnn_api.h has the method."""

from dnnbench.native.implementation import Implementation, Knobs, NativeDriver
from dnnbench.native.program import Program
from dnnbench.ops.rnn.native.backward import Backward
from dnnbench.ops.rnn.native.forward import Forward
from dnnbench.ops.rnn.spec import RnnProblem


class Rnn(Implementation[RnnProblem]):
    name = "rnn"

    def why_impossible(self) -> str | None:
        layouts = (spec.layout() for spec in self.problem.tensors.values() if spec.is_data)
        is_scattered = any(e.blocks or (e.strides[-1] != 1 and e.dims[-1] > 1) for e in layouts)
        return "the channels of src and dst must be adjacent" if is_scattered else None

    def knobs(self) -> Knobs:
        return {"by_steps": (0, 1)} if self.problem.is_forward else {}

    def prepare(self, program: Program) -> str:
        forward = Forward(self.problem, program)
        if self.problem.is_forward:
            forward.add_steps()
            forward.add_results()
        else:
            with program.run_at_once():
                forward.add_steps()
            Backward(forward).add_steps()
        return f"{self.problem.types.src}:{forward.kernel.arithmetic}"


DRIVER = NativeDriver(Rnn)
