from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.backends.torch.post_ops import function, single_function
from dnnbench.core.errors import Unsupported
from dnnbench.ops.eltwise.spec import EltwiseProblem


def operator(problem: EltwiseProblem, operands: Operands) -> Operator:
    op = problem.function
    if not problem.is_forward and (
        problem.argument == "dst" or op.kind in ("clip", "hardswish", "hardsigmoid")
    ):
        raise Unsupported("autograd takes this gradient from src, or otherwise at the kinks")
    if problem.dtype != "f32" and not single_function(op):
        raise Unsupported(f"PyTorch computes {op} in steps, and would round each")
    return on_src(op.kind, operands, function(op))
