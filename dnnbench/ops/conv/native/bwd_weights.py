"""The gradients of the weights and the bias."""

from dataclasses import replace

from dnnbench.core.arrays import pixel_offsets
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels, reorders
from dnnbench.native.gemm import Tile, choose_tile
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.ops.conv.native import lines
from dnnbench.ops.conv.native.bwd_weights_plan import (
    BLOCK_ROWS,
    BwdWeightsPlan,
    channel_pieces,
    plan_bwd_weights,
)
from dnnbench.ops.conv.native.direct import PARTS
from dnnbench.ops.conv.native.geometry import class_table_size, geometry_of
from dnnbench.ops.conv.native.gradient_sums import Lanes, gradient_sums
from dnnbench.ops.conv.native.layouts import layout_knobs, preferred_tags
from dnnbench.ops.conv.native.operands import exact_factors, widening_unit
from dnnbench.ops.conv.native.packing import groups_are_alike
from dnnbench.ops.conv.native.plan import PlanInput, Source
from dnnbench.ops.conv.spec import ConvProblem


class BwdWeights(Implementation[ConvProblem]):
    """For any other gradient of the weights: a GEMM whose reduction runs over the pixels."""

    name = "bwd_weights"
    lanes: Lanes = "outputs"

    @property
    def is_exchanged(self) -> bool:
        return self.lanes == "inputs"

    @property
    def _kernel(self) -> Microkernel:
        """The types and sizes of the tiles."""
        factors = "f32" if self.lanes == "groups" else exact_factors(self.problem)
        return microkernels.find(self.target.isa, factors, in_vectors=True)

    def why_impossible(self) -> str | None:
        return "it is depthwise" if self.problem.shape.is_depthwise else None

    def knobs(self) -> Knobs:
        return {
            **super().knobs(),
            **layout_knobs(self.problem, self.target),
            "pixels": (64, 128, 512, 1024),
            **dict.fromkeys(
                ("in_place", "gradient_in_place", "fetch_source", "fetch_gradient"), (0, 1)
            ),
            **dict.fromkeys(("slices", "ranges", "bands"), PARTS),
        }

    def _gives_bf16(self, plan: Fields) -> bool:
        """Whether each sum is stored just once, and so needs no copy in f32."""
        is_once = len(plan["blocks"]) == 1 and bool(plan.get("row_blocks_are_disjoint"))
        return is_once and self.problem.tensors["diff_wei"].dtype == "bf16"

    def calls(self, program: Program, pixels: int, fields: Fields, gradient: Place) -> list[Call]:
        """`pixels` are those of the largest block."""
        panels = int((fields["tasks"]["end_panel"] - fields["tasks"]["first_panel"]).max())
        rows = {"packed_src": BLOCK_ROWS, "packed_diff_dst": panels * fields["panel_width"]}
        own = {name: program.per_thread(name, n * pixels * WORD_BYTES) for name, n in rows.items()}
        row = self._kernel
        has_lower = len(row.heights) > row.full_vectors or None
        macros = {"three_vector_tiles": has_lower, "gives_bf16": self._gives_bf16(fields) or None}
        unit = row.library("conv/bwd_weights.c", program.isa, **macros)
        return [program.call(unit, "bwd_weights_gemm", "bwd_weights_args", {**fields, **own})]

    def _operands(self, program: Program) -> tuple[Place, Place]:
        """The one whose words are broadcast, and the one that lies along the lanes."""
        problem = self.problem
        is_f32 = problem.tensors[problem.factors[self.is_exchanged]].dtype == "f32"

        def suits_rows(layout: Layout) -> bool:
            groups = 1 if self.lanes == "groups" else problem.shape.groups
            is_image = groups == 1 and layout.dims[1] <= cpus.FEW_CHANNELS and is_f32
            is_cheap = is_image or reorders.has_adjacent_channels(layout)
            return is_cheap and layout.channel_block > 0 and groups_are_alike(layout, groups)

        tags = preferred_tags(problem, program.target, self.is_exchanged)
        sides = list(zip((problem.tensors[name] for name in problem.factors), tags, strict=True))
        rows, columns = sides[::-1] if self.is_exchanged else sides
        return reorders.readable(program, *rows, suits_rows), reorders.readable(program, *columns)

    def plan(self, rows: Source, columns: Source) -> BwdWeightsPlan:
        geometry = geometry_of(self.problem.shape, not self.is_exchanged)
        given = PlanInput(geometry, rows, self._kernel, self.target)
        return plan_bwd_weights(given, columns, False, choose_tile(self._kernel, geometry.outputs))

    def prepare(self, program: Program) -> str:
        problem, (rows, columns) = self.problem, self._operands(program)
        sources = Source(rows.layout, rows.dtype), Source(columns.layout, columns.dtype)
        plan = self.plan(*sources)
        tasks, gradient = len(plan.fields["tasks"]), rows if self.is_exchanged else columns
        summed = "bf16" if self._gives_bf16(plan.fields) else "f32"
        with gradient_sums(
            program, problem, plan.tile.width, plan.slices, self.lanes, tasks, summed
        ) as sums:
            fields: Fields = {
                "src": rows.address,
                "diff_dst": columns.address,
                "src_type": c_type(rows.dtype),
                "diff_dst_type": c_type(columns.dtype),
                "column_bytes": sources[0].byte_strides[-1] * lines.spacing(problem.shape),
                "diff_dst_column_bytes": sources[1].byte_strides[-1] * lines.spacing(problem.shape),
                **sums,
                **plan.fields,
            }
            program.step(self.calls(program, plan.largest_block, fields, gradient), tasks)
        program.choice.plans.append(
            f"blocks of up to {plan.largest_block} steps, panels: {len(plan.fields['panels'])}, "
            f"copies of the sums: {plan.slices}"
        )
        dtype = problem.tensors[problem.factors[0]].dtype
        return f"{dtype}:{plan.tile}"


