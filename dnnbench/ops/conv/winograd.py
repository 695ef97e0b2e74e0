"""What `--alg wino` means: the transforms, and how they cut a filter and amplify errors."""

import math
from dataclasses import dataclass
from functools import cache

from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import parse_integer
from dnnbench.spec.window import Axis, ConvShape

POINT_COUNTS = (4, 6, 8)
# A transform takes the first of these, and infinity.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
Matrix = list[list[float]]


@dataclass(frozen=True)
class Transform:
    """F(outputs, taps) along one axis. A patch reads `points` inputs. A longer filter, or one with
    a stride, is cut into slices of `taps` taps, whose results add up."""

    outputs: int
    taps: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    def tap_step(self, axis: Axis) -> int:
        """From one tap of a slice to the next."""
        return axis.stride // math.gcd(axis.stride, axis.dilation + 1)

    def input_step(self, axis: Axis) -> int:
        """Likewise between the inputs of a patch. Its outputs are this over the stride apart."""
        return math.lcm(axis.stride, axis.dilation + 1)

    def slice_starts(self, axis: Axis) -> list[int]:
        step = self.tap_step(axis)
        return [tap for tap in range(axis.kernel) if tap // step % self.taps == 0]

    def powers(self, count: int) -> Matrix:
        """Row p evaluates a polynomial of `count` coefficients at point p."""
        finite = [[point**k for k in range(count)] for point in _POINTS[: self.points - 1]]
        return [*finite, [*[0] * (count - 1), 1]]

    @property
    def scales(self) -> list[float]:
        """For each point, one over the product of its distances from the others."""
        finite = _POINTS[: self.points - 1]
        return [*(1 / math.prod(p - q for q in finite if q != p) for p in finite), 1]

    @property
    def of_filter(self) -> Matrix:
        rows = zip(self.scales, self.powers(self.taps), strict=True)
        return [[scale * each for each in row] for scale, row in rows]

    @property
    def of_input(self) -> Matrix:
        """Row p has the coefficients of the polynomial that is zero at all other points."""
        finite, rows = _POINTS[: self.points - 1], []
        for own in (*finite, math.inf):
            row = [1.0]
            for root in (each for each in finite if each != own):
                row = [low - root * high for low, high in zip([0, *row], [*row, 0], strict=True)]
            rows.append(row)
        return rows


IDENTITY = Transform(1, 1)
WinogradTile = tuple[Transform, Transform]
"""Down the height, and across the width."""
# A backend that does not name its tile is held to this one's bound.
USUAL_TILE = Transform(4, 3), Transform(4, 3)


def transforms_of(tile: WinogradTile, shape: ConvShape) -> tuple[Transform, ...]:
    """One for each axis."""
    return (IDENTITY, *tile)[-len(shape.axes) :]


def slice_count(tile: WinogradTile, shape: ConvShape) -> int:
    pairs = zip(transforms_of(tile, shape), shape.axes, strict=True)
    return math.prod(len(each.slice_starts(axis)) for each, axis in pairs)


@cache
def amplification(transform: Transform, gives_filter: bool) -> float:
    """Of a rounding error, in the worst result: the root of the sum over points of (A G B)^2. A is
    the result's coefficient, and G and B are the norms of the filter's and the input's rows. It is
    2.24 for F(2, 3), 9.71 for F(4, 3) and 11.78 for F(6, 3)."""
    sides = transform.powers(transform.outputs), transform.of_filter
    result, factor = sides[::-1] if gives_filter else sides
    norms = [
        math.hypot(*row) * math.hypot(*inputs)
        for row, inputs in zip(factor, transform.of_input, strict=True)
    ]
    return max(
        math.hypot(*(each * norm for each, norm in zip(column, norms, strict=True)))
        for column in zip(*result, strict=True)
    )


def _parse_tile(text: str) -> WinogradTile | None:
    if text.lower() == "any":
        return None
    first, _, second = text.lower().partition(":")
    outputs = [parse_integer(size, 1) for size in first.split("x")]
    usual = [3 if size > 1 else 1 for size in outputs]
    taps = [parse_integer(size, 1) for size in second.split("x")] if second else usual
    if len(outputs) > 2 or len(taps) != len(outputs):
        raise InputError("expected OUTPUTS[:TAPS] for the height and width, as in 4x4 or 4x4:5x5")
    down, across = [IDENTITY, *map(Transform, outputs, taps)][-2:]
    for each in {down, across} - {IDENTITY}:
        if min(each.outputs, each.taps) < 2 or each.points not in POINT_COUNTS:
            raise InputError(
                f"F({each.outputs}, {each.taps}) is not implemented: the two are both 1, "
                "or both at least 2 and add up to 5, 7 or 9"
            )
    if down == across == IDENTITY:
        raise InputError("that is the direct algorithm; use --alg=direct")
    return down, across


def show_tile(tile: WinogradTile | None) -> str:
    if tile is None:
        return "any"
    return "{}x{}:{}x{}".format(*(each.outputs for each in tile), *(each.taps for each in tile))


def tile_option(algorithm: Option) -> Option:
    text = "Winograd's outputs and taps, as in 2x2, 6x6 or 4x4:5x5."
    return Option(
        "wino-tile", "any", _parse_tile, text, show_tile, canonical=None, only_with=algorithm
    )
