"""Group normalization: a reduction, a few factors, and a map; see norm/norm_api.h."""

import math
from contextlib import ExitStack

import numpy as np

from dnnbench.core.arrays import Array, even_cuts
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.lines import Lines, plan_lines, reduce_call, without
from dnnbench.native.loops.map import Chain, Op, add_map
from dnnbench.native.loops.results import MemoryBound, of_one_type, written_as
from dnnbench.native.normalization import (
    add_parameter_gradients,
    channel_values,
    parameter_sums,
    statistics,
)
from dnnbench.native.program import Call, Program
from dnnbench.native.reorders import lies_as
from dnnbench.ops.gnorm.spec import GnormProblem

_FACTORS = ("centres", "gains", "shifts", "slopes")


class Gnorm(MemoryBound[GnormProblem]):
    name = "gnorm"

    def _layout(self) -> Layout:
        """Its results must come image by image, and channel by channel."""
        spec = self.problem.tensors["src"]
        given = spec.layout()
        tags = ("abx", "axb", f"aBx{given.block(1)}b")
        return spec.laid_out(next((tag for tag in tags if lies_as(given, tag)), "axb"))

    def _lines(self, layout: Layout) -> tuple[Lines, int]:
        """Also the sums of a group. Going forward, one that is a stretch of memory has just one."""
        problem, (mb, channels, *spatial) = self.problem, layout.dims
        members, pixels = channels // problem.groups, math.prod(spatial)
        is_planar = lies_as(layout, "abx")
        if is_planar and problem.is_forward:
            layout, members = Layout.from_tag((mb, problem.groups, members * pixels), "abx"), 1
        at_once = members if is_planar else layout.outer(1) if layout.blocks else 1
        reduced = range(2, len(layout.dims))
        lines = plan_lines(layout, reduced, self.target, "any", cpus.LONGEST_SCRATCH)
        if lines.parts == 1 and at_once > 1 and len(lines.starts) % at_once == 0:
            whole = plan_lines(
                layout, reduced, self.target, "nothing", cpus.LONGEST_SCRATCH, at_once
            )
            lines = (
                whole if len(whole.tasks) >= min(len(lines.tasks), self.target.threads) else lines
            )
        return lines, members

    def _cuts(self, lines: Lines, members: int) -> tuple[Array | None, Array]:
        """Between the tasks' elements, and between their groups. If each task of the reduction has
        whole groups in one stretch of memory, it also does their factors and their map, while they
        are in its cache. Otherwise each is a step, and the first result is None."""
        mb, groups, cuts = self.spec(0).dims[0], self.problem.groups, lines.data_cuts
        images, within = np.divmod(lines.result_cuts, lines.kept.size // mb)
        if lines.parts == 1 and not isinstance(cuts, int) and not (within % members).any():
            return cuts, images * groups + np.minimum(within // members, groups)
        wanted = lines.kept.size * lines.parts // cpus.CHANNELS_PER_TASK
        return None, even_cuts(mb * groups, max(1, min(mb * groups, wanted, self.target.threads)))

    def prepare(self, program: Program) -> str:
        problem, specs, layout = self.problem, self.problem.tensors, self._layout()
        names = dict.fromkeys(("src", problem.ends[0]))
        src, *gradient = of_one_type(program, [specs[name] for name in names], layout)
        (mb, channels), (lines, members) = layout.dims[:2], self._lines(layout)
        by_channel = operand_layout(layout, without(layout.dims, range(2, len(layout.dims))))
        factors = {name: program.temporary(f"the {name}", by_channel, "f32") for name in _FACTORS}
        centres, gains, shifts, slopes = factors.values()
        sums = program.scratch("the sums", 3 * lines.parts * lines.kept.size * item_bytes("f32"))
        parameters = parameter_sums(program, mb, channels)
        statistics_bytes = mb * problem.groups * item_bytes("f32")
        fused_cuts, group_cuts = self._cuts(lines, members)
        with ExitStack() as outputs:
            result = outputs.enter_context(written_as(program, self.spec(1), layout))
            ops = self.finishing(program, result, scales_result=True)
            fields = {
                **{name: place.address for name, place in factors.items()},
                **{name: program.scratch(name, statistics_bytes) for name in ("mean", "variance")},
                **statistics(program, problem, outputs),
                **channel_values(program, problem),
                "cuts": group_cuts, "counts": lines.terms, "groups": problem.groups,
                "group_channels": channels // problem.groups, "members": members,
                "group_size": specs["src"].elements // (mb * problem.groups),
                "image_sums": lines.kept.size // mb, "results": lines.kept.size,
                "parts": lines.parts,
                "image_factors": by_channel.size // mb, "epsilon": problem.epsilon,
                "diff_scale": parameters.address,
                "diff_shift": parameters.address + mb * channels * item_bytes("f32"),
            }  # fmt: skip
            # Each call before the map, with its number of tasks.
            stages: list[tuple[Call, int]] = []

            def add_factors(direction: str, address: int) -> None:
                kernel = program.unit("norm/gnorm.c"), f"gnorm_{direction}_factors", "gnorm_args"
                stages.append(
                    (program.call(*kernel, fields | {"sums": address}), len(group_cuts) - 1)
                )

            def add_sums(kind: str, direction: str, **more: int) -> None:
                call = reduce_call(program, lines, kind, src, {"data": {"base": sums}}, **more)
                stages.append((call, len(lines.tasks)))
                add_factors(direction, sums)

            is_given, value = "G" in problem.flags, src
            if problem.is_forward and not is_given:
                add_sums("moments", "forward")
            else:
                add_factors("forward", 0)
            if problem.is_forward:
                ops.insert(0, Op("normalize", (centres, gains, shifts)))
            else:
                (dy,) = gradient
                if not is_given or "diff_scale" in specs or "diff_shift" in specs:
                    add_sums("gradients", "backward", diff_dst=dy.address, means=centres.address)
                ops = [Op("normalize", (centres, slopes, shifts)), Op("add_product", (dy, gains))]
                if is_given:
                    value, ops = dy, [Op("mul", (gains,))]
            if fused_cuts is None:
                for call, tasks in stages:
                    program.step([call], tasks)
                add_map(program, value, ops, result, self.streams)
            else:
                chain = Chain(program, result, fused_cuts, self.streams)
                chain.add(value, ops)
                program.step([*(call for call, _ in stages), *chain.calls], chain.tasks)
            add_parameter_gradients(program, problem, parameters)
        return self.detail(lines.form)


DRIVER = NativeDriver(Gnorm)
