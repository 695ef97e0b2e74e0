"""The forward pass: for each layer, one product of all its inputs, and then its steps.

Where rows are few and weights large, threads share out each step's channels, so that each keeps
its own weights in cache. Otherwise a task takes some rows or a direction through all the steps,
and nobody waits.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, numpy_type, table, widened
from dnnbench.core.dtypes import BYTES, INTEGER_RANGES, c_type
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Program
from dnnbench.ops.rnn.native.rows import Lines, Moves, Rows, lines_of
from dnnbench.ops.rnn.options import LSTM, RNN
from dnnbench.ops.rnn.spec import QUANTIZATION, RnnProblem
from dnnbench.toolchain.structs import new_structs

_BLOCK_VECTORS, _SIGN = 4, 128


@dataclass(frozen=True)
class Stage:
    """The memory of one layer in one direction."""

    layer: int
    side: int
    is_reversed: bool
    x: Rows
    z: Rows
    h: Rows
    c: Rows
    middle: Rows

    def ends(self, times: int) -> tuple[int, int]:
        """The slots of its first state, and of its last."""
        return (times + 1, 1) if self.is_reversed else (0, times)


class Forward:
    def __init__(self, problem: RnnProblem, program: Program) -> None:
        self.problem, self.program, shape = problem, program, problem.shape
        # A backward pass reads the states, and works in f32.
        factors = (
            problem.factor_type if problem.is_forward and problem.types.src != "f32" else "f32"
        )
        factors = "f32" if problem.types.src == "f16" else factors
        self.kernel = microkernels.find(program.isa, factors, in_vectors=True)
        self.block = _BLOCK_VECTORS * program.isa.lanes
        self.width = round_up(shape.dhc, self.block)
        self.state_width = round_up(max(shape.sic, shape.dic), self.block)
        self.slots = problem.gates + problem.resets_after
        self.has_second = problem.has_projection or (problem.is_gru and not problem.resets_after)
        self.stages = self._stages()
        self.attention = 0
        if "attention" in problem.tensors:
            self.attention = program.scratch(
                "the attention", shape.t * shape.mb * WORD_BYTES, zeroed=True
            )

    def rows(self, name: str, slots: int, width: int, dtype: str = "f32") -> Rows:
        return Rows.made(self.program, name, slots, self.problem.shape.mb, width, dtype)

    def _stages(self) -> list[list[Stage]]:
        """Only a backward pass needs more than the latest time, or the latest layer's gates."""
        shape, keeps, state = self.problem.shape, not self.problem.is_forward, self.kernel.a_type
        x = self.rows("the inputs", shape.t + 1, round_up(shape.slc, self.block), state)
        found: list[list[Stage]] = []
        for layer in range(shape.l):
            found.append([])
            for side, is_reversed in enumerate(self.problem.reversals):
                below = found[layer - 1][side] if layer else None
                z = (
                    below.z
                    if below and not keeps
                    else self.rows("the gates", shape.t + 1, self.slots * self.width)
                )
                h = self.rows("the states", shape.t + 2, self.state_width, state)
                c = middle = h
                if self.problem.algorithm == LSTM:
                    c = self.rows("the cell states", shape.t + 2 if keeps else 1, self.width)
                if self.has_second:
                    middle = self.rows(
                        "the second factors", shape.t + 1 if keeps else 1, self.width, state
                    )
                own = Stage(
                    layer, side, is_reversed, below.h.from_slot(1) if below else x, z, h, c, middle
                )
                found[-1].append(own)
        return found

    @cached_property
    def _quantization(self) -> tuple[float, float, float, float]:
        """Of the states as the products read them: the scale, the shift, and the range."""
        if not self.problem.is_int8:
            return 1, 0, -np.inf, np.inf
        byte, state = self.problem.types.src, self.kernel.a_type
        moved = {("u8", "s8"): -_SIGN, ("s8", "u8"): _SIGN}.get((byte, state), 0)
        (scale, shift), (lowest, highest) = QUANTIZATION[byte], INTEGER_RANGES[byte]
        return scale, shift + moved, lowest + moved, highest + moved

    def _conversion(self, dtype: str, terms: int = 0) -> dict[str, float]:
        """From a tensor of this type to a state, or with `terms` from their sum to the tensor."""
        if not self.problem.is_int8:
            return {}
        scale, shift, lowest, highest = self._quantization
        zero = QUANTIZATION[self.problem.types.src][1]
        if not terms:
            own = (1.0, shift - zero) if dtype in BYTES else (scale, shift)
            return {"scale": own[0], "shift": own[1], "lowest": lowest, "highest": highest}
        low, high = INTEGER_RANGES[self.problem.types.src]
        if dtype in BYTES:
            return {"shift": terms * (zero - shift)}
        return {
            "scale": 1 / scale, "shift": -terms * shift / scale,
            "lowest": (low - terms * zero) / scale, "highest": (high - terms * zero) / scale,
        }  # fmt: skip

    def padded(self, values: Array) -> Array:
        """With whole blocks along the last axis."""
        spare = -values.shape[-1] % self.block
        return np.pad(widened(values), [*[(0, 0)] * (values.ndim - 1), (0, spare)])

    def matrix(self, values: Array) -> dict[str, Any]:
        """An rnn_matrix, from (input, gate, channel)."""
        per_word, wide = self.kernel.kr, self.padded(values)
        wide = np.pad(wide, [(0, -len(wide) % per_word), (0, 0), (0, 0)])
        steps, gates = len(wide) // per_word, wide.shape[1]
        cut = wide.astype(numpy_type(self.kernel.b_type)).reshape(
            steps, per_word, gates, -1, self.block
        )
        panels = self.program.constant("wei", cut.transpose(3, 2, 0, 4, 1), is_weights=True)
        return {"panels": panels, "steps": steps, "gates": gates}

    def weights(self, stage: Stage, name: str) -> Array:
        return np.asarray(self.program.inputs[name][stage.layer, stage.side])

    def floats(self, name: str, values: Array) -> int:
        return self.program.constant(name, self.padded(values.astype(np.float32)))

    def shared_fields(self, stage: Stage) -> dict[str, Any]:
        """Of an rnn_direction, for both passes."""
        fields: dict[str, Any] = {
            n: getattr(stage, n).fields for n in ("x", "z", "h", "c", "middle")
        }
        if self.problem.has_peephole:
            fields["peephole"] = self.floats("the peepholes", self.weights(stage, "peephole"))
        return fields | {"attention": self.attention, "is_reversed": stage.is_reversed}

    def _direction(self, stage: Stage) -> Fields:
        problem = self.problem
        first, recurrent, bias = (self.weights(stage, n) for n in ("wei", "iter_wei", "bias"))
        matrices = {"input": first, "recurrent": recurrent}
        if problem.has_projection:
            matrices["second"] = self.weights(stage, "projection_wei")[:, None]
        elif self.has_second:
            matrices |= {"recurrent": recurrent[:, :2], "second": recurrent[:, 2:]}
        fields = {name: self.matrix(each) for name, each in matrices.items()}
        if problem.is_int8:
            scale, shift, *_ = self._quantization
            scales = 1 / (scale * np.resize(problem.weight_scales(), bias.shape))
            bias = bias - shift * scales * (first.sum(0, int) + recurrent.sum(0, int))
            address = self.floats("the scales", scales)
            fields = {name: each | {"scales": address} for name, each in fields.items()}
        return self.shared_fields(stage) | fields | {"bias": self.floats("the bias", bias)}

    def layer_fields(self, directions: list[Fields]) -> dict[str, Any]:
        """Of the rnn_args. All its steps share one array of the directions."""
        problem, program, shape = self.problem, self.program, self.problem.shape
        cell = "LBR_GRU" if problem.resets_after else "GRU" if problem.is_gru else "LSTM"
        names = "state_scale", "state_shift", "lowest_state", "highest_state"
        structs = new_structs(program.tree.ffi, "rnn_direction", directions, program.owned)
        return {
            "directions": structs, "times": shape.t, "minibatch": shape.mb,
            "blocks": self.width // self.block, "state_blocks": ceil_div(shape.dic, self.block),
            "phases": 1 + self.has_second, "slope": problem.slope,
            "cell": f"RNN_{problem.activation if problem.algorithm == RNN else cell}",
            "is_training": problem.direction != "FWD_I",
            **dict(zip(names, map(float, self._quantization), strict=True)),
        }  # fmt: skip

    def tasks(self, rows: int, row_parts: int, blocks: int, block_parts: int) -> Array:
        """For each direction. A part of the blocks stays with one thread."""
        tiles = ceil_div(rows, self.kernel.heights[0])
        down = (
            even_cuts(tiles, min(tiles, row_parts)) * rows // tiles
            if tiles >= row_parts
            else even_cuts(rows, min(rows, row_parts))
        )
        across = even_cuts(blocks, min(blocks, block_parts))[:, None]
        sides = np.arange(len(self.problem.reversals))[:, None, None]
        return table(
            direction=sides, first_row=down[:-1], rows=np.diff(down), first_block=across[:-1],
            end_block=across[1:],
        )  # fmt: skip

    @cached_property
    def threads(self) -> int:
        work = self.problem.ops / 2 / self.program.isa.lanes / self.problem.shape.l
        return max(1, min(self.program.target.threads, int(work / cpus.STEP_COST / 4)))

    def product_tasks(self, blocks: int) -> Array:
        """Of all the times at once."""
        rows = self.problem.shape.t * self.problem.shape.mb
        parts = ceil_div(rows, cpus.RECURRENT_MC)
        if self.threads == 1:
            return self.tasks(rows, 1, blocks, 1)
        return self.tasks(
            rows, parts, blocks, ceil_div(cpus.TASKS_PER_THREAD * self.threads, parts)
        )

    def _goes_by_steps(self, shares: int) -> bool:
        """Threads then share out each step's channels and wait for one another, so that each keeps
        its own weights in cache. Otherwise a task takes its rows through all the times."""
        shape, target = self.problem.shape, self.program.target
        size = shape.sic * self.problem.gates * self.width * WORD_BYTES // self.kernel.kr
        work = size // self.program.isa.vector_bytes * max(shape.mb, cpus.FEWEST_ROWS_OF_WORK)
        has_rows = shape.mb >= shares * (cpus.FEWEST_MC if size > target.caches.l2 // 2 else 1)
        is_worthwhile = not has_rows and work > cpus.LEAST_RECURRENT_STEP * (1 + self.has_second)
        is_possible = (
            shares > 1
            and self.width > self.block
            and shape.l * shape.t <= cpus.MOST_RECURRENT_STEPS
        )
        return is_possible and bool(target.chosen("by_steps", is_worthwhile))

    def _add_layer(self, stages: list[Stage]) -> None:
        program, shape, blocks = self.program, self.problem.shape, self.width // self.block
        unit = self.kernel.library("rnn/forward.c", program.isa, state=c_type(self.kernel.a_type))
        fields = self.layer_fields(list(map(self._direction, stages)))
        tasks = self.product_tasks(blocks)
        program.launch(unit, "rnn_inputs", "rnn_args", fields | {"tasks": tasks}, len(tasks))
        phases, shares = shape.t * fields["phases"], ceil_div(self.threads, len(stages))
        by_steps = self._goes_by_steps(shares)
        row_parts = ceil_div(shares, blocks) if by_steps else shares
        tasks = self.tasks(shape.mb, row_parts, blocks, shares if by_steps else 1)
        for first in range(phases) if by_steps else [0]:
            own = {
                "tasks": tasks,
                "first_phase": first,
                "end_phase": first + 1 if by_steps else phases,
            }
            program.launch(unit, "rnn_forward", "rnn_args", fields | own, len(tasks))
        program.choice.plans[:] = [
            "threads share each step" if by_steps else "a task takes all the steps"
        ]

    def attention_lines(self, address: int) -> Lines:
        return Lines(
            address, np.arange(self.problem.shape.t * self.problem.shape.mb) * WORD_BYTES, "f32"
        )

    def add_steps(self) -> None:
        program, specs, shape = self.program, self.problem.tensors, self.problem.shape
        moves, types = Moves(program), self.problem.types
        inputs = self.stages[0][0].x.lines(0, shape.t)
        moves.add(
            [lines_of(program, specs["src"])], inputs, shape.slc, **self._conversion(types.src)
        )
        if self.attention:
            moves.add(
                [lines_of(program, specs["attention"])], self.attention_lines(self.attention), 1
            )
        for stage in (each for stages in self.stages for each in stages):
            place, (first, _) = (stage.layer, stage.side), stage.ends(shape.t)
            given = lines_of(program, specs["src_iter"], *place)
            moves.add([given], stage.h.lines(first), shape.sic, **self._conversion(types.states))
            if "src_iter_c" in specs:
                given = lines_of(program, specs["src_iter_c"], *place)
                moves.add([given], stage.c.lines(first), shape.dhc)
        moves.launch()
        for stages in self.stages:
            self._add_layer(stages)

    def add_results(self) -> None:
        program, specs, shape = self.program, self.problem.tensors, self.problem.shape
        moves, types, dst = Moves(program), self.problem.types, lines_of(program, specs["dst"])
        tops = [each.h.lines(1, shape.t) for each in self.stages[-1]]
        for number, own in enumerate(
            [[each] for each in tops] if self.problem.order == "concat" else [tops]
        ):
            numbers = self._conversion(types.dst, len(own))
            moves.add(own, dst.from_column(number * shape.dic), shape.dic, **numbers)
        for layer, side in product(range(shape.l), range(len(tops))):
            stage = self.stages[layer][side]
            _, last = stage.ends(shape.t)
            result = lines_of(program, specs["dst_iter"], layer, side)
            moves.add([stage.h.lines(last)], result, shape.dic, **self._conversion(types.states, 1))
            if "dst_iter_c" in specs:
                moves.add(
                    [stage.c.lines(last)],
                    lines_of(program, specs["dst_iter_c"], layer, side),
                    shape.dhc,
                )
        moves.launch()
