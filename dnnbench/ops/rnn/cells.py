"""One step of each cell in numpy, forward and backward. `Arithmetic` may add rounding errors."""

from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.ops.rnn.arithmetic import Arithmetic
from dnnbench.ops.rnn.options import LSTM, RNN
from dnnbench.ops.rnn.spec import RnnProblem

Step = dict[str, Any]
"""What a step has read and made. `z` has the gates' inputs from src and the bias."""


class Cell:
    """Of one layer and direction. `gradients` collects those of its weights."""

    def __init__(self, problem: RnnProblem, weights: Tensors, arithmetic: Arithmetic) -> None:
        self.problem, self.weights, self.calc = problem, weights, arithmetic
        self.gradients = {
            name: np.zeros_like(each) for name, each in weights.items() if not problem.is_forward
        }

    def _recurrent(self, state: Array, gates: slice = slice(None)) -> Array:
        matrix = self.weights["iter_wei"][:, gates]
        return self.calc.product(state, matrix.reshape(len(matrix), -1)).reshape(
            len(state), *matrix.shape[1:]
        )

    def _back(self, state: Array, slopes: Array, gates: slice = slice(None)) -> Array:
        """Through `_recurrent`. Returns the state's gradient."""
        matrix, flat = self.weights["iter_wei"][:, gates], slopes.reshape(len(slopes), -1)
        self.gradients["iter_wei"][:, gates] += self.calc.product(state.T, flat).reshape(
            matrix.shape
        )
        return self.calc.product(flat, matrix.reshape(len(matrix), -1).T)

    def forward(self, step: Step) -> None:
        """Adds `new_h`, and an LSTM's `new_c`."""
        z = step["sum"] = (step["z"] + self._recurrent(step["h"]))[:, 0]
        activation = self.problem.activation
        if activation == "RELU":
            result = np.where(z > 0, z, self.problem.slope * z)
        else:
            result = self.calc.tanh(z) if activation == "TANH" else self.calc.logistic(z)
        step["new_h"] = self.calc.state(result)

    def backward(self, step: Step, d_h: Array, d_c: Array) -> tuple[Array, Array, Array]:
        """From the gradients of its results, those of `z`, `h` and `c`."""
        result, activation = step["new_h"], self.problem.activation
        if activation == "RELU":
            slope = self.calc.at_kink(step["sum"], self.problem.slope)
        else:
            slope = 1 - result * result if activation == "TANH" else result * (1 - result)
        d_z = self.calc.stored(d_h * slope)[:, None]
        return d_z, self._back(step["h"], d_z), d_c


class _Lstm(Cell):
    def _peep(self, gate: int, cell: Array) -> Array | float:
        return self.weights["peephole"][gate] * cell if self.problem.has_peephole else 0

    def forward(self, step: Step) -> None:
        calc, z, c = self.calc, step["z"] + self._recurrent(step["h"]), step["c"]
        i, f = (calc.logistic(z[:, gate] + self._peep(gate, c)) for gate in (0, 1))
        candidate = calc.tanh(z[:, 2])
        new_c = calc.stored(f * c + i * candidate)
        o, squashed = calc.logistic(z[:, 3] + self._peep(2, new_c)), calc.tanh(new_c)
        h = hidden = calc.state(o * squashed)
        if self.problem.has_projection:
            h = calc.state(calc.product(hidden, self.weights["projection_wei"]))
        step |= {
            "new_h": h,
            "new_c": new_c,
            "hidden": hidden,
            "gates": (i, f, candidate, o, squashed),
        }

    def backward(self, step: Step, d_h: Array, d_c: Array) -> tuple[Array, Array, Array]:
        calc, (i, f, candidate, o, squashed) = self.calc, step["gates"]
        if self.problem.has_projection:
            d_h = calc.stored(d_h)
            self.gradients["projection_wei"] += calc.product(step["hidden"].T, d_h)
            d_h = calc.product(d_h, self.weights["projection_wei"].T)
        d_o = calc.stored(d_h * squashed * o * (1 - o))
        d_c = d_c + d_h * o * (1 - squashed * squashed) + self._peep(2, d_o)
        d_i, d_f = (
            calc.stored(d_c * candidate * i * (1 - i)),
            calc.stored(d_c * step["c"] * f * (1 - f)),
        )
        d_z = np.stack([d_i, d_f, calc.stored(d_c * i * (1 - candidate * candidate)), d_o], 1)
        if self.problem.has_peephole:
            terms = d_i * step["c"], d_f * step["c"], d_o * step["new_c"]
            self.gradients["peephole"] += np.stack(terms).sum(1)
        return d_z, self._back(step["h"], d_z), d_c * f + self._peep(0, d_i) + self._peep(1, d_f)


class _Gru(Cell):
    _FIRST_TWO, _LAST = slice(0, 2), slice(2, 3)

    def forward(self, step: Step) -> None:
        calc, z, h = self.calc, step["z"], step["h"]
        u, r = calc.logistic(z[:, :2] + self._recurrent(h, self._FIRST_TWO)).swapaxes(0, 1)
        if self.problem.resets_after:
            inner = calc.stored(self._recurrent(h, self._LAST)[:, 0] + self.weights["bias"][3])
            o = calc.tanh(z[:, 2] + r * inner)
        else:
            inner = calc.state(r * h)
            o = calc.tanh(z[:, 2] + self._recurrent(inner, self._LAST)[:, 0])
        kept = u * (1 - step.get("attention", 0))
        step |= {"new_h": calc.state(kept * h + (1 - kept) * o), "gates": (u, r, o, inner, kept)}

    def backward(self, step: Step, d_h: Array, d_c: Array) -> tuple[Array, Array, Array]:
        calc, h, (u, r, o, inner, kept) = self.calc, step["h"], step["gates"]
        d_kept = d_h * (h - o)
        d_u = calc.stored(d_kept * kept * (1 - u))
        d_o = calc.stored(d_h * (1 - kept) * (1 - o * o))
        step["d_attention"] = -calc.product(d_kept * u, np.ones((u.shape[1], 1), u.dtype))
        if self.problem.resets_after:
            d_r, d_inner = d_o * inner, calc.stored(d_o * r)
            self.gradients["bias"][3] += d_inner.sum(0)
            d_old = self._back(h, d_inner[:, None], self._LAST)
        else:
            d_inner = self._back(inner, d_o[:, None], self._LAST)
            d_r, d_old = d_inner * h, d_inner * r
        d_z = np.stack([d_u, calc.stored(d_r * r * (1 - r)), d_o], 1)
        return d_z, d_h * kept + d_old + self._back(h, d_z[:, :2], self._FIRST_TWO), d_c


def cell_of(problem: RnnProblem, weights: Tensors, arithmetic: Arithmetic) -> Cell:
    return {RNN: Cell, LSTM: _Lstm}.get(problem.algorithm, _Gru)(problem, weights, arithmetic)
