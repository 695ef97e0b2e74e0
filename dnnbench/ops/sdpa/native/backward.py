"""sdpa_backward: the scores are computed again, from the statistics of a forward pass."""

from functools import partial

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.dtypes import c_type
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import writable
from dnnbench.ops.sdpa.native.heads import (
    FLOAT_BYTES,
    KEY_DIM,
    KEY_LINES,
    byte_strides,
    is_adjacent,
)
from dnnbench.ops.sdpa.native.tiled import SdpaTiled, line_bytes

_STATISTICS_BYTES = 8


class SdpaBackward(SdpaTiled):
    """For BWD_D. The scores are computed again, and five products run in f32."""

    name = "sdpa_backward"

    def _cuts(self) -> Array:
        """Each part of a head has its own gradients of all keys, so parts are few and even."""
        threads, heads = self.threads, self.head_count
        parts = 1 if heads % threads == 0 else ceil_div(min(4, threads) * threads, 2 * heads)
        every = self.row_cuts(self.row_count)
        firsts, ends = self.ranges
        done = np.append(0, np.cumsum(ends - firsts + 1))[every]
        return np.unique(every[np.searchsorted(done, even_cuts(int(done[-1]), parts))])

    def _add_sums(self, program: Program, name: str, sums: int, parts: int, line: int) -> None:
        """Into the gradient of k or v."""
        keys, spec = self.problem.sizes.keys, self.problem.tensors[f"diff_{name}"]
        elements = sum(KEY_DIM.values()) - KEY_DIM[name]
        cuts = even_cuts(keys, min(keys, ceil_div(self.threads, self.head_count)))
        suits = partial(is_adjacent, dim=elements)
        with writable(program, spec, KEY_LINES[name], suits, column_dim=3) as place:
            to_line = byte_strides(place)[KEY_DIM[name]]
            firsts = np.arange(self.head_count)[:, None] * parts * keys + cuts[:-1]
            targets = self.head_offsets(place, is_shared=True) + cuts[:-1] * to_line
            tasks = table(**{"from": firsts * line}, to=targets, keys=np.diff(cuts))
            fields = {
                "from": sums, "to": place.address, "tasks": tasks, "from_line": line,
                "to_line": to_line, "size": spec.dims[elements], "count": parts,
                "stride": keys * line, "type": c_type(spec.dtype),
            }  # fmt: skip
            unit = self.unit("sdpa/backward.c")
            program.launch(unit, "sdpa_add_sums", "sdpa_sum_args", fields, len(tasks))

    def _run_forward(self, program: Program, places: dict[str, Place]) -> int:
        """Outside the time, as in training. Returns where the statistics are."""
        layout, dtype = places["diff_dst"].layout, places["diff_dst"].dtype
        places["dst"] = program.temporary("dst", layout, dtype, zeroed=True)
        size = self.head_count * self.row_count * _STATISTICS_BYTES
        statistics = program.scratch("the statistics", size, zeroed=True)
        with program.run_at_once():
            self.add_forward(program.auxiliary(), places, statistics)
        return statistics

    def prepare(self, program: Program) -> str:
        sizes, places, cuts = self.problem.sizes, self.inputs(program), self._cuts()
        statistics, parts = self._run_forward(program, places), len(cuts) - 1
        chunk = round_up(min(int(np.diff(cuts).max()), cpus.BACKWARD_ATTENTION_ROWS), self.width)
        key_size, value_size = (
            round_up(n, self.width) for n in (sizes.head_size, sizes.value_size)
        )
        line = line_bytes(key_size + value_size)
        starts = np.arange(self.head_count * parts).reshape(-1, parts) * sizes.keys * line
        sums = program.scratch("the sums", starts.size * sizes.keys * line)
        needed = {
            "gradients": chunk * (value_size + 1) * FLOAT_BYTES,
            "slopes": self.block * line_bytes(chunk),
            "query_rows": chunk * line_bytes(key_size),
            "gradient_rows": chunk * line_bytes(value_size),
        }
        forward = {
            **self.fields(places, self.width),
            **self.scratch(program, chunk, sizes.head_size, line_bytes(chunk)),
            "tasks": self.row_tasks(places, cuts, sums=starts),
            "statistics": statistics,
        }
        with self.output(program, "diff_q") as diff_q:
            fields = {
                **{name: program.per_thread(name, size) for name, size in needed.items()},
                "forward": forward, "diff_dst": places["diff_dst"].address,
                "diff_q": diff_q.address, "sums": sums, "chunk": chunk, "key_count": sizes.keys,
                "sum_bytes": line, "value_sums": key_size * FLOAT_BYTES,
            }  # fmt: skip
            unit = self.unit("sdpa/backward.c")
            program.launch(unit, "sdpa_backward", "sdpa_backward_args", fields, starts.size)
        self._add_sums(program, "k", sums, parts, line)
        self._add_sums(program, "v", sums + key_size * FLOAT_BYTES, parts, line)
        return self.detail(f"6x{self.width}")
