"""Group normalization: a reduction, a few factors, and a map; see norm/norm_api.h."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from dnnbench.core.arrays import even_cuts
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.lines import (
    Lines,
    plan_lines,
    reduce_call,
    without,
)
from dnnbench.native.loops.map import Chain, Op, add_map
from dnnbench.native.loops.results import (
    MemoryBound,
    of_one_type,
    written_as,
)
from dnnbench.native.normalization import (
    add_parameter_gradients,
    channel_values,
    statistics,
)
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.ops.gnorm.spec import GnormProblem
from dnnbench.toolchain.tree import Unit

_FACTORS = ("centres", "gains", "shifts", "slopes")


class Gnorm(MemoryBound[GnormProblem]):
    name = "gnorm"

    def _layout(self) -> Layout:
        """Its results must come image by image, and channel by channel."""
        spec = self.problem.tensors["src"]
        given = spec.layout()
        tags = ("abx", "axb", f"aBx{given.block(1)}b")
        return next(
            (each for each in map(spec.laid_out, tags) if each.coincides_with(given)),
            spec.laid_out("axb"),
        )

    def _lines(self, layout: Layout) -> tuple[Lines, int]:
        """Also the sums of a group. Going forward, one that is a stretch of memory has just one."""
        problem, (mb, channels, *spatial) = self.problem, layout.dims
        members, pixels = channels // problem.groups, math.prod(spatial)
        is_planar = layout.coincides_with(Layout.from_tag(layout.dims, "abx"))
        if is_planar and problem.is_forward:
            layout, members = Layout.from_tag((mb, problem.groups, members * pixels), "abx"), 1
        at_once = members if is_planar else layout.outer(1) if layout.blocks else 1
        reduced = range(2, len(layout.dims))
        lines = plan_lines(layout, reduced, self.target, "any", cpus.LONGEST_BAND)
        if lines.parts == 1 and at_once > 1 and len(lines.starts) % at_once == 0:
            whole = plan_lines(layout, reduced, self.target, "nothing", cpus.LONGEST_BAND, at_once)
            lines = (
                whole if len(whole.tasks) >= min(len(lines.tasks), self.target.threads) else lines
            )
        return lines, members

    def prepare(self, program: Program) -> str:
        problem, specs, layout = self.problem, self.problem.tensors, self._layout()
        names = dict.fromkeys(("src", problem.ends[0]))
        src, *gradient = of_one_type(program, [specs[name] for name in names], layout)
        (mb, channels), (lines, members) = layout.dims[:2], self._lines(layout)
        by_channel = operand_layout(layout, without(layout.dims, range(2, len(layout.dims))))
        factors = {name: program.temporary(f"the {name}", by_channel, "f32") for name in _FACTORS}
        centres, gains, shifts, slopes = factors.values()
        sums = program.temporary(
            "the sums", Layout.from_tag((3 * lines.parts * lines.kept.size,), "a"), "f32"
        )
        parameters = program.temporary(
            "the images' sums", Layout.from_tag((2, mb, channels), "abc"), "f32"
        )
        statistics_bytes = mb * problem.groups * item_bytes("f32")
        steps = _Steps(program, lines, layout, problem.groups, members)
        with ExitStack() as outputs:
            result = outputs.enter_context(written_as(program, self.spec(1), layout))
            ops = self.finishing(program, result, scales_result=True)
            fields = {
                **{name: place.address for name, place in factors.items()},
                **{name: program.scratch(name, statistics_bytes) for name in ("mean", "variance")},
                **statistics(program, problem, outputs),
                **channel_values(program, problem),
                "cuts": steps.group_cuts, "counts": lines.terms, "groups": problem.groups,
                "group_channels": channels // problem.groups, "members": members,
                "group_size": specs["src"].elements // (mb * problem.groups),
                "image_sums": lines.kept.size // mb, "results": lines.kept.size,
                "parts": lines.parts,
                "image_factors": by_channel.size // mb, "epsilon": problem.epsilon,
                "diff_scale": parameters.address,
                "diff_shift": parameters.address + mb * channels * item_bytes("f32"),
            }  # fmt: skip
            with_sums, to = fields | {"sums": sums.address}, {"data": sums.buffer}
            is_given = "G" in problem.flags
            if problem.is_forward and not is_given:
                steps.reduce(reduce_call(program, lines, "moments", src, to))
            steps.factors("forward", with_sums if problem.is_forward and not is_given else fields)
            if problem.is_forward:
                steps.map(
                    src, [Op("normalize", (centres, gains, shifts)), *ops], result, self.streams
                )
                return self.detail(lines.form)
            (dy,) = gradient
            if not is_given or "diff_scale" in specs or "diff_shift" in specs:
                steps.reduce(
                    reduce_call(
                        program,
                        lines,
                        "gradients",
                        src,
                        to,
                        diff_dst=dy.address,
                        means=centres.address,
                    )
                )
                steps.factors("backward", with_sums)
            if is_given:
                steps.map(dy, [Op("mul", (gains,))], result, self.streams)
            else:
                steps.map(
                    src,
                    [Op("normalize", (centres, slopes, shifts)), Op("add_product", (dy, gains))],
                    result,
                    self.streams,
                )
            add_parameter_gradients(program, problem, parameters)
        return self.detail(lines.form)


class _Steps:
    """If each task of the reduction has whole groups in one stretch of memory, it also does their
    factors and their map, while they are in its cache. Otherwise each is a step."""

    def __init__(
        self, program: Program, lines: Lines, layout: Layout, groups: int, members: int
    ) -> None:
        self._program, self._lines, self._calls = program, lines, list[Call]()
        per_image, count = lines.kept.size // layout.dims[0], layout.dims[0] * groups
        images, within = np.divmod(lines.result_cuts, per_image)
        self._is_fused = (
            lines.parts == 1
            and not isinstance(lines.data_cuts, int)
            and not (within % members).any()
        )
        if self._is_fused:
            self.group_cuts = images * groups + np.minimum(within // members, groups)
        else:
            tasks = max(
                1,
                min(
                    count,
                    lines.kept.size * lines.parts // cpus.CHANNELS_PER_TASK,
                    program.target.threads,
                ),
            )
            self.group_cuts = even_cuts(count, tasks)

    def _add(self, call: Call, tasks: int) -> None:
        if self._is_fused:
            self._calls.append(call)
        else:
            self._program.step([call], tasks)

    def reduce(self, call: Call) -> None:
        self._add(call, len(self._lines.tasks))

    def factors(self, direction: str, fields: Fields) -> None:
        call = self._program.call(
            Unit("norm/gnorm.c"), f"gnorm_{direction}_factors", "gnorm_args", fields
        )
        self._add(call, len(self.group_cuts) - 1)

    def map(self, value: Place, ops: Sequence[Op], result: Place, streams: bool) -> None:
        cuts = self._lines.data_cuts
        if not self._is_fused or isinstance(cuts, int):
            add_map(self._program, value, ops, result, streams)
            return
        chain = Chain(self._program, result, cuts, streams)
        chain.add(value, ops)
        self._program.step([*self._calls, *chain.calls], len(cuts) - 1)


DRIVER = NativeDriver(Gnorm)
