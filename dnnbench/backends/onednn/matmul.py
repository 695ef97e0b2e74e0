"""Matrix multiplication in oneDNN."""

from dataclasses import replace

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.layer import bind_all
from dnnbench.backends.onednn.primitive import Setup
from dnnbench.core.postops import mask_bits
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.matmul.problem import MatmulProblem


def _at_creation(problem: MatmulProblem, name: str) -> TensorSpec | None:
    """Without the sizes that only each call tells."""
    if not (spec := problem.tensors.get(name)):
        return None
    (src, wei), last = problem.runtime_masks, 1 << len(spec.dims) - 1
    dst = src & ~last | wei & last
    mask = {"src": src, "wei": wei, "dst": dst, "bias": dst & problem.bias_mask}[name]
    dims = tuple(api.RUNTIME_DIM if mask >> dim & 1 else n for dim, n in enumerate(spec.dims))
    return replace(spec, dims=dims)


def prepare(problem: MatmulProblem, setup: Setup) -> Run:
    builder, specs = AttributeBuilder(setup, problem.attributes), problem.tensors
    for name, each in problem.quantizers.items():
        mask = mask_bits(each.mask) & (1 << len(problem.dst_dims)) - 1
        builder.quantize(api.ARGUMENTS[each.argument], mask, specs[name], each.groups)
    builder.add_chain(problem.attributes.post_ops, specs)
    tensors = (
        setup.describe(_at_creation(problem, name)) for name in ("src", "wei", "bias", "dst")
    )
    descriptor = setup.descriptor("matmul", *tensors, builder.finish())
    impl = setup.choose_impl(descriptor)
    bind_all(problem, builder, setup, descriptor)
    return setup.run(problem, impl, descriptor)
