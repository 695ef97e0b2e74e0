"""sdpa_few_rows: a decoder's next tokens, against a cache that is read once."""

import math

import numpy as np

from dnnbench.core.arrays import even_cuts
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import Knobs
from dnnbench.native.program import Program
from dnnbench.ops.sdpa.native.heads import FLOAT_BYTES, Attention, is_adjacent

_KEY_GRANULE = 16
_MOST_ROWS_AT_ONCE = {16: 4, 32: 6}  # By the number of vector registers.


class SdpaFewRows(Attention):
    """For up to 16 rows on a head of keys, where a row is one query of one head.

    K and V are read once, from four places at a time.
    If heads are few, their keys are cut into parts, which are merged by their maxima.
    """

    name, switch = "sdpa_few_rows", "few_rows"

    def why_impossible(self) -> str | None:
        return "it is for few rows" if self.row_count > cpus.MOST_FEW_ROWS * 4 else None

    def why_slower(self) -> str | None:
        """Panels cannot share out one head's keys. But they add up no lanes, which is much of the
        work on a small head."""
        rows, problem = self.row_count, self.problem
        is_shared = self.head_count < self.threads and self._parts(len(problem.seen_keys)) > 1
        most = cpus.MOST_FEW_ROWS
        if is_adjacent(problem.tensors["k"].layout("abdc"), 2):
            most = min(most, most // 2 + problem.sizes.head_size // cpus.HEAD_SIZE_PER_FEW_ROW)
        if rows <= most or (is_shared and rows < cpus.FEWEST_ATTENTION_ROWS):
            return None
        return "this many rows fill the lanes"

    def knobs(self) -> Knobs:
        own: Knobs = {"keys": (48, 96, 192, 384, 768, 1536), "parts": (1, 2, 4, 8, 16)}
        return {} if self.why_impossible() else super().knobs() | own

    def _parts(self, keys: int) -> int:
        """Of each head's keys, so that every thread gets as many."""
        threads, heads = self.threads, self.head_count
        is_even = heads >= threads * cpus.TASKS_PER_THREAD
        wanted = 1 if is_even else threads // math.gcd(threads, heads)
        parts = self.target.chosen("parts", min(wanted, keys // cpus.FEWEST_KEYS_IN_A_PART))
        return max(1, min(parts, ceil_div(keys, _KEY_GRANULE)))

    def _block(self, passes: int) -> int:
        """What is read again must stay in L2."""
        specs, keys = self.problem.tensors, self.problem.sizes.keys
        per_key = ceil_div(specs["k"].bytes + specs["v"].bytes, self.head_count * keys)
        fitting = self.target.caches.l2 // 4 // per_key if passes > 1 else cpus.MOST_STREAMED_KEYS
        return round_up(self.target.chosen("keys", max(1, fitting)), _KEY_GRANULE)

    def prepare(self, program: Program) -> str:
        problem, lanes, seen = self.problem, program.isa.lanes, self.problem.seen_keys
        passes = ceil_div(self.row_count, _MOST_ROWS_AT_ONCE[program.isa.registers])
        parts = self._parts(len(seen))
        at_once, block = ceil_div(self.row_count, passes), self._block(passes)
        rows, count = at_once * passes, self.head_count * parts
        granules = even_cuts(ceil_div(len(seen), _KEY_GRANULE), parts)
        cuts = seen.start + (granules * _KEY_GRANULE).clip(max=len(seen))
        part_bytes = round_up((problem.sizes.value_size + lanes) * FLOAT_BYTES, cpus.CACHE_LINE)
        part_bytes += cpus.CACHE_LINE
        query_bytes = rows * round_up(problem.sizes.head_size, lanes) * FLOAT_BYTES
        places = self.inputs(program)
        with self.output(program, "dst") as places["dst"]:
            slots = np.arange(count).reshape(-1, parts) * rows
            fields = {
                **self.fields(places, at_once),
                "tasks": self.tasks(
                    places, rows=self.row_count, first_key=cuts[:-1], end_key=cuts[1:], slot=slots
                ),
                "block": block,
                "queries": program.per_thread("the queries", query_bytes),
                "scores": program.per_thread(
                    "the scores", at_once * (block + 2 * lanes) * FLOAT_BYTES
                ),
                "parts": program.scratch("the parts", count * rows * part_bytes),
                "part_bytes": part_bytes,
                "part_count": parts,
            }
            unit = program.unit("sdpa/few_rows.c", rows=at_once, **self.types)
            first, grain = program.step_count, 1 if self.threads > 1 else count
            program.launch(unit, "sdpa_part", "sdpa_args", fields, count, grain)
            program.launch(unit, "sdpa_merge", "sdpa_args", fields, self.head_count, grain)
            program.join_steps(first)
        program.choice.plans.append(f"blocks of {block} keys, parts of each head: {parts}")
        return self.detail(str(at_once))
