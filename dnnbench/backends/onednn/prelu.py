"""PReLU in oneDNN."""

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.primitive import Setup
from dnnbench.primitives.prelu.problem import PreluProblem


def prepare(problem: PreluProblem, setup: Setup) -> Run:
    data, slopes = (setup.describe(problem.tensors[name]) for name in ("src", "wei"))
    attributes = AttributeBuilder(setup, problem.attributes).finish()
    kind = api.INFERENCE if problem.direction == "FWD_I" else api.TRAINING
    descriptor = setup.descriptor("prelu_forward", kind, data, slopes, data, attributes)
    if not problem.is_forward:
        tensors = (data, slopes, data, slopes, data)
        descriptor = setup.descriptor("prelu_backward", *tensors, descriptor, attributes)
    impl = setup.choose_impl(descriptor)
    for name, spec in problem.tensors.items():
        setup.bind(descriptor, api.ARGUMENTS[name], spec)
    return setup.run(problem, impl, descriptor)
