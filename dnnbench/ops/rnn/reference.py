"""The fills and the reference of rnn.

An error's worst case grows without limit over a sequence, while a real one dies away. So the
bound comes from runs with random errors in every operation: it is a multiple of how far they
move each result.

There are 3 such runs, or 8 of a small problem, with errors about twice a kernel's. A result may
be off by four times the sum of its own deviation and that of its row or column. A state in int8
may be about a step off, since a tie may have gone the other way before.
"""

from collections import defaultdict

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import BYTES, INTEGER_RANGES
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.rnn.arithmetic import Arithmetic
from dnnbench.ops.rnn.cells import Cell, Step, cell_of
from dnnbench.ops.rnn.options import RNN
from dnnbench.ops.rnn.spec import QUANTIZATION, RnnProblem
from dnnbench.reference.data import Source

WEIGHTS = ("wei", "iter_wei", "peephole", "projection_wei", "bias")
_RUNS, _RUNS_IF_SMALL, _SMALL_OPS, _DEVIATIONS = 3, 8, 10**6, 4
# Of the recurrent weights. Under 1, so that a sequence forgets its errors.
_RECURRENT_GAIN = 0.6
# Where an exponential overflows.
_HUGE_BIAS, _CHANNELS_PER_HUGE_BIAS = 100, 16
_EXACT_STEPS, _LARGEST_WEIGHT = 4, 63


def _real_values(problem: RnnProblem, spec: TensorSpec, fill: str, seed: int) -> Array:
    random = Source(spec, seed).random
    values: Array = random.standard_normal(spec.dims, np.float32)
    if spec.name == "attention":
        values = random.random(spec.dims, np.float32)
    if fill == "exact":
        values = np.rint(values * _EXACT_STEPS) / _EXACT_STEPS
    if spec.name in ("wei", "iter_wei", "projection_wei"):
        return np.asarray(
            values * (1 if spec.name == "wei" else _RECURRENT_GAIN) / spec.dims[2] ** 0.5
        )
    values *= 0.5 if spec.name in ("bias", "peephole", "src_iter") else 1
    is_bounded = problem.algorithm != RNN or problem.activation != "RELU"
    if spec.name == "bias" and fill != "exact" and is_bounded:
        gates = values[:, :, : problem.gates]
        is_huge = random.random(gates.shape) * _CHANNELS_PER_HUGE_BIAS < (
            2 if fill == "hard" else 1
        )
        gates += _HUGE_BIAS * np.sign(gates) * (is_huge & (spec.dims[-1] >= 4))
    return values


def fill(problem: RnnProblem, fill: str, seed: int) -> Tensors:
    inputs = {}
    for name, spec in problem.tensors.items():
        if spec.is_read:
            values = _real_values(problem, spec, fill, seed)
            if spec.dtype in BYTES and name in WEIGHTS:
                values = (values * _weight_scales(problem)).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
            elif spec.dtype in BYTES:
                values = values * QUANTIZATION[spec.dtype][0] + QUANTIZATION[spec.dtype][1]
            inputs[name] = Source(spec, seed).typed(values)
    return inputs


def _weight_scales(problem: RnnProblem) -> Array:
    scales = np.array(problem.weight_scales(), np.float32)
    return scales.reshape(problem.gates, -1) if len(scales) > 1 else scales


def _as_real(problem: RnnProblem, inputs: Tensors, calc: Arithmetic) -> Tensors:
    found = {}
    for name, values in inputs.items():
        dtype = problem.tensors[name].dtype
        real: Array = values.astype(calc.dtype)
        if dtype in BYTES and name in WEIGHTS:
            real = real / _weight_scales(problem)
        elif dtype in BYTES:
            real = (real - QUANTIZATION[dtype][1]) / QUANTIZATION[dtype][0]
        elif name == "src_iter" and problem.is_int8:
            real = calc.state(real)
        found[name] = (
            calc.given(real) if name.endswith("wei") or name in ("src", "src_iter") else real
        )
    return found


