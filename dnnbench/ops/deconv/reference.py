"""What a deconvolution must give."""

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.ops.conv import reference as conv
from dnnbench.ops.deconv.spec import DeconvProblem, mirrored_weights
from dnnbench.reference.bounds import bias_gradient

fill = conv.fill


def reference(problem: DeconvProblem, inputs: Tensors) -> dict[str, Expected]:
    expected = conv.reference(problem.conv, problem.conv_inputs(inputs))
    if "diff_wei" in expected:
        expected["diff_wei"] = expected["diff_wei"].moved(
            lambda values: mirrored_weights(values, problem.conv.shape)
        )
    return expected | bias_gradient(problem, inputs)
