"""Layer normalization programs; see norm/norm_api.h."""

from contextlib import ExitStack

from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.lines import plan_rows
from dnnbench.native.loops.results import (
    MemoryBound,
    add_kernel,
    is_direct,
    of_one_type,
    typed_kernel,
    written_as,
)
from dnnbench.native.normalization import (
    add_parameter_gradients,
    channel_values,
    parameter_sums,
    statistics,
)
from dnnbench.native.program import Program
from dnnbench.ops.lnorm.spec import LnormProblem


class Lnorm(MemoryBound[LnormProblem]):
    name = "lnorm"

    def prepare(self, program: Program) -> str:
        problem, specs = self.problem, self.problem.tensors
        layout, channels = specs["src"].laid_out("abx"), problem.shape[-1]
        names = dict.fromkeys(("src", problem.ends[0]))
        src, *gradient = of_one_type(program, [specs[name] for name in names], layout)
        has_sums = "diff_scale" in specs or "diff_shift" in specs
        with ExitStack() as outputs:
            result = outputs.enter_context(written_as(program, self.spec(1), layout))
            ops = self.finishing(program, result, scales_result=True)
            longest = 0 if is_direct(src.dtype, ops, result) or has_sums else cpus.SCRATCH_ELEMENTS
            lines = plan_rows(layout.size // channels, channels, self.target, longest, has_sums)
            fields = {
                "lines": lines.fields,
                "src": src.address,
                "diff_dst": gradient[0].address if gradient else 0,
                "task_count": len(lines.tasks),
                "epsilon": problem.epsilon,
                "has_given_statistics": "G" in problem.flags,
                **channel_values(program, problem),
                **statistics(program, problem, outputs),
            }
            if has_sums:
                sums = parameter_sums(program, len(lines.tasks), channels)
                fields["sums"] = sums.address
            name = "lnorm_forward" if problem.is_forward else "lnorm_backward"
            macros = {**lines.flags, "shifts": "shift" in specs, "rms": "M" in problem.flags}
            kernel = typed_kernel(
                program, f"norm/{name}", name, "lnorm_args", src.dtype, fields, **macros
            )
            is_aligned = channels % program.isa.lanes == 0
            add_kernel(
                program, kernel, src.dtype, ops, result, lines.data_cuts, self.streams, is_aligned
            )
            if has_sums:
                add_parameter_gradients(program, problem, sums)
        return self.detail("rms" if "M" in problem.flags else "rows")


DRIVER = NativeDriver(Lnorm)
