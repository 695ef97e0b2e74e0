from dnnbench.backends.base import Run
from dnnbench.backends.opencl.device import Device
from dnnbench.backends.opencl.forms import Form
from dnnbench.core.arrays import Tensors
from dnnbench.ops.conv import opencl as conv
from dnnbench.ops.deconv.spec import DeconvProblem
from dnnbench.sets.entry import ImplFilter


def prepare(
    device: Device, form: Form, problem: DeconvProblem, inputs: Tensors, wanted: ImplFilter
) -> Run:
    run = conv.prepare(device, form, problem.conv, problem.conv_inputs(inputs), wanted)
    run.problem = problem
    return run
