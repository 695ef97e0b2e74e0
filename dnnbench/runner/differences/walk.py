"""Runs both models a layer at a time, and keeps only the tensors that later layers need.

The candidate's layer runs twice: on its own earlier results, and on the reference's. Where it takes
an input in a narrower type, the rounding counts for the layer that made that input. So for its own
error the reference's layer gets the rounded input too.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from onnx import helper, numpy_helper

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.models.differences.findings import Difference
from dnnbench.models.differences.layers import Layer, Part
from dnnbench.models.differences.skeleton import FLOATS, Probe, float_name
from dnnbench.models.distance import relative_rms
from dnnbench.runner.differences.sides import Runner

NONFINITE = "it holds NaN or infinity where the reference does not"


def error_of(got: Array | None, wanted: Array | None) -> tuple[float | None, str | None]:
    """The error, or why there is none."""
    if got is None or wanted is None:
        return None, None
    if got.shape != wanted.shape:
        return None, f"it is {list(got.shape)}, and the reference's {list(wanted.shape)}"
    try:
        return relative_rms("", got, wanted), None
    except KernelError:
        return None, NONFINITE


def _as_type(values: Array, code: int) -> Array:
    return values.astype(helper.tensor_dtype_to_np_dtype(code), copy=False) if code else values


def _rounded(values: Array, part: Part, probe: Probe, like: Array | None) -> Array:
    """As the candidate's tensor holds them, but as floats."""
    if not probe.scale:
        return (
            _as_type(values, probe.code) if like is None else values.astype(like.dtype, copy=False)
        )
    scale, zero = (numpy_helper.to_array(part.skeleton.stored[n]).reshape(()) for n in probe.scale)
    values = _as_type(values, probe.code)
    if zero.dtype.kind not in "iu":
        return values
    lowest, highest = (
        end - int(zero) for end in (np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max)
    )
    return np.asarray(np.rint(values / scale).clip(lowest, highest) * scale)


class Walk:
    """`refusals` say which layers a runtime would not run alone. `first_nonfinite` is the
    reference's own first tensor with NaN or infinity."""

    def __init__(self, reference: Runner, candidate: Runner, feeds: Sequence[Tensors]) -> None:
        self._reference, self._candidate = reference, candidate
        self._exact, self._chained, self._forced = dict(feeds[0]), dict(feeds[1]), dict(feeds[1])
        # The reference's tensors as the candidate would hold them, where that differs.
        self._rounded: Tensors = {}
        self.refusals: list[str] = []
        self.first_nonfinite: str | None = None

    def _run(self, runner: Runner, part: Part, stores: Sequence[Tensors]) -> list[Tensors]:
        """On the inputs in each store. It gives nothing where one is missing."""
        if not part.nodes:
            return [{n: each[n] for n in part.outputs if n in each} for each in stores]
        names = [float_name(each) for each in part.inputs]

        def shapes(store: Tensors) -> object:
            return all(n in store for n in names) and [
                (store[n].shape, store[n].dtype) for n in names
            ]

        results = list[Tensors]()
        for key, alike in groupby(stores, shapes):
            calls = [{n: store[n] for n in names if n in store} for store in alike]
            try:
                given = [] if key is False else runner.evaluate(part.as_model(calls[0]), calls)
            except (Unsupported, KernelError) as reason:
                self.refusals.append(
                    f"{runner.side.backend} did not run {part.main_node.name} alone: {reason}"
                )
                given = []
            results += given or [{} for _ in calls]
        return results

    def _compare(self, layer: Layer) -> Difference | None:
        first, second = layer.reference, layer.candidate
        name, own_name = float_name(first.result), float_name(second.result)
        is_rounded = any(float_name(each) in self._rounded for each in first.inputs)
        stores = [self._exact, *[self._exact | self._rounded] * is_rounded]
        exact = self._run(self._reference, first, stores)
        chained, forced = self._run(self._candidate, second, [self._chained, self._forced])
        self._exact |= exact[0]
        self._chained |= chained
        self._forced |= forced
        wanted, alone = exact[0].get(name), forced.get(own_name)
        if wanted is None:
            return None
        is_real = helper.np_dtype_to_tensor_dtype(wanted.dtype) in FLOATS
        if is_real and not self.first_nonfinite and not np.isfinite(wanted).all():
            self.first_nonfinite = first.result.name
        # With other shapes the two only share a name.
        if alone is not None and alone.shape != wanted.shape:
            return None
        self._forced[own_name] = rounded = _rounded(wanted, second, second.result, alone)
        if rounded is not wanted and not np.array_equal(rounded, wanted, equal_nan=is_real):
            self._rounded[name] = rounded.astype(wanted.dtype)
        if alone is None or not (first.nodes or second.nodes):
            return None
        error, reason = error_of(chained.get(own_name), wanted)
        own_error, own_reason = error_of(alone, exact[-1].get(name))
        node = first.main_node or second.main_node
        tensor = first.result.name
        if tensor not in first.skeleton.outputs:
            tensor = first.skeleton.values[tensor]
        return Difference(
            tensor, node.name, error, own_error, False, node.op_type, second.result.name,
            reason == NONFINITE, own_reason == NONFINITE, reason,
        )  # fmt: skip

    def differences(self, layers: Sequence[Layer]) -> Iterator[Difference | None]:
        """For each layer. None if it could not be compared."""
        for layer in layers:
            yield self._compare(layer)
            for name in layer.reference.expired:
                self._exact.pop(name, None), self._rounded.pop(name, None)
            for name in layer.candidate.expired:
                self._chained.pop(name, None), self._forced.pop(name, None)
