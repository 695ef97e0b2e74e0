"""Plans a copy of runs; see concat/runs_api.h."""

import numpy as np

from dnnbench.core.arrays import Array, starts_of, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.native.loops.map import aligned_cuts
from dnnbench.native.loops.streaming import streaming_unit, task_count
from dnnbench.native.program import Place, Program


def add_runs(
    program: Program,
    runs: Array,
    result: Place,
    conversion: tuple[str, Array] | None = None,
) -> None:
    """`runs` is a table of source_run, in elements of the result. A `conversion` gives their type
    and the scale of each."""
    size, item, fields = result.layout.size, item_bytes(result.dtype), {}
    cuts, macros = aligned_cuts(size, task_count(size, program.target)), {}
    if conversion:
        macros = {"source": c_type(conversion[0]), "result": c_type(result.dtype)}
        fields = {"scales": program.constant("the scales", conversion[1].astype(np.float32))}
    else:
        runs["length"] *= item
        cuts = cuts * item
    rows, places = np.divmod(cuts[:-1], runs["length"].sum())
    starts = starts_of(runs["length"])
    numbers = np.searchsorted(starts, places, "right") - 1
    tasks = table(
        first=cuts[:-1],
        count=np.diff(cuts),
        row=rows,
        run=numbers,
        skipped=places - starts[numbers],
    )
    # While both sides fit L3, a copy is faster through it.
    streams = program.target.chosen("streams", 2 * size * item > program.target.all_l3)
    own = {"to": result.address, "runs": runs, "run_count": len(runs), "tasks": tasks}
    unit = streaming_unit(program, "concat/runs.c", size * item, **macros)
    program.launch(
        unit, "copy_runs", "runs_args", {**fields, **own, "streams": streams}, len(tasks)
    )