class BwdWeightsExchanged(BwdWeights):
    """For a gradient whose outputs would leave lanes idle. src and diff_dst change places."""

    name, lanes, switch = "bwd_weights_exchanged", "inputs", "exchanged"

    def _cost(self, rows: int, columns: int) -> float:
        """A tile of one vector loads more for each multiply-add."""
        return rows * max(ceil_div(columns, self.target.isa.lanes), cpus.ONE_VECTOR_COST)

    def why_impossible(self) -> str | None:
        entries = class_table_size(self.problem.shape, forward=False) * cpus.FEWEST_BLOCK_ROWS
        reason = "the filter has too many classes of taps"
        return super().why_impossible() or (reason if entries > cpus.MOST_CLASS_ENTRIES else None)

    def why_slower(self) -> str | None:
        inputs, outputs = self.problem.shape.group_ic, self.problem.shape.group_oc
        gains = self._cost(inputs, outputs) > cpus.LEAST_GAIN * self._cost(outputs, inputs)
        return None if gains else "the outputs fill their vectors as well as the inputs"

    def calls(self, program: Program, pixels: int, fields: Fields, gradient: Place) -> list[Call]:
        calls = super().calls(program, pixels, {**fields, "bias": {}}, gradient)
        if not fields["bias"]:
            return calls
        pieces = channel_pieces(Source(gradient.layout, gradient.dtype), program.isa.lanes)
        offsets = pixel_offsets(gradient.layout) * item_bytes(gradient.dtype)
        bias = {
            "diff_dst": gradient.address, "type": c_type(gradient.dtype),
            "pixel_count": len(offsets), "piece_count": len(pieces), "pixels": offsets,
            "pieces": pieces, "sums": fields["bias"],
        }  # fmt: skip
        unit = program.unit("conv/gradient_sums.c")
        return [*calls, program.call(unit, "bwd_weights_bias", "bwd_weights_bias_args", bias)]


class BwdWeightsDwconv(BwdWeights):
    """For the gradient of any depthwise filter."""

    name, lanes, follows_lines = "bwd_weights_dwconv", "groups", False

    def why_impossible(self) -> str | None:
        return None if self.problem.shape.is_depthwise else "it is not depthwise"

    def _vectors(self, *layouts: Layout) -> int:
        """Of a panel. With channels last, a wide one reads more of each pixel at a time."""
        kernel = self._kernel
        is_wide = self.problem.shape.ic >= kernel.full_vectors * kernel.lanes
        are_last = all(each.channel_block >= each.dims[1] for each in layouts)
        return kernel.full_vectors if is_wide and are_last and not self.follows_lines else 2

    def plan(self, rows: Source, columns: Source) -> BwdWeightsPlan:
        shape, kernel = self.problem.shape, self._kernel
        # In one row of the filter, a border most often lacks just the first or the last tap.
        taps = shape.kernel[-1] if shape.kernel[-1] > 2 else shape.taps
        taps = ceil_div(taps, ceil_div(taps, cpus.MOST_DWCONV_TAPS))
        tile = Tile(taps, self._vectors(rows.layout, columns.layout), kernel.lanes)
        given = PlanInput(geometry_of(shape, True), rows, kernel, self.target)
        return plan_bwd_weights(given, columns, self.follows_lines, tile)

    def calls(self, program: Program, pixels: int, fields: Fields, gradient: Place) -> list[Call]:
        types = {"source": fields["src_type"], "gradient": fields["diff_dst_type"]}
        unit = self._kernel.library(f"conv/{self.name}.c", program.isa, **types)
        return [program.call(unit, self.name, "bwd_weights_args", fields)]


