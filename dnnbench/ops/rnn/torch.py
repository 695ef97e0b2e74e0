from collections.abc import Iterator
from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.rnn.options import LSTM, RNN
from dnnbench.ops.rnn.spec import RnnProblem

_GRU_ORDER = [1, 0, 2]


def _name(problem: RnnProblem) -> str:
    if not problem.is_forward or problem.has_peephole:
        raise Unsupported("only the forward pass is mapped to PyTorch, and it has no peepholes")
    if problem.algorithm in (LSTM, "LBR_GRU"):
        return "lstm" if problem.algorithm == LSTM else "gru"
    is_plain = problem.activation == "TANH" or (problem.activation == "RELU" and not problem.slope)
    if problem.algorithm == RNN and is_plain:
        return f"rnn_{problem.activation.lower()}"
    raise Unsupported("PyTorch has the LSTM, LBR_GRU, and RNNs with TANH or a RELU of --alpha 0")


def _weights(problem: RnnProblem, operands: Operands, layer: int, side: int) -> Iterator[Tensor]:
    order = _GRU_ORDER if problem.is_gru else slice(None)
    for name in ("wei", "iter_wei"):
        yield operands[name][layer, side][:, order].flatten(1).T.contiguous()
    bias = operands["bias"][layer, side]
    second = torch.zeros_like(bias[: problem.gates])
    second[2:] = bias[3] if problem.is_gru else 0
    yield from (bias[order].flatten(), second.flatten())
    if problem.has_projection:
        yield operands["projection_wei"][layer, side].T.contiguous()


def operator(problem: RnnProblem, operands: Operands) -> Operator:
    name, shape, reversals = _name(problem), problem.shape, problem.reversals
    operands.float_type(*problem.tensors)
    if shape.sic != shape.dic or (problem.has_projection and shape.dic >= shape.dhc):
        raise Unsupported("PyTorch's states have one size, and its projection makes them narrower")
    x, given = (
        operands["src"],
        [operands[n] for n in ("src_iter", "src_iter_c") if n in problem.tensors],
    )

    def stack(sides: list[int]) -> "partial[tuple[Tensor, ...]]":
        weights = [
            w
            for n in range(shape.l)
            for side in sides
            for w in _weights(problem, operands, n, side)
        ]
        states = [each[:, sides[0]] if len(sides) == 1 else each[0] for each in given]
        first = states if name == "lstm" else states[0]
        arguments = first, weights, True, shape.l, 0.0, False, len(sides) > 1, False
        return partial(lambda inputs: getattr(torch, name)(inputs, *arguments))

    # PyTorch joins its directions after every layer, so deeper stacks run apart.
    is_one = len(reversals) > 1 and shape.l == 1
    stacks = [stack([0, 1])] if is_one else [stack([side]) for side in range(len(reversals))]

    def call() -> dict[str, Tensor]:
        found = [
            each(x.flip(0) if flips else x) for each, flips in zip(stacks, reversals, strict=False)
        ]
        tops = [
            each[0].flip(0) if flips else each[0]
            for each, flips in zip(found, reversals, strict=False)
        ]
        if problem.order == "sum":
            tops = [torch.add(*(tops[0].chunk(2, 2) if is_one else tops))]
        states = [
            each[0] if len(each) == 1 else torch.stack(each, 1)
            for each in list(zip(*found, strict=True))[1:]
        ]
        dst = tops[0] if len(tops) == 1 else torch.cat(tops, 2)
        return dict(zip(("dst", "dst_iter", "dst_iter_c"), (dst, *states), strict=False))

    return Operator(name, call)
