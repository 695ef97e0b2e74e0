"""Winograd's gradient of the weights and the bias."""

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import Tile, full_tile
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Program
from dnnbench.ops.conv.native.gradient_sums import gradient_sums
from dnnbench.ops.conv.native.winograd.choice import WinogradChoice
from dnnbench.ops.conv.native.winograd.patches import Patches, odd_lines, with_whole_vectors

# The last tile of a task's input channels may reach this far past them.
_SPARE_ROWS = 3


class _Plan:
    """A task transforms its own inputs and gradients, a block of patches at a time. So the more
    channels it takes, the less is transformed twice, and the larger its sums are."""

    def __init__(self, patches: Patches, target: Target) -> None:
        self.patches, geometry, count = patches, patches.geometry, patches.count
        self.tile = tile = full_tile(microkernels.of_floats(target.isa), geometry.outputs)
        self._panels = ceil_div(geometry.outputs, tile.width)
        self._vectors = ceil_div(geometry.inputs, tile.lanes)
        most_patches = target.chosen("patches", cpus.MOST_GRADIENT_PATCHES)
        # With one block, a panel's sums are finished at once, and should stay in L2.
        most_inputs = cpus.WINOGRAD_GRADIENT_CHANNELS // (1 + (count <= most_patches))
        self._input_parts = ceil_div(self._vectors * tile.lanes, most_inputs)
        # Of a task, in whole vectors.
        self.inputs = ceil_div(self._vectors, self._input_parts) * tile.lanes

        # With one block no sums are kept between panels.
        most_panels = max(cpus.WINOGRAD_GRADIENT_CHANNELS // tile.width, 1)
        parts = 1 if count <= most_patches else ceil_div(self._panels, most_panels)
        others, threads = patches.slices * self._input_parts, target.threads
        wanted = 2 * threads if threads > 1 else 1
        if count <= most_patches * wanted:
            parts = min(self._panels, max(parts, ceil_div(wanted, others)))
        tasks, copies = others * parts, 1
        while tasks * copies < wanted * 2 and tasks * copies % threads:
            copies += 1
        self._panel_parts, self.copies = parts, min(copies, count)
        per_copy = ceil_div(count, self.copies)
        self.block = ceil_div(per_copy, ceil_div(per_copy, most_patches))
        is_one_block = self.block * self.copies >= count
        self.kept_panels = 1 if is_one_block else ceil_div(self._panels, parts)

    @property
    def tasks(self) -> Array:
        sizes = self.copies, self._input_parts, self._panel_parts, self.patches.slices
        patches, vectors, panels = map(
            even_cuts, (self.patches.count, self._vectors, self._panels), sizes
        )
        copy, vector, panel, slice_ = np.indices(sizes)
        return table(
            slice=slice_, copy=copy, first_patch=patches[copy], end_patch=patches[copy + 1],
            first_vector=vectors[vector], end_vector=vectors[vector + 1],
            first_panel=panels[panel], end_panel=panels[panel + 1],
        )  # fmt: skip

    @property
    def cost(self) -> float:
        """In vector multiply-adds."""
        patches, inputs = self.patches, max(self.patches.geometry.inputs, _SPARE_ROWS + 1)
        vectors = ceil_div(patches.geometry.outputs, self.tile.lanes)
        transforms = self._vectors * self._panel_parts * cpus.INPUT_POINT_COST
        transforms += vectors * self._input_parts * cpus.OUTPUT_POINT_COST
        sums = inputs * vectors * (ceil_div(patches.count, self.block) + 1) * cpus.SUMS_COST
        each_point = patches.count * (inputs * vectors + transforms) + sums
        return patches.points * patches.slices * each_point + cpus.STEP_COST


class WinogradBwdWeights(WinogradChoice):
    def cost(self, patches: Patches) -> float:
        return _Plan(patches, self.target).cost

    def _source(self, program: Program, name: str, block: int, row_bytes: int) -> Fields:
        """A winograd_source."""
        problem, patches, lanes = self.problem, self.patches, program.isa.lanes
        place = with_whole_vectors(program, problem.tensors[name], "f32", lanes)
        point_stride = odd_lines(block * row_bytes)
        size = patches.points * point_stride
        return {
            "points": program.per_thread(f"the transformed {name}", size, zeroed=True),
            "point_stride": point_stride,
            "patch_stride": row_bytes,
            **patches.source_fields(place, lanes, of_outputs=name == problem.factors[1]),
        }

    def add_steps(self, program: Program) -> Tile:
        problem, patches, shape = self.problem, self.patches, self.problem.shape
        plan, (down, across) = _Plan(patches, self.target), patches.tile
        rows, row_bytes = plan.inputs + _SPARE_ROWS, plan.tile.width * WORD_BYTES
        point_bytes, (src, diff_dst) = odd_lines(rows * row_bytes), problem.factors
        sum_bytes = plan.kept_panels * patches.points * point_bytes
        fields = {
            "src": self._source(program, src, plan.block, odd_lines(rows * WORD_BYTES)),
            "diff_dst": self._source(program, diff_dst, plan.block, row_bytes),
            "sums": program.per_thread("the transformed sums", sum_bytes),
            "block": plan.block,
            "point_bytes": point_bytes,
            "rows": shape.taps * shape.ic,
            "panel_width": plan.tile.width,
            "scales": program.constant(
                "the scales", np.outer(across.scales, down.scales).astype(np.float32)
            ),
            "tap_rows": np.where(patches.taps < 0, -1, patches.taps * shape.ic).ravel(),
            "tasks": plan.tasks,
        }
        name = "winograd_bwd_weights"
        unit = self.unit(name, "f32")
        with gradient_sums(program, problem, plan.tile.width, plan.copies) as sums:
            program.launch(
                unit, name, "winograd_gradient_args", {**fields, **sums}, len(plan.tasks)
            )
        program.choice.plans.append(
            f"{self.title}, {plan.block} at a time, copies of the sums: {plan.copies}"
        )
        return plan.tile
