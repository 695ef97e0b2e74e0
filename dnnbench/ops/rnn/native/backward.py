"""The backward pass. The weights' gradients are matmuls over all the times at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dnnbench.core.attributes import Attributes
from dnnbench.core.layout import Layout
from dnnbench.core.postops import parse_chain
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Place
from dnnbench.ops.matmul import native as matmul
from dnnbench.ops.matmul.spec import MatmulProblem
from dnnbench.ops.rnn.native.forward import Forward, Stage
from dnnbench.ops.rnn.native.rows import Moves, Rows, lines_of


@dataclass(frozen=True)
class _Gradients:
    """Of a stage."""

    stage: Stage
    d_x: Rows
    d_z: Rows
    d_h: Rows
    d_c: Rows


class Backward:
    def __init__(self, forward: Forward) -> None:
        self._forward, self._problem, self._program = forward, forward.problem, forward.program
        shape, rows = self._problem.shape, forward.rows
        self._layers: list[list[_Gradients]] = []
        for stages in forward.stages:
            own = []
            for stage in stages:
                below = self._layers[-1][stage.side] if self._layers else None
                d_x = (
                    below.d_h.from_slot(1)
                    if below
                    else rows("diff_src", shape.t + 1, round_up(shape.slc, forward.block))
                )
                d_z = (
                    below.d_z
                    if below
                    else rows("the gates' gradients", shape.t + 1, forward.slots * forward.width)
                )
                d_h = rows(
                    "the states' gradients", shape.t + 2, max(forward.state_width, forward.width)
                )
                own.append(
                    _Gradients(stage, d_x, d_z, d_h, rows("the cells' gradients", 1, forward.width))
                )
            self._layers.append(own)
        count = shape.t * shape.mb * WORD_BYTES
        self._d_attention = forward.attention and self._program.scratch("diff_attention", count)
        # The slot of d_z for each gate of wei, and for each of iter_wei and then the bias.
        gates = list(range(self._problem.gates))
        self._of_input, self._of_state = (
            ([1, 2, 0], [1, 2, 3]) if self._problem.resets_after else (gates, gates)
        )

    def _transposed(self, values: np.ndarray) -> Fields:
        """Of (input, gate, channel), with the padding of each gate's slot among the terms."""
        wide = self._forward.padded(values)
        return self._forward.matrix(wide.reshape(len(wide), -1).T[:, None])

    def _direction(self, own: _Gradients) -> Fields:
        forward, stage = self._forward, own.stage
        first, recurrent = (forward.weights(stage, name) for name in ("wei", "iter_wei"))
        matrices = {"input": first[:, np.argsort(self._of_input)], "recurrent": recurrent}
        if self._problem.has_projection:
            matrices["second"] = forward.weights(stage, "projection_wei")[:, None]
        elif forward.has_second:
            matrices |= {"recurrent": recurrent[:, :2], "second": recurrent[:, 2:]}
        size = self._problem.shape.mb * forward.width * WORD_BYTES
        return {
            **forward.shared_fields(stage),
            **{name: getattr(own, name).fields for name in ("d_x", "d_z", "d_h", "d_c")},
            **{name: self._transposed(each) for name, each in matrices.items()},
            "d_attention": self._d_attention,
            "d_middle": self._program.scratch("the second product's gradient", size),
        }

    def _target(self, name: str, stage: Stage) -> int:
        """The address of a stage's part of a gradient, which is dense."""
        spec = self._problem.tensors[f"diff_{name}"]
        number = stage.layer * spec.dims[1] + stage.side
        return self._program.place(spec).address + number * spec.bytes // (
            spec.dims[0] * spec.dims[1]
        )

    def _multiply(
        self, name: str, stage: Stage, gate: int, first: Rows, second: Rows, slot: int
    ) -> None:
        problem, dims = self._problem, self._problem.tensors[f"diff_{name}"].dims
        terms, rows, columns = problem.shape.t * problem.shape.mb, dims[2], dims[-1]
        gates = dims[3] if len(dims) == 5 else 1
        slopes = second.address + slot * self._forward.width * WORD_BYTES
        result = self._target(name, stage) + gate * columns * WORD_BYTES
        places = {
            "src": Place(
                first.address, Layout((rows, terms), (1, first.row_stride // WORD_BYTES)), "f32"
            ),
            "wei": Place(
                slopes, Layout((terms, columns), (second.row_stride // WORD_BYTES, 1)), "f32"
            ),
            "dst": Place(result, Layout((rows, columns), (gates * columns, 1)), "f32"),
        }
        chain = Attributes(post_ops=parse_chain("" if "O" in problem.flags else "sum"))
        product = MatmulProblem(((rows, terms), (terms, columns)), ("f32",) * 3, attributes=chain)
        matmul.multiply(product, places, {"src": np.zeros(0)}, self._program.auxiliary())

    def _sums(self, own: _Gradients) -> Iterator[Fields]:
        problem, stage, shape = self._problem, own.stage, self._problem.shape
        before, after = stage.c.from_slot(2 * stage.is_reversed), stage.c.from_slot(1)
        slots = [*self._of_input, *[3] * problem.resets_after]
        wanted = [("bias", gate, slot, None) for gate, slot in enumerate(slots)]
        peepholes = [
            ("peephole", 0, 0, before),
            ("peephole", 1, 1, before),
            ("peephole", 2, 3, after),
        ]
        for name, gate, slot, cells in (*wanted, *peepholes * problem.has_peephole):
            yield {
                "terms": own.d_z.address + slot * self._forward.width * WORD_BYTES,
                "term_stride": own.d_z.row_stride, "factors": cells.address if cells else 0,
                "factor_stride": stage.c.row_stride, "rows": shape.t * shape.mb,
                "to": self._target(name, stage) + gate * shape.dhc * WORD_BYTES,
                "columns": shape.dhc, "adds": "O" not in problem.flags,
            }  # fmt: skip

    def _add_weights(self, own: _Gradients) -> None:
        problem, stage = self._problem, own.stage
        for gate in range(problem.gates):
            is_reset = gate == 2 and problem.is_gru and not problem.resets_after
            states = stage.middle if is_reset else stage.h.from_slot(2 * stage.is_reversed)
            self._multiply("wei", stage, gate, stage.x, own.d_z, self._of_input[gate])
            self._multiply("iter_wei", stage, gate, states, own.d_z, self._of_state[gate])
        if problem.has_projection:
            self._multiply("projection_wei", stage, 0, stage.middle, own.d_h.from_slot(1), 0)

    def _add_layer(self, layer: list[_Gradients]) -> None:
        forward, program, shape = self._forward, self._program, self._problem.shape
        specs, moves = self._problem.tensors, Moves(program)
        for own in layer:
            last = own.d_h.lines(own.stage.ends(shape.t)[1])
            given = lines_of(program, specs["diff_dst_iter"], own.stage.layer, own.stage.side)
            moves.add([last, given], last, shape.dic)
        moves.launch()
        unit = forward.kernel.library("rnn/backward.c", program.isa)
        fields = forward.layer_fields(list(map(self._direction, layer)))
        fields["state_blocks"] = ceil_div(shape.sic, forward.block)
        tasks = forward.tasks(shape.mb, ceil_div(forward.threads, len(layer)), 1, 1)
        program.launch(unit, "rnn_backward", "rnn_args", fields | {"tasks": tasks}, len(tasks))
        tasks = forward.product_tasks(ceil_div(shape.slc, forward.block))
        program.launch(
            unit, "rnn_input_gradients", "rnn_args", fields | {"tasks": tasks}, len(tasks)
        )
        sums = [each for own in layer for each in self._sums(own)]
        program.launch("rnn/moves.c", "rnn_sums", "rnn_sum_args", {"sums": sums}, len(sums))
        for own in layer:
            self._add_weights(own)

    def _add_start(self) -> None:
        """Products add to all of these."""
        program, specs, shape = self._program, self._problem.tensors, self._problem.shape
        moves, width = Moves(program), self._forward.width
        for own in (each for layer in self._layers for each in layer):
            moves.add([], own.d_h.lines(0, shape.t + 2), own.d_h.row_stride // WORD_BYTES)
            moves.add([], own.d_c.lines(0), width)
        for own in self._layers[0]:
            moves.add([], own.d_x.lines(0, shape.t), round_up(shape.slc, self._forward.block))
        moves.launch()
        moves, given = Moves(program), lines_of(program, specs["diff_dst"])
        for own in self._layers[-1]:
            column = own.stage.side * shape.dic * (self._problem.order == "concat")
            moves.add([given.from_column(column)], own.d_h.lines(1, shape.t), shape.dic)
        for own in (each for layer in self._layers for each in layer if "diff_dst_iter_c" in specs):
            given = lines_of(program, specs["diff_dst_iter_c"], own.stage.layer, own.stage.side)
            moves.add([given], own.d_c.lines(0), shape.dhc)
        moves.launch()

    def add_steps(self) -> None:
        program, specs, shape = self._program, self._problem.tensors, self._problem.shape
        program.shared_scratch = {}
        self._add_start()
        for layer in reversed(self._layers):
            self._add_layer(layer)
        moves, bottoms = Moves(program), [own.d_x.lines(0, shape.t) for own in self._layers[0]]
        moves.add(bottoms, lines_of(program, specs["diff_src"]), shape.slc)
        if self._d_attention:
            found = self._forward.attention_lines(self._d_attention)
            moves.add([found], lines_of(program, specs["diff_attention"]), 1)
        for own in (each for layer in self._layers for each in layer):
            place, (first, _) = (own.stage.layer, own.stage.side), own.stage.ends(shape.t)
            moves.add(
                [own.d_h.lines(first)], lines_of(program, specs["diff_src_iter"], *place), shape.sic
            )
            if "diff_src_iter_c" in specs:
                moves.add(
                    [own.d_c.lines(0)],
                    lines_of(program, specs["diff_src_iter_c"], *place),
                    shape.dhc,
                )
        moves.launch()
