"""The inputs and the reference of an inner product, from those of its matrix multiplication."""

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.ops.ip.spec import IpProblem
from dnnbench.reference.bounds import bias_gradient


def fill(problem: IpProblem, kind: str, seed: int) -> Tensors:
    inputs = {}
    for own, values in problem.product.fill(kind, seed).items():
        name, is_transposed = problem.matrices.get(own, (own, False))
        inputs[name] = (values.T.copy() if is_transposed else values).reshape(
            problem.tensors[name].dims
        )
    return inputs


def product_inputs(problem: IpProblem, inputs: Tensors) -> Tensors:
    found = {}
    for own, spec in problem.product.tensors.items():
        name, is_transposed = problem.matrices.get(own, (own, False))
        if spec.is_read:
            values = inputs[name].reshape(spec.dims[::-1] if is_transposed else spec.dims)
            found[own] = values.T if is_transposed else values
    return found


def reference(problem: IpProblem, inputs: Tensors) -> dict[str, Expected]:
    (result,) = problem.product.reference(product_inputs(problem, inputs)).values()
    if problem.is_empty:
        result = Expected.exactly(result.value)  # Without images, the gradients are zero.
    dims = problem.tensors[problem.result].dims
    expected = {problem.result: result.moved(lambda values: values.reshape(dims))}
    return expected | bias_gradient(problem, inputs)