def _why_not_in_vectors(problem: ConvProblem, target: Target) -> str | None:
    """An operand without adjacent channels is reordered into the preferred layout."""
    if len({problem.tensors[name].dtype for name in problem.factors}) > 1:
        return "its operands have one type"
    for name, tag in zip(problem.factors, preferred_tags(problem, target), strict=True):
        layout = problem.tensors[name].layout(tag)
        is_narrow = layout.blocks and layout.block(1) % target.isa.lanes
        if is_narrow and reorders.has_adjacent_channels(layout):
            return f"the blocks of {name} are narrower than a vector"
    return None


class BwdWeightsDwconv3x3(BwdWeightsDwconv):
    """For the gradient of a depthwise filter 3 wide, along the image's lines."""

    name, follows_lines, switch = "bwd_weights_dwconv_3x3", True, "slides"

    def why_impossible(self) -> str | None:
        return (
            super().why_impossible()
            or lines.why_not(geometry_of(self.problem.shape, True), self.name)
            or _why_not_in_vectors(self.problem, self.target)
        )

    def why_slower(self) -> str | None:
        spec = self.problem.tensors[self.problem.factors[0]]
        source = Source(spec.layout(preferred_tags(self.problem, self.target)[0]), spec.dtype)
        geometry, target = geometry_of(self.problem.shape, True), self.target
        is_aliased = self.problem.bytes > target.all_l2 and lines.is_aliased(geometry, source)
        is_scattered = spec.dtype == "f32" and not source.layout.blocks
        is_far = is_scattered and self.problem.bytes > target.dependable_l3
        if (is_aliased or is_far) and self._kernel.full_vectors > 2:
            return "wide tiles fetch these pixels faster"
        evicts = lines.evicts_itself(geometry, source, self._kernel.lanes)
        return "the pixels of a line evict each other" if evicts else None

    def calls(self, program: Program, pixels: int, fields: Fields, gradient: Place) -> list[Call]:
        unit = widening_unit(self.name, program.isa, gradient.dtype)
        return [program.call(unit, self.name, "bwd_weights_args", fields)]


class BwdWeightsGroups(BwdWeights):
    """For the gradient of narrow groups that share a vector, planned as a depthwise one is.

    It goes in turns: in turn j, input lane l meets the gradient of lane l xor j.
    """

    name, lanes = "bwd_weights_groups", "groups"

    def why_impossible(self) -> str | None:
        shape, lanes = self.problem.shape, self.target.isa.lanes
        size = shape.group_ic
        if shape.groups == 1 or shape.group_oc != size or not 1 < size < lanes or lanes % size:
            return "its groups have as many outputs as inputs, and divide a vector"
        return _why_not_in_vectors(self.problem, self.target)

    @property
    def _taps(self) -> int:
        """Of a tile. Each takes a register for its input, and one for each turn's sums."""
        shape = self.problem.shape
        most = (self.target.isa.registers - cpus.SPARE_REGISTERS) // (shape.group_ic + 1)
        return ceil_div(shape.taps, ceil_div(shape.taps, min(most, cpus.MOST_DWCONV_TAPS)))

    def plan(self, rows: Source, columns: Source) -> BwdWeightsPlan:
        shape, isa = self.problem.shape, self.target.isa
        geometry = geometry_of(replace(shape, groups=shape.ic), True)
        given = PlanInput(geometry, rows, self._kernel, self.target)
        plan = plan_bwd_weights(given, columns, False, Tile(self._taps, 1, isa.lanes))
        return replace(plan, fields={**plan.fields, "rows": shape.taps * shape.group_ic})

    def calls(self, program: Program, pixels: int, fields: Fields, gradient: Place) -> list[Call]:
        sizes = {"group": self.problem.shape.group_ic, "taps": self._taps}
        unit = program.unit(f"conv/{self.name}.c", source=c_type(gradient.dtype), **sizes)
        return [program.call(unit, self.name, "bwd_weights_args", fields)]


BWD_WEIGHTS = (
    BwdWeightsDwconv3x3, BwdWeightsDwconv, BwdWeightsGroups, BwdWeightsExchanged, BwdWeights
)  # fmt: skip