class _Stack:
    """The layers of one direction. `results` has a list of each layer's part."""

    def __init__(self, problem: RnnProblem, inputs: Tensors, side: int, calc: Arithmetic) -> None:
        self._problem, self._inputs, self._side, self._calc = problem, inputs, side, calc
        self._times = range(problem.shape.t)[:: -1 if problem.reversals[side] else 1]
        self._layers: list[tuple[Cell, Array, dict[int, Step]]] = []
        self.results = defaultdict[str, list[Array]](list)

    def _part(self, name: str, layer: int) -> Array:
        return self._inputs[name][layer, self._side] if name in self._inputs else np.zeros(1)

    def forward(self) -> Array:
        problem, x = self._problem, self._inputs["src"]
        for layer in range(problem.shape.l):
            weights = {name: self._part(name, layer) for name in WEIGHTS if name in self._inputs}
            cell, flat, steps = (
                cell_of(problem, weights, self._calc),
                x.reshape(-1, x.shape[2]),
                dict[int, Step](),
            )
            z = self._calc.product(flat, weights["wei"].reshape(x.shape[2], -1))
            z = z.reshape(*x.shape[:2], problem.gates, -1) + weights["bias"][: problem.gates]
            h, c = self._part("src_iter", layer), self._part("src_iter_c", layer)
            x = np.empty((*x.shape[:2], problem.shape.dic), x.dtype)
            for time in self._times:
                step = {"z": z[time], "h": h, "c": c}
                if "attention" in self._inputs:
                    step["attention"] = self._inputs["attention"][time]
                cell.forward(step)
                x[time] = h = step["new_h"]
                c = step.get("new_c", c)
                steps |= {} if problem.is_forward else {time: step}
            self.results["dst_iter"].append(h)
            self.results["dst_iter_c"].append(c)
            self._layers.append((cell, flat, steps))
        return x

    def backward(self, d_x: Array) -> Array:
        gates = self._problem.gates
        for layer, (cell, flat, steps) in reversed(list(enumerate(self._layers))):
            d_h, d_c = self._part("diff_dst_iter", layer), self._part("diff_dst_iter_c", layer)
            d_z = np.empty((*d_x.shape[:2], gates * self._problem.shape.dhc), d_x.dtype)
            for time in reversed(self._times):
                slopes, d_h, d_c = cell.backward(steps[time], d_h + d_x[time], d_c)
                d_z[time] = slopes.reshape(len(slopes), -1)
            rows, matrix = d_z.reshape(len(flat), -1), cell.weights["wei"]
            cell.gradients["wei"] = self._calc.product(flat.T, rows).reshape(matrix.shape)
            ones = np.ones((1, len(rows)), rows.dtype)
            cell.gradients["bias"][:gates] = self._calc.product(ones, rows).reshape(gates, -1)
            d_x = self._calc.product(rows, matrix.reshape(len(matrix), -1).T).reshape(
                *d_x.shape[:2], -1
            )
            for name, each in (cell.gradients | {"src_iter": d_h, "src_iter_c": d_c}).items():
                self.results[f"diff_{name}"].insert(0, each)
        if "attention" in self._inputs:
            self.attention = np.stack([steps[time]["d_attention"] for time in self._times])
        return d_x


def results_of(problem: RnnProblem, given: Tensors, calc: Arithmetic) -> Tensors:
    """As real numbers, also where they are stored as bytes."""
    inputs = _as_real(problem, given, calc)
    stacks = [_Stack(problem, inputs, side, calc) for side in range(len(problem.reversals))]
    tops, is_joined = [each.forward() for each in stacks], problem.order == "concat"
    found = {"dst": np.concatenate(tops, 2) if is_joined else np.sum(tops, 0)}
    if not problem.is_forward:
        parts = np.split(inputs["diff_dst"], 2, 2) if is_joined else [inputs["diff_dst"]] * 2
        found["diff_src"] = np.sum(list(map(_Stack.backward, stacks, parts)), 0)
        found |= {"diff_attention": stacks[0].attention} if "attention" in inputs else {}
    specs = [spec for spec in problem.tensors.values() if spec.is_written]
    for name in (spec.name for spec in specs if spec.name not in found):
        found[name] = np.stack([each.results[name] for each in stacks], 1) + inputs.get(name, 0)
    return {spec.name: found[spec.name] for spec in specs}


def _stored(problem: RnnProblem, spec: TensorSpec, value: Array, radius: Array) -> Expected:
    if not problem.is_int8 or spec.name == "dst_iter_c":
        return Interval.point(value).widened(radius).stored_as(spec.dtype)
    # The sum of two directions is that of their bytes.
    (scale, shift), limits = QUANTIZATION[problem.types.src], INTEGER_RANGES[problem.types.src]
    shift *= 2 if spec.name == "dst" and problem.order == "sum" else 1
    value, low, high = (
        np.clip(each * scale + shift, *limits) for each in (value, value - radius, value + radius)
    )
    if spec.dtype not in BYTES:
        margin = 0.5 / scale
        value, low, high = ((each - shift) / scale for each in (value, low, high))
        low, high = low - margin, high + margin
    middle = Interval.point(value).stored_as(spec.dtype).value
    return Expected(
        middle, *(Interval.point(each).stored_as(spec.dtype).value for each in (low, high))
    )


def reference(problem: RnnProblem, inputs: Tensors) -> dict[str, Expected]:
    exact = results_of(problem, inputs, Arithmetic(problem))
    runs = _RUNS_IF_SMALL if problem.ops < _SMALL_OPS else _RUNS
    squares = {name: np.zeros(each.shape) for name, each in exact.items()}
    for seed in range(runs):
        for name, each in results_of(problem, inputs, Arithmetic(problem, seed)).items():
            squares[name] += np.square(each - exact[name]) / runs
    expected = {}
    for name, value in exact.items():
        # A few runs may by chance leave one result in its place, but not its neighbours too.
        own = squares[name]
        usual = np.maximum(
            own.mean(-1, keepdims=True),
            own.mean((-3, -2) if name in ("diff_wei", "diff_iter_wei") else -2, keepdims=True),
        )
        radius = _DEVIATIONS * (np.sqrt(own) + np.sqrt(usual)) + 4 * ROUNDOFF * np.abs(value)
        expected[name] = _stored(
            problem, problem.tensors[name], value, radius + SMALLEST_NORMAL_F32
        )
    return expected
