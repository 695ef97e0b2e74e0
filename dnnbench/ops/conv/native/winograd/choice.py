"""What Winograd's implementations share: the choice of a tile, or of the direct algorithm.

A large tile saves more multiplications, but has dearer transforms, larger weights and more waste
at the border. A cost model weighs these, in vector multiply-adds. The chosen tile goes into
`program.resolved`, and the checker takes that tile's bound.
"""

from abc import abstractmethod
from functools import cached_property

from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import Tile
from dnnbench.native.implementation import TUNED_OUT, Implementation, Knobs
from dnnbench.native.program import Program
from dnnbench.ops.conv.native.geometry import Geometry, geometry_of
from dnnbench.ops.conv.native.operands import exact_factors, widening_unit
from dnnbench.ops.conv.native.winograd.patches import Patches
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.conv.winograd import IDENTITY, POINT_COUNTS, Transform, WinogradTile
from dnnbench.spec.window import Axis
from dnnbench.toolchain.tree import Unit

# kernels_c/conv/winograd_integer.c has these, and explains the limit.
_WHOLE_TRANSFORMS = (Transform(2, 3), Transform(4, 3))
_MOST_BYTE_PRODUCTS = 2**29 // (255 * 128)


def _thriftiest(axis: Axis, points: int) -> Transform:
    """The transform of this size that multiplies least; the identity, if none saves anything."""
    candidates = (Transform(points + 1 - taps, taps) for taps in range(points - 1, 1, -1))
    return min(
        (IDENTITY, *candidates),
        key=lambda each: len(each.slice_starts(axis)) * each.points / each.outputs,
    )


class WinogradChoice(Implementation[ConvProblem]):
    """For --alg wino, or auto where it should be faster. One GEMM for each point of a patch."""

    name = "winograd"

    @abstractmethod
    def cost(self, patches: Patches) -> float:
        """In vector multiply-adds."""

    @abstractmethod
    def add_steps(self, program: Program) -> Tile:
        """Returns the register tile of its products."""

    @cached_property
    def geometry(self) -> Geometry:
        return geometry_of(self.problem.shape, self.problem.direction != "BWD_D")

    def _along(self, axis: Axis, points: int) -> Transform:
        if self.problem.is_float:
            return _thriftiest(axis, points)
        whole = (each for each in _WHOLE_TRANSFORMS if each.points == points)
        return next(whole, IDENTITY) if axis.kernel > 2 * axis.stride else IDENTITY

    @cached_property
    def _tiles(self) -> dict[int, WinogradTile]:
        """By their points. Each size of patch is tried on both axes, and across only."""
        *others, width = self.problem.shape.axes
        if given := self.problem.wino_tile:
            tiles = [(given[0] if others else IDENTITY, given[1])]
        else:
            tiles = [
                (down, self._along(width, points))
                for points in POINT_COUNTS
                for down in (IDENTITY, *(self._along(axis, points) for axis in others[-1:]))
            ]
        by_points = {down.points * across.points: (down, across) for down, across in tiles}
        return {points: tile for points, tile in by_points.items() if points > 1}

    def why_impossible(self) -> str | None:
        problem, shape = self.problem, self.problem.shape
        if shape.groups > 1 or problem.fusion:
            return "Winograd is implemented for convolutions without groups or dw"
        if not self._tiles:
            return "Winograd needs a filter that is longer than its stride"
        if problem.direction == "BWD_D" and any(axis.stride > 1 for axis in shape.axes):
            return "Winograd is implemented for backward data with stride 1"
        if problem.is_float:
            return None
        if not problem.multiplies_bytes:
            return (
                "Winograd is exact only for integers of 8 bits, without a zero point of the weights"
            )
        if not {*(problem.wino_tile or ())} <= {IDENTITY, *_WHOLE_TRANSFORMS}:
            return "Winograd is exact only with 2 or 4 outputs of 3 taps"
        if problem.terms > _MOST_BYTE_PRODUCTS:
            return f"Winograd is exact only for sums of at most {_MOST_BYTE_PRODUCTS} products"
        return None

    @cached_property
    def patches(self) -> Patches:
        tuned = self._tiles.get(self.target.chosen("points", 0))
        tiles = [tuned] if tuned else self._tiles.values()
        return min((Patches(self.geometry, tile) for tile in tiles), key=self.cost)

    def _is_profitable(self) -> bool:
        row = microkernels.find(self.target.isa, exact_factors(self.problem))
        outputs = self.geometry.outputs
        vectors = ceil_div(outputs, row.lanes) if outputs > row.lanes / 2 else outputs / row.lanes
        direct = self.problem.ops / 2 / outputs * vectors * row.slots / row.kr
        gain = cpus.LEAST_WINOGRAD_GAIN[self.target.family]
        if self.patches.slices > 1:
            gain = max(gain, cpus.LEAST_GAIN_WITH_SLICES)
        if min(self.geometry.inputs, outputs) < cpus.FEW_WINOGRAD_CHANNELS:
            gain = cpus.LEAST_GAIN_WITH_FEW_CHANNELS
        return direct > gain * self.cost(self.patches)

    def why_not(self) -> str | None:
        problem = self.problem
        if (reason := self.why_impossible()) or problem.algorithm == "wino":
            return reason
        gains = self._is_profitable()
        if problem.algorithm == "auto" and self.target.chosen("winograd", gains):
            return None
        if not gains:
            return "Winograd would not pay for its transforms here"
        is_allowed = problem.algorithm == "auto"
        return TUNED_OUT if is_allowed else "Winograd should be faster here; --alg auto allows it"

    def knobs(self) -> Knobs:
        if self.problem.algorithm == "direct" or self.why_impossible():
            return {}
        choice: Knobs = {"winograd": (0, 1)} if self.problem.algorithm == "auto" else {}
        return choice | {"points": tuple(self._tiles), "patches": (12, 24, 48, 96, 192)}

    @property
    def title(self) -> str:
        down, across = self.patches.tile
        sizes = f"{down.outputs}x{across.outputs}, {down.taps}x{across.taps}"
        return f"F({sizes}) on {self.patches.count} patches"

    def unit(self, name: str, dtype: str) -> Unit:
        down, across = self.patches.tile
        sizes = {"down_outputs": down.outputs, "across_outputs": across.outputs}
        taps = {"down_taps": down.taps, "across_taps": across.taps}
        return widening_unit(name, self.target.isa, dtype, **sizes, **taps)

    def prepare(self, program: Program) -> str:
        program.resolved.update(algorithm="wino", wino_tile=self.patches.tile)
        return f"{self.problem.tensors[self.problem.factors[0]].dtype}:{self.add_steps(program)}"
