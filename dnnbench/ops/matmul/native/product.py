"""What the implementations share: tasks of some rows by some panels, and their step.

K is never split between threads, so results do not depend on their number.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.dtypes import TYPES
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.epilogue import build_epilogue, per_channel
from dnnbench.native.gemm import Panels, Tile
from dnnbench.native.implementation import Implementation
from dnnbench.native.loops.streaming import fetch_distance
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Place, Program
from dnnbench.ops.matmul.native.results import Results
from dnnbench.ops.matmul.native.rows import Rows, Source
from dnnbench.ops.matmul.native.weights import Parameters, Weights, strides_in_place
from dnnbench.ops.matmul.spec import MatmulProblem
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

    def as_tuned(self, target: Target) -> "Split":
        blocks, ranges = target.chosen("blocks", self.blocks), target.chosen("ranges", self.ranges)
        return replace(self, blocks=blocks, ranges=ranges)


@dataclass(frozen=True)
class Plan:
    """`fields` are further ones of matmul_args. `initial` has a row of integer sums for each
    matrix, if those are not zero. `epilogue` is as in Microkernel, and serves the panels that
    `can_be_short`; with `gives_bf16` it can round to that, though A is f32.
    `ahead` is as in matmul_weights."""

    unit: Unit
    tile: Tile
    panels: Panels
    split: Split
    source: Source
    weights: Weights
    parameters: Parameters
    has_scaled_weights: bool
    fields: Fields = field(default_factory=dict)
    initial: Array | None = None
    can_be_short: Array | bool = True
    ahead: int = 0
    epilogue: str = "none"
    gives_bf16: bool = False


def _panels(plan: Plan, dst: Place, is_folded: bool) -> Array:
    """Rows of matmul_panel."""
    is_short, masks = is_folded and plan.epilogue != "none", plan.epilogue == "any"
    shared = plan.panels.table(np.zeros(0), np.array(0), dst, is_short, masks)
    shared["is_short"] &= plan.can_be_short
    names = "channel", "channels", "vectors", "spare_lanes", "is_short", "more"
    own = {name: shared[name] for name in names}
    return table(
        **own, dst=tuple(shared["dst"].T), b=plan.weights.panels, parameters=plan.parameters.panels
    )


class Matmul(Implementation[MatmulProblem]):
    def __init__(self, problem: MatmulProblem, target: Target) -> None:
        super().__init__(problem, target)
        self.rows, self.columns = Rows(problem), problem.dst_dims[-1]
        self.has_far_result = problem.tensors["dst"].bytes > target.all_l3

    @cached_property
    def given_strides(self) -> tuple[int, int] | None:
        """Along k and n, of weights that change from call to call and can be read in place."""
        spec = self.problem.tensors["wei"]
        return None if spec.is_any else strides_in_place(spec.layout(), spec.dtype)


class Product(Matmul):
    entry = "matmul_gemm"

    @abstractmethod
    def plan(self, program: Program) -> Plan:
        """Adds the steps that must come first."""

    def work(self, per_row: float) -> float:
        """In all, from the vector multiply-adds for each row."""
        return self.rows.matrices * max(self.rows.per_matrix, cpus.FEWEST_ROWS_OF_WORK) * per_row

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

    def whole_rows(self, tile: Tile, vectors: int, work: float, cost: float) -> int:
        """The blocks of rows, if the panels are best left together, and otherwise 0. Each block
        reads all the weights' `vectors`, at `cost` for each."""
        count, l2, wanted = self.rows.per_matrix, self.target.caches.l2, self.wanted_tasks(work)
        threads = min(wanted, ceil_div(self.target.threads, self.rows.matrices))
        mc = cpus.MOST_WHOLE_ROWS[self.target.family] if threads > 1 else cpus.MOST_MC
        fits = vectors * tile.lanes * WORD_BYTES <= l2 // 2 and count <= mc * threads
        affordable = int(count * cpus.SHARED_ROW_COST[self.target.family] / (vectors * cost))
        if not fits or min(affordable, ceil_div(count, tile.rows)) < threads:
            return 0
        most = min(wanted, affordable // 4, count // cpus.FEWEST_MC)
        return max(threads, most // threads * threads)

    def _tasks(self, plan: Plan) -> Array:
        count, mr, split = self.rows.per_matrix, plan.tile.rows, plan.split
        tiles = ceil_div(count, mr)
        blocks, ranges = min(tiles, split.blocks), min(len(plan.panels), split.ranges)
        rows = even_cuts(tiles, blocks) * count // tiles
        panels = even_cuts(len(plan.panels), ranges)
        rows, panels = (
            (rows[:, None], panels) if split.blocks_outermost else (rows, panels[:, None])
        )
        matrix = np.arange(self.rows.matrices)[:, None, None]
        is_shared = plan.initial is None or len(plan.initial) == 1
        return table(
            first_row=matrix * count + rows[:-1], rows=np.diff(rows, axis=0),
            first_panel=panels[:-1], end_panel=panels[1:], b=plan.weights.matrices[matrix],
            parameters=np.reshape(plan.parameters.matrices, (-1, 1, 1)),
            initial=0 if is_shared else matrix * self.columns,
        )  # fmt: skip

    def _fields(self, program: Program, plan: Plan, tasks: Array, bias: Array) -> Fields:
        weights, terms, size = plan.weights, self.problem.terms, self.problem.tensors["wei"].bytes
        keeps_all = plan.split.kc < terms or plan.panels.may_join
        kept = (tasks["end_panel"] - tasks["first_panel"]).max() if keeps_all else 1
        sums = int(kept * tasks["rows"].max()) * plan.tile.width
        initial = bias.astype(np.float32) if plan.initial is None else plan.initial
        return {
            "initial": per_channel(program, "the initial sums", initial, initial.dtype),
            "weights": {
                "data": weights.address,
                "k_stride": weights.k_stride,
                "n_stride": weights.n_stride,
                "ahead": fetch_distance(plan.ahead, size, size < self.target.caches.l2),
                **plan.parameters.fields,
            },
            "sums": program.per_thread("the partial sums", sums * WORD_BYTES),
            "k": terms,
            "kc": plan.split.kc,
            "kr": plan.source.kr,
            "lanes": plan.tile.lanes,
            "b_item_bits": TYPES[weights.dtype].bits,
            "panel_width": plan.tile.width,
            "joins_panels": plan.panels.may_join,
            # The last task's prefetch looks one further.
            "tasks": np.append(tasks, tasks[-1:]),
            **plan.fields,
        }

    def prepare(self, program: Program) -> str:
        problem, plan = self.problem, self.plan(program)
        tasks, results = self._tasks(plan), Results(program, problem)
        feed = plan.source.feed(program, self.rows, tasks)
        can_give_bf16 = plan.gives_bf16 or (plan.source.dtype == "bf16" and plan.epilogue != "none")
        with results.dst() as dst:
            finishing, bias = results.finishing(plan.has_scaled_weights, can_give_bf16)
            panels = partial(_panels, plan, dst)
            fields = {
                "a": feed.buffer,
                "a_rows": feed.pixels,
                **self._fields(program, plan, tasks, bias),
                **build_epilogue(results.program, finishing, dst, self.rows.order, panels),
            }
            grain = cpus.claim_grain(len(tasks), plan.split.work)
            call = program.call(plan.unit, self.entry, "matmul_args", fields)
            program.step([*feed.calls, call], len(tasks), grain)
        program.choice.plans.append(
            f"tiles of {plan.tile.rows} rows by {plan.tile.width} columns, "
            f"blocks of up to {tasks['rows'].max()} rows, panels: {len(plan.panels)}, "
            f"blocks of k: {ceil_div(problem.terms, plan.split.kc)}"
        )
        types = "_".join(dict.fromkeys(problem.types[:2]))
        return f"{types}:{plan.tile}"
