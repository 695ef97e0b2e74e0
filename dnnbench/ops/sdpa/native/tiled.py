"""sdpa_tiled: panels of rows against blocks of keys."""

from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, even_cuts
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import Microkernel
from dnnbench.native.program import Fields, Place, Program
from dnnbench.ops.sdpa.native.heads import FLOAT_BYTES, Attention, is_adjacent
from dnnbench.toolchain.tree import Unit

# Whole tiles, and whole pairs of keys.
_KEY_GRANULE = 6
_WIDEST_VECTOR = 16


def line_bytes(floats: int) -> int:
    """At least those of spaced_line, in panels.h."""
    return round_up(floats * FLOAT_BYTES, cpus.CACHE_LINE) + cpus.CACHE_LINE


class SdpaTiled(Attention):
    """For any other forward pass. Queries lie along the lanes, so no sum crosses lanes."""

    name = "sdpa_tiled"

    def knobs(self) -> Knobs:
        return {"keys": (48, 96, 144, 192, 288, 384), "rows": (64, 128, 256, 512, 1024)}

    @cached_property
    def kernel(self) -> Microkernel:
        """Pairs of bf16 must lie side by side in q and k, and v needs a line for each key."""
        problem, specs = self.problem, self.problem.tensors
        has_lines = is_adjacent(specs["k"].layout(), 2) and is_adjacent(specs["v"].layout(), 3)
        has_pairs = set(problem.types[:3]) == {"bf16"} and problem.sizes.head_size % 2 == 0
        factors = "bf16" if has_pairs and has_lines and problem.is_forward else "f32"
        return microkernels.find(self.target.isa, factors, in_vectors=True)

    @cached_property
    def vectors(self) -> int:
        """Narrower tiles are slower, but may leave fewer lanes idle."""
        lanes, widest = self.target.isa.lanes, self.kernel.full_vectors
        choices = range(widest, 0, -1)
        return min(choices, key=lambda v: round_up(self.row_count, v * lanes) * (1 + 0.3 / v**2))

    @property
    def width(self) -> int:
        return self.vectors * self.target.isa.lanes

    @cached_property
    def block(self) -> int:
        """Its scores take part of L1."""
        fitting = self.target.caches.l1 // 2 // (self.width * FLOAT_BYTES)
        most = self.target.chosen("keys", min(fitting, cpus.MOST_KEYS_IN_A_BLOCK))
        keys = max(1, len(self.problem.seen_keys))
        blocks = ceil_div(keys, max(_KEY_GRANULE, most // _KEY_GRANULE * _KEY_GRANULE))
        return round_up(ceil_div(keys, blocks), _KEY_GRANULE)

    def unit(self, file: str) -> Unit:
        return self.kernel.library(file, self.target.isa, vectors=self.vectors, **self.types)

    def row_cuts(self, parts: int) -> Array:
        panels = ceil_div(self.row_count, self.width)
        return (even_cuts(panels, min(parts, panels)) * self.width).clip(max=self.row_count)

    def row_tasks(self, places: dict[str, Place], cuts: Array, **columns: Array) -> Array:
        firsts, ends = self.ranges
        slots = np.arange(self.head_count)[:, None] * self.row_count + cuts[:-1]
        return self.tasks(
            places, first_row=cuts[:-1], rows=np.diff(cuts), first_key=firsts[cuts[:-1]],
            end_key=ends[cuts[1:] - 1], slot=slots, **columns,
        )  # fmt: skip

    def scratch(self, program: Program, rows: int, result_size: int, score_line: int) -> Fields:
        """For one block of rows."""
        sizes, lanes, rows = self.problem.sizes, program.isa.lanes, round_up(rows, self.width)

        def block_bytes(size: int) -> int:
            return max(self.block * line_bytes(size), size * line_bytes(self.block))

        needed = {
            "queries": rows * round_up(sizes.head_size, lanes) * FLOAT_BYTES,
            "results": rows * round_up(result_size, lanes) * FLOAT_BYTES,
            "panels": rows // self.width * 2 * (self.width + _WIDEST_VECTOR) * FLOAT_BYTES,
            "keys": block_bytes(sizes.head_size),
            "values": block_bytes(sizes.value_size),
            "scores": (self.block + 1) * score_line,
            "biases": round_up(self.block, lanes) * self.width * FLOAT_BYTES,
        }
        total = sum(needed.values())
        program.choice.plans.append(
            f"panels of {self.width} rows, up to {rows} at a time, blocks of {self.block} keys, "
            f"{ceil_div(total, 1024)} KiB of scratch for each thread"
        )
        own = {name: program.per_thread(f"the {name}", size) for name, size in needed.items()}
        return own | {"block": self.block}

    def _parts(self) -> int:
        """Of each head. A task's queries and results stay in L2, and share a copy of the keys."""
        sizes, threads = self.problem.sizes, self.threads
        fitting = self.target.caches.l2 // 2 // ((sizes.head_size + sizes.value_size) * FLOAT_BYTES)
        fewest = ceil_div(self.row_count, self.target.chosen("rows", max(self.width, fitting)))
        wanted = ceil_div(threads * cpus.ATTENTION_TASKS_PER_THREAD, self.head_count)
        most = max(self.row_count // cpus.FEWEST_ATTENTION_ROWS, ceil_div(threads, self.head_count))
        parts = max(fewest, min(wanted, most) * (threads > 1))
        while (
            parts * self.head_count % threads and parts * self.head_count < wanted * self.head_count
        ):
            parts += 1
        return parts

    def add_forward(self, program: Program, places: dict[str, Place], statistics: int = 0) -> None:
        cuts, panel_bytes = self.row_cuts(self._parts()), self.width * FLOAT_BYTES
        # Under a causal mask the later rows take longest, and should not be left for the end.
        tasks = self.row_tasks(places, cuts)[::-1]
        rows = int(np.diff(cuts).max())
        fields = {
            **self.fields(places, self.width),
            **self.scratch(program, rows, self.problem.sizes.value_size, panel_bytes),
            "tasks": np.ascontiguousarray(tasks),
            "statistics": statistics,
        }
        grain = 1 if self.threads > 1 else len(tasks)
        unit = self.unit("sdpa/forward.c")
        program.launch(unit, "sdpa_forward", "sdpa_args", fields, len(tasks), grain)

    def prepare(self, program: Program) -> str:
        places = self.inputs(program)
        with self.output(program, "dst") as dst:
            self.add_forward(program, places | {"dst": dst})
        if self.kernel.factors == "f32" and "bf16" in self.problem.types[:3]:
            program.notes.append("It multiplies in f32.")
        return self.detail(f"6x{self.width}")
