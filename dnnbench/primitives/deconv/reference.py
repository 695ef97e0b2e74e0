"""What a deconvolution must give."""

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.primitives.bounds import bias_gradient
from dnnbench.primitives.conv import reference as conv
from dnnbench.primitives.deconv.problem import DeconvProblem, mirrored_weights


def reference(problem: DeconvProblem, inputs: Tensors) -> dict[str, Expected]:
    expected = conv.reference(problem.conv, problem.conv_inputs(inputs))
    if "diff_wei" in expected:
        expected["diff_wei"] = expected["diff_wei"].moved(
            lambda values: mirrored_weights(values, problem.conv.shape)
        )
    return expected | bias_gradient(problem, inputs)
