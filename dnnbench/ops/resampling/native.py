"""Resampling, as weighted sums over windows."""

import math

import numpy as np

from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound, of_one_type, written_as
from dnnbench.native.loops.taps import Taps
from dnnbench.native.loops.windows import add_window, windowed_tag
from dnnbench.native.program import Program
from dnnbench.ops.resampling.spec import ResamplingProblem


def _taps(inputs: int, outputs: int, is_linear: bool) -> Taps:
    centres = np.arange(outputs, dtype=np.float32) + np.float32(0.5)
    places = (centres * np.float32(inputs) / np.float32(outputs) - np.float32(0.5)).astype(float)
    places = places.clip(0, inputs - 1)
    low = np.floor(places if is_linear else places + 0.5)
    share = (places - low) * is_linear
    results, taps = np.nonzero(weights := np.stack([1 - share, share], 1))
    common = math.gcd(inputs, outputs)
    return Taps(
        results, low.astype(int)[results] + taps, weights[results, taps], 0 * taps, outputs, inputs,
        period=outputs // common, advance=inputs // common,
    )  # fmt: skip


class Resampling(MemoryBound[ResamplingProblem]):
    name = "resampling"

    def prepare(self, program: Program) -> str:
        problem, tag = self.problem, windowed_tag(self.spec(0))
        axes = [_taps(*sizes, problem.algorithm == "linear") for sizes in problem.sizes]
        axes = axes if problem.is_forward else [axis.transposed() for axis in axes]
        (src,) = of_one_type(program, [self.spec(0)], self.spec(0).laid_out(tag))
        layout = self.spec(1).laid_out(tag)
        with written_as(program, self.spec(1), layout, self.keeps_padding(layout)) as result:
            ops = self.finishing(program, result)
            form = add_window(program, "sum", axes, src, ops, result, self.streams)
        return self.detail(f"{problem.algorithm}:{form}")


DRIVER = NativeDriver(Resampling)
