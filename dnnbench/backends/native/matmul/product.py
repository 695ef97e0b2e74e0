"""What the implementations share: tasks of some rows by some panels, and the step that runs them."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dnnbench.backends.native import cpus
from dnnbench.backends.native.conv.panels import Panels, Tile
from dnnbench.backends.native.conv.reduction import WORD_BYTES
from dnnbench.backends.native.epilogue import build_epilogue, per_channel
from dnnbench.backends.native.implementation import Implementation, Knobs
from dnnbench.backends.native.matmul.results import results
from dnnbench.backends.native.matmul.rows import Rows, row_offsets
from dnnbench.backends.native.matmul.weights import Parameters, Weights, strides_in_place
from dnnbench.backends.native.program import Fields, Place, Prepared, Program
from dnnbench.core.arrays import Array, columns_of, even_cuts, table
from dnnbench.core.values import ceil_div, round_up
from dnnbench.primitives.matmul.problem import MatmulProblem
from dnnbench.toolchain.tree import Unit

PARTS = (1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Split:
    """Each matrix's rows go into `blocks`, and its panels into `ranges`. `work` is that of all."""

    blocks: int
    ranges: int
    kc: int
    work: float
    blocks_outermost: bool = True


@dataclass(frozen=True)
class Plan:
    """`fields` are further ones of matmul_args. `initial` has a row of integer sums for each matrix,
    or one for all. `epilogue` is as in Microkernel."""

    unit: Unit
    tile: Tile
    panels: Panels
    split: Split
    source: Place
    weights: Weights
    parameters: Parameters
    has_scaled_weights: bool
    fields: Fields = field(default_factory=dict)
    initial: Array | None = None
    skipped: Array | int = 0
    epilogue: str = "none"


class Product(Implementation[MatmulProblem]):
    kernel_name: str

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.problem.dst_dims[:-1], self.problem.dims[1][:-2])

    @property
    def columns(self) -> int:
        return self.problem.dst_dims[-1]

    @cached_property
    def given_strides(self) -> tuple[int, int] | None:
        """Along k and n, of weights that change from call to call and can be read in place."""
        spec = self.problem.tensors["wei"]
        return None if spec.is_any else strides_in_place(spec.layout(), spec.dtype)

    def knobs(self) -> Knobs:
        return {"blocks": PARTS, "ranges": PARTS}

    @abstractmethod
    def plan(self, program: Program) -> Plan:
        """Adds the steps that must come first."""

    def wanted_tasks(self, work: float) -> int:
        """For each matrix."""
        threads = min(self.target.threads, int(work / cpus.LEAST_WORK_PER_THREAD))
        if threads <= 1:
            return 1
        tasks = min(
            threads * cpus.TASKS_PER_THREAD,
            round_up(int(work / cpus.LEAST_WORK_PER_CLAIM), threads),
        )
        return ceil_div(max(tasks, threads), self.rows.matrices)

    def _tasks(self, plan: Plan, initial_stride: int) -> Array:
        count, mr, split = self.rows.per_matrix, plan.tile.rows, plan.split
        tiles = ceil_div(count, mr)
        blocks = min(tiles, self.target.chosen("blocks", split.blocks))
        ranges = min(len(plan.panels), self.target.chosen("ranges", split.ranges))
        rows, panels = (
            even_cuts(tiles, blocks) * count // tiles,
            even_cuts(len(plan.panels), ranges),
        )
        rows, panels = (
            (rows[:, None], panels) if split.blocks_outermost else (rows, panels[:, None])
        )
        matrix = np.arange(self.rows.matrices)[:, None, None]
        return table(
            first_row=matrix * count + rows[:-1], rows=np.diff(rows, axis=0),
            first_panel=panels[:-1], end_panel=panels[1:], b=plan.weights.matrices[matrix],
            parameters=np.reshape(plan.parameters.matrices, (-1, 1, 1)), initial=matrix * initial_stride,
        )  # fmt: skip

    def prepare(self, program: Program) -> Prepared:
        problem, plan, rows = self.problem, self.plan(program), self.rows
        weights, split, width = plan.weights, plan.split, plan.tile.width
        tasks = self._tasks(
            plan, self.columns * (plan.initial is not None and len(plan.initial) > 1)
        )
        kept = (tasks["end_panel"] - tasks["first_panel"]).max() if split.kc < problem.terms else 1
        can_give_bf16 = plan.source.dtype == "bf16" and plan.epilogue != "none"
        with results(program, problem, plan.has_scaled_weights, can_give_bf16) as output:

            def panels(is_folded: bool) -> Array:
                is_short, masks = is_folded and plan.epilogue != "none", plan.epilogue == "any"
                own = columns_of(
                    plan.panels.table(np.zeros(0), np.array(0), output.dst, is_short, masks)
                )
                del own["weights"], own["src"]
                return table(
                    **{**own, "dst": tuple(own["dst"].T)}, b=weights.panels,
                    parameters=plan.parameters.panels, skipped=plan.skipped,
                )  # fmt: skip

            initial = output.bias.astype(np.float32) if plan.initial is None else plan.initial
            fields = {
                "a": plan.source.address,
                "a_rows": rows.of(row_offsets(plan.source), problem.dims[0][:-1]),
                "initial": per_channel(program, "the initial sums", initial, initial.dtype),
                "weights": {
                    "data": weights.address, "k_stride": weights.k_stride, "n_stride": weights.n_stride,
                    **plan.parameters.fields,
                },
                # The epilogue of a panel with skipped columns reaches into one more row.
                "sums": program.per_thread("the partial sums", int(kept * tasks["rows"].max() + 1) * width * WORD_BYTES),
                "microkernel": {"mr": plan.tile.rows},
                "k": problem.terms, "kc": split.kc, "panel_width": width,
                # The last task's prefetch looks one further.
                "tasks": np.append(tasks, tasks[-1:]),
                **build_epilogue(output.program, output.finishing, output.dst, rows.order, panels),
                **plan.fields,
            }  # fmt: skip
            call = program.call(plan.unit, f"matmul_{self.kernel_name}", "matmul_args", fields)
            program.step(
                [call],
                len(tasks),
                math.ceil(cpus.LEAST_WORK_PER_CLAIM * len(tasks) / max(split.work, 1)),
            )
        program.plans.append(
            f"tiles of {plan.tile.rows} rows by {width} columns, blocks of up to {tasks['rows'].max()} "
            f"rows, panels: {len(plan.panels)}, blocks of k: {ceil_div(problem.terms, split.kc)}"
        )
        types = "_".join(dict.fromkeys(problem.types[:2]))
        return Prepared(problem, self.kernel_name, f"{types}:{plan.tile}")
