"""matmul_blocks: 8-bit activations against weights with scales along K; see matmul/blocks_api.h."""

from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, Tensors, even_cuts, spread, table
from dnnbench.core.dtypes import c_type
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.epilogue import build_epilogue, per_channel
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Program
from dnnbench.ops.matmul.blocks import decoded
from dnnbench.ops.matmul.native.packed_blocks import CODE_SHIFTS, as_blocks, macros_of, packed
from dnnbench.ops.matmul.native.product import Matmul
from dnnbench.ops.matmul.native.results import Results
from dnnbench.ops.matmul.native.rows import as_matrix, with_adjacent_k
from dnnbench.ops.matmul.options import BY_TYPE
from dnnbench.ops.matmul.rounding import has_f16_fields
from dnnbench.ops.matmul.spec import SMALLEST_BLOCK
from dnnbench.spec import part_of

# As in blocks_api.h and unpack.h.
_PANEL_VECTORS, _ACTIVATION_BLOCK_BYTES, _MOST_UNPACKED_VECTORS = 2, 48, 10


class MatmulBlocks(Matmul):
    """For rounded activations, or s8 by 4-bit weights with scales along K."""

    name = "matmul_blocks"

    def why_impossible(self) -> str | None:
        problem = self.problem
        if problem.rounds_activations:
            return None
        if problem.types[0] != "s8" or problem.sum_type == "s32":
            return "it is for rounded activations, or s8 by 4-bit integers with scales along K"
        scales = problem.tensors.get("src_scale")
        groups = problem.weight_group, problem.terms // (scales.dims[-1] if scales else 1)
        if any(n % SMALLEST_BLOCK for n in groups):
            return f"it needs groups of whole {SMALLEST_BLOCK}s"
        is_plain = problem.has_constant_weights and "src_zero_point" not in problem.tensors
        return None if is_plain else "it needs constant weights, and no zero point of src"

    def why_not_with(self, inputs: Tensors) -> str | None:
        zeros = inputs.get("wei_zero_point", np.zeros(1)).astype(int)
        zeros = zeros + CODE_SHIFTS.get(self.problem.types[1], 0)
        return None if (zeros == zeros.astype(np.int8)).all() else "its zero points are bytes"

    def knobs(self) -> Knobs:
        return {} if self.why_impossible() else {"unpacks": (0, 1)}

    def _add_quantizing(self, program: Program, macros: Fields) -> Fields:
        """Returns where the rows are."""
        problem, dims = self.problem, self.problem.shape[0]
        src, blocks = (
            with_adjacent_k(program, program.place(problem.tensors["src"])),
            dims[-1] // SMALLEST_BLOCK,
        )
        # An odd number of cache lines keeps the rows of a tile in different sets.
        row_bytes = (
            ceil_div(blocks * _ACTIVATION_BLOCK_BYTES, cpus.CACHE_LINE) | 1
        ) * cpus.CACHE_LINE
        count, per_task = len(self.rows.order), ceil_div(cpus.QUANTIZED_PER_TASK, dims[-1])
        fields = {
            "from": src.address,
            "to": program.scratch("the rounded source", count * row_bytes),
            "from_rows": self.rows.of(as_matrix(src).in_bytes()[0], dims[:-1]),
            "rows": count,
            "rows_per_task": per_task,
            "row_bytes": row_bytes,
            "k": dims[-1],
        }
        if not problem.rounds_activations:
            given = (
                program.inputs["src_scale"]
                if problem.varies_with_k("src_scale")
                else np.ones((1,) * len(dims))
            )
            scales = spread(given.astype(np.float32), (*dims[:-1], blocks))
            scales = np.broadcast_to(scales, (*scales.shape[:-1], blocks))
            fields["scales"] = program.constant("src_scale", scales)
            fields["scale_rows"] = self.rows.of(
                np.arange(0, scales.size, blocks), scales.shape[:-1]
            )
        unit = program.unit(
            "matmul/quantize.c", source=c_type(src.dtype), span=problem.activation_block,
            f16_fields=has_f16_fields(problem), reach=macros["reach"], group=macros["group"],
        )  # fmt: skip
        program.launch(unit, "quantize_rows", "quantize_args", fields, ceil_div(count, per_task))
        return {"a": fields["to"], "row_bytes": row_bytes}

    def _tasks(self, weights: Array, tile_rows: int) -> Array:
        (matrices, panels), count = weights.shape[:2], self.rows.per_matrix
        tiles, threads = ceil_div(count, tile_rows), self.target.threads
        work = matrices * panels * max(count, tile_rows) * self.problem.terms / 2
        wanted = min(threads * cpus.TASKS_PER_THREAD, int(work / cpus.LEAST_WORK_PER_CLAIM))
        wanted = ceil_div(round_up(wanted, threads), matrices) if min(threads, wanted) > 1 else 1
        blocks = min(
            tiles,
            max(ceil_div(count, cpus.MOST_BLOCK_ROWS), ceil_div(min(wanted, threads), panels)),
        )
        rows = (even_cuts(tiles, blocks) * tile_rows).clip(max=count)[:, None]
        cuts = even_cuts(panels, min(panels, ceil_div(wanted, blocks)))
        matrix = np.arange(matrices)[:, None, None]
        return table(
            first_row=matrix * count + rows[:-1], rows=np.diff(rows, axis=0), first_panel=cuts[:-1],
            end_panel=cuts[1:], b=matrix * weights[0].size,
        )  # fmt: skip

    def prepare(self, program: Program) -> str:
        problem, isa, results = self.problem, program.isa, Results(program, self.problem)
        blocks, width = as_blocks(problem, program.inputs), _PANEL_VECTORS * isa.lanes
        macros, weights = macros_of(blocks), packed(blocks, width)
        # Without a dot product, each multiplication needs registers for its results.
        tile_rows = 6 if isa.has_dot_8 or isa.registers > 16 else 4
        tasks, fields = self._tasks(weights, tile_rows), self._add_quantizing(program, macros)
        rows = int(tasks["rows"].max())
        unpacks = rows > cpus.TILES_WORTH_UNPACKING * tile_rows and blocks.bits < 8
        if self.target.chosen("unpacks", unpacks):
            size = problem.terms // SMALLEST_BLOCK * _MOST_UNPACKED_VECTORS * width * WORD_BYTES
            fields = {**fields, "unpacked": program.per_thread("the unpacked weights", size)}
        with results.dst() as dst:
            finishing, bias = results.finishing(has_scaled_weights=True, can_give_bf16=False)
            is_plain = not finishing.chain and dst.layout.channel_block == self.columns
            built = build_epilogue(
                results.program, finishing, dst, self.rows.order,
                lambda is_folded: table(is_short=np.array([is_folded and is_plain])),
            )  # fmt: skip
            fields = {
                **fields,
                "b": program.constant("wei", weights, is_weights=True),
                "initial": per_channel(program, "the initial sums", bias),
                "tasks": tasks,
                "sums": program.per_thread("the sums", rows * width * WORD_BYTES),
                "superblocks": weights.shape[2],
                "columns": self.columns,
                "table": blocks.table,
                "is_short": int(built["panels"]["is_short"][0]),
                "epilogue": built["epilogue"],
            }
            unit = program.unit("matmul/blocks.c", rows=tile_rows, **macros)
            program.launch(unit, "matmul_blocks", "blocks_args", fields, len(tasks))
        share = weights.size / sum(
            s.bytes for n, s in problem.tensors.items() if n.startswith("wei")
        )
        where = "once for each" if "unpacked" in fields else "in registers"
        program.choice.plans.append(
            f"blocks of up to {rows} rows, weights unpacked {where}, "
            f"and packed in {share:.2f} times their size"
        )
        return f"{problem.types[1]}:{tile_rows}x{width}"


class MatmulDequantized(Matmul):
    """For block weights under --src-quant none. They are widened to f32 beforehand."""

    name = "matmul_dequantized"

    def prepare(self, program: Program) -> str:
        problem = self.problem
        weights = decoded(program.inputs["wei"], problem.types[1]).values().astype(np.float32)
        program.notes.append("The weights are held in f32, as they were dequantized beforehand.")
        floats = replace(
            problem, types=(problem.types[0], "f32", problem.types[2]), src_quant=BY_TYPE
        )
        inner = program.auxiliary().view({}, program.inputs | {"wei": weights.swapaxes(-1, -2)})
        return str(part_of("matmul", "native").DRIVER.prepare(floats, inner))
