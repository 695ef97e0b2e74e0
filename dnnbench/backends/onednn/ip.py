"""Inner product in oneDNN."""

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.layer import bind_all, layer_descriptor
from dnnbench.backends.onednn.primitive import Setup
from dnnbench.primitives.ip.problem import IpProblem


def prepare(problem: IpProblem, setup: Setup) -> Run:
    builder, specs = AttributeBuilder(setup, problem.attributes), problem.tensors
    for name, each in problem.attributes.quantizers():
        builder.quantize(api.ARGUMENTS[each.argument], int(not each.is_single), specs[name])
    builder.add_chain(problem.attributes.post_ops, specs)
    descriptor = layer_descriptor("inner_product", problem, specs, setup, builder.finish())
    impl = setup.choose_impl(descriptor)
    bind_all(problem, builder, setup, descriptor)
    return setup.run(problem, impl, descriptor)
