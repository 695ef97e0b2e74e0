"""Whether a Resize takes its values from the same places as the resampling driver."""

from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.graph import Graph, Node

_LONGEST_AXIS = 1 << 22
# Scales are f32, so places that are meant to be equal differ by this part of their size.
_ROUNDING = 2.0**-22


def _scales(graph: Graph, node: Node) -> list[float]:
    """One for each dimension. A given scale need not be the ratio of the sizes."""
    source, result, given = graph.dims(node.inputs[0]), graph.dims(node.output), node.attributes
    ratios = [after / before for before, after in zip(source, result, strict=True)]
    axes = [axis % len(source) for axis in given.get("axes", range(len(source)))]
    name, sizes = node.input(2 if node.opset >= 11 else 1), node.input(3)
    policy = given.get("keep_aspect_ratio_policy", b"stretch")
    if "scales" in given:
        return list(given["scales"])
    if "height_scale" in given:
        return [1, 1, given["height_scale"], given["width_scale"]]
    if sizes and policy == b"stretch":
        return ratios
    if (values := graph.value(sizes or name).array) is None:
        raise Unsupported("its scales are not constants")
    own = dict(zip(axes, values.astype(float).tolist(), strict=True))
    if sizes:
        choose = min if policy == b"not_larger" else max
        own = dict.fromkeys(axes, choose(size / source[axis] for axis, size in own.items()))
    return [own.get(dim, 1.0) for dim in range(len(source))]


def _places(transformation: str, inputs: int, outputs: int, scale: float) -> Array:
    results = np.arange(outputs, dtype=float)
    if transformation == "asymmetric":
        return results / scale
    if transformation == "align_corners":
        return results * (inputs - 1) / max(1, outputs - 1)
    centres = (results + 0.5) / scale
    shifts = {
        "half_pixel": -0.5,
        "pytorch_half_pixel": -0.5 if outputs > 1 else -centres[0],
        "half_pixel_symmetric": (inputs - outputs / scale) / 2 - 0.5,
        "tf_half_pixel_for_nn": 0,
    }
    if transformation not in shifts:
        raise Unsupported(f"resampling has no {transformation}")
    return np.asarray(centres + shifts[transformation])


def _nearest(places: Array, rounding: str, inputs: int) -> Array:
    halves = np.rint(2 * places) / 2
    places = np.where(np.abs(places - halves) <= _ROUNDING * (1 + places), halves, places)
    rounded = {
        "floor": np.floor(places), "ceil": np.ceil(places),
        "round_prefer_floor": np.ceil(places - 0.5), "round_prefer_ceil": np.floor(places + 0.5),
    }  # fmt: skip
    return np.asarray(np.clip(rounded[rounding], 0, inputs - 1))


def _differences(graph: Graph, node: Node, mode: str) -> Iterator[str]:
    given, is_old = node.attributes, node.opset < 11
    usual = b"asymmetric" if is_old else b"half_pixel"
    transformation = given.get("coordinate_transformation_mode", usual).decode()
    sizes = graph.dims(node.inputs[0]), graph.dims(node.output)
    for inputs, outputs, scale in zip(*sizes, _scales(graph, node), strict=True):
        if outputs > _LONGEST_AXIS:
            raise Unsupported(f"resampling is imported for up to {_LONGEST_AXIS} pixels a side")
        theirs = _places(transformation, inputs, outputs, scale)
        ours = _places("half_pixel", inputs, outputs, outputs / inputs)
        if mode == "nearest":
            usual = b"round_prefer_floor" if not is_old else b"floor" if scale >= 1 else b"ceil"
            rounding = given.get("nearest_mode", usual).decode()
            picks = _nearest(theirs, rounding, inputs), _nearest(ours, "round_prefer_ceil", inputs)
            if not np.array_equal(*picks):
                yield f"with {transformation} and {rounding} it picks other pixels than resampling"
        elif given.get("antialias") and scale < 1:
            yield "resampling has no antialias"
        elif not np.allclose(
            theirs.clip(0, inputs - 1), ours.clip(0, inputs - 1), _ROUNDING, _ROUNDING
        ):
            is_usual = "half_pixel" in transformation and outputs != inputs * scale
            cause = "a scale that gives no whole size" if is_usual else transformation
            yield f"with {cause} it samples at other places than resampling"


def algorithm_of(graph: Graph, node: Node) -> str:
    """Raises Unsupported unless resampling gives the same values."""
    source, result = graph.dims(node.inputs[0]), graph.dims(node.output)
    mode: str = node.attributes.get("mode", b"nearest").decode().removeprefix("bi")
    if mode == "cubic" or source[:2] != result[:2] or len(source) < 3:
        raise Unsupported("resampling is nearest or linear, over the pixels of an image")
    if reason := next(_differences(graph, node, mode), ""):
        raise Unsupported(reason)
    return mode
