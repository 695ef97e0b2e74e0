"""Plans for machines that are not this one."""

from dataclasses import replace

import numpy as np
import pytest

from dnnbench.core.arrays import ranges
from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.core.layout import Layout
from dnnbench.core.paths import KERNELS
from dnnbench.native.gemm import Tile, choose_tile
from dnnbench.native.loops.lines import plan_lines, plan_rows
from dnnbench.native.loops.streaming import streaming_unit
from dnnbench.native.loops.windows import streaming_pays
from dnnbench.native.microkernels import find
from dnnbench.native.program import Program
from dnnbench.native.reorder_plans import Matrix, plan_transpose
from dnnbench.ops.conv.native import nchw
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.bwd_weights_plan import plan_bwd_weights
from dnnbench.ops.conv.native.geometry import geometry_of
from dnnbench.ops.conv.native.plan import PlanInput, Source
from dnnbench.sets.yaml_sets import YamlSource
from dnnbench.toolchain.tree import kernel_tree
from tests.helpers import entries, problem

RESNET = [entry.problem for entry in entries(YamlSource(["resnet50"]))]


def channels_last(dims):
    return Source(Layout.from_tag(dims, "axb"), "f32")


def direct_plan(conv, target):
    return ConvBrgemm(conv, target).route.plan


@pytest.mark.parametrize("isa", ["avx2", "avx512_core", "neon"])
def test_64_threads_all_have_work_on_resnet50(isa):
    target = Target(ISAS[isa], 64, Caches())
    for conv in RESNET:
        for direction in ("FWD_I", "BWD_D"):
            plan = direct_plan(replace(conv, direction=direction), target)
            assert len(plan.tasks) >= 64 * plan.grain, conv
            tasks = plan.tasks
            assert (tasks["pixels"] > 0).all() and (tasks["end_panel"] > tasks["first_panel"]).all()
        src, diff_dst = map(channels_last, (conv.shape.src_dims, conv.shape.dst_dims))
        given = PlanInput(geometry_of(conv.shape, True), src, find(target.isa, "f32"), target)
        gradient = plan_bwd_weights(
            given, diff_dst, False, choose_tile(given.kernel, conv.shape.oc)
        )
        assert len(gradient.fields["tasks"]) >= 64, conv


@pytest.mark.parametrize("threads", [1, 5, 64])
def test_tasks_cover_each_output_once(threads):
    for conv in RESNET:
        plan = direct_plan(conv, Target(ISAS["avx2"], threads, Caches()))
        covered = np.zeros((len(plan.tiling.order), len(plan.panels)), int)
        for _, _, first, pixels, first_panel, end_panel in plan.tasks.tolist():
            covered[plan.tiling.order[first : first + pixels], first_panel:end_panel] += 1
        assert (covered == 1).all(), conv


def test_smaller_caches_give_shorter_blocks_of_k():
    conv = problem("mb1ic512ih14oc512kh3ph1")
    small, large = (Caches(32 << 10, size << 10) for size in (256, 2048))
    k_blocks = [
        direct_plan(conv, Target(ISAS["avx2"], 2, each)).reduction.k_blocks
        for each in (small, large)
    ]
    assert k_blocks[0] > k_blocks[1]


def test_only_large_tensors_are_prefetched():
    target = Target(ISAS["avx2"], 2, Caches(32 << 10, 1 << 20))
    program = Program(kernel_tree(KERNELS), target, {})
    units = [streaming_unit(program, "loops/map.c", size) for size in (3 << 10, 1 << 20)]
    assert [each.flags for each in units] == [("-DDNNB_NO_PREFETCH=1",), ()]
    for rows, ahead in ((1, 0), (512, 4096)):
        assert plan_rows(rows, 4096, target, 0, False).fields["ahead"] == ahead
        assert plan_lines(Layout.from_tag((rows, 4096), "ab"), [1], target).fields["ahead"] == ahead


@pytest.mark.parametrize(
    ("group", "is_aligned", "is_enlarging", "pays"),
    [
        (0, True, True, True), (520, True, True, True), (512, True, True, False),
        (1536, True, False, False), (0, False, True, False), (300, False, False, True),
    ],
)  # fmt: skip
def test_a_window_streams_parts_of_lines_only_where_that_pays(
    group, is_aligned, is_enlarging, pays
):
    parts, lines = (Target(ISAS[name], 2, Caches()) for name in ("avx2", "avx512_core"))
    assert streaming_pays(parts, group, is_aligned, is_enlarging) == pays
    assert streaming_pays(lines, group, is_aligned, is_enlarging)
    tuned = replace(parts, choices=(("streams", 1),))
    assert streaming_pays(tuned, group, is_aligned, is_enlarging)


@pytest.mark.parametrize("dims", [(2, 11, 7, 7), (3, 537, 3, 3), (1, 9, 1, 4097), (2, 5, 2, 2)])
def test_a_transposes_squares_overlap_only_within_a_task(dims):
    source, result = (Matrix.of(Layout.from_tag(dims, tag), "f32") for tag in ("abx", "axb"))
    tables = plan_transpose(source, result, 8).tables
    writers = np.zeros((len(source.rows), len(source.columns)), int)
    for task in tables["tasks"]:
        rows = tables["row_spans"][task["first_row"] : task["end_row"]]
        columns = tables["column_spans"][task["first_span"] : task["end_span"]]
        moved = [np.unique(ranges(each["first"], each["count"])) for each in (rows, columns)]
        writers[np.ix_(*moved)] += 1
    assert (writers == 1).all()
    assert set(tables["column_spans"]["count"]) == {min(8, dims[1])}


def test_an_isa_needs_the_os_to_save_its_registers():
    features = frozenset(ISAS["avx512_core"].needs)
    assert ISAS["avx512_core"].missing(features) is None
    assert "OS does not save the zmm" in ISAS["avx512_core"].missing(features - {"os_zmm"})


def test_uneven_blocks_of_planes_leave_both_threads_the_same_work():
    conv = problem("--stag=abx --dtag=abx mb1ic512ih13oc240kh1")
    tasks = nchw._tasks(conv, Tile(6, 4, 16), Target(ISAS["avx512_core"], 2, Caches()))
    work = tasks["pixels"] * (tasks["end_output"] - tasks["first_output"])
    assert len(set(tasks["pixels"])) > 1
    assert work.reshape(2, -1).sum(axis=1).tolist() == [13 * 13 * 120] * 2


@pytest.mark.parametrize("shape", ["mb1ic3ih80oc320kh1", "mb1ic16ih28oc96kh1"])
def test_threads_share_no_plane_where_packing_twice_is_cheaper(shape):
    conv = problem(f"--stag=abx --dtag=abx {shape}")
    tasks = nchw._tasks(conv, Tile(6, 2, 8), Target(ISAS["avx2"], 2, Caches()))
    first, second = tasks.reshape(2, -1)
    assert first["end_output"].max() <= second["first_output"].min()
