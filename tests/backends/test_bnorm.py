import numpy as np
import pytest

from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.ops.bnorm.native import plan_reduce
from dnnbench.runner.check import compare
from tests.generate import batch
from tests.helpers import LANES, ONEDNN, dnnbench, jsonl, needs_onednn, problem

TAGS = "--tag=abx,axb,aBx8b,aBx16b"


def reference(text, fill="real"):
    bnorm = problem(text, "bnorm")
    inputs = bnorm.fill(fill, 0)
    with np.errstate(all="ignore"):
        return inputs, bnorm.reference(inputs)


def test_the_hard_fill_fails_a_variance_from_plain_squares():
    inputs, expected = reference("--flags=CH mb2ic8ih8", "hard")
    src, variance = inputs["src"][:, 1:-2], expected["variance"]
    plain = variance.value.copy()
    plain[1:-2] = (src * src).mean((0, 2, 3)) - src.mean((0, 2, 3)) ** 2
    assert compare("variance", plain, variance).complaint


@pytest.mark.parametrize("tag", ["abx", "axb", "aBx8b"])
def test_the_variance_is_accurate_beside_a_mean_of_1e4(tmp_path, tag):
    options = [f"--tag={tag}", "--fill=hard", "--mode=C", "--dump", tmp_path]
    assert dnnbench("bnorm", "mb8ic3ih112", *options).code == 0
    src = np.load(tmp_path / "0/src.npy").astype(float)
    assert src.mean() == pytest.approx(1e4, abs=0.1)
    np.testing.assert_allclose(np.load(tmp_path / "0/variance.npy"), src.var((0, 2, 3)), rtol=5e-6)


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
@pytest.mark.sweep
def test_any_number_of_threads(checker, threads):
    options = f"--dir=FWD_D,BWD_DW --flags=CHR,GC {TAGS}"
    checker.passes("bnorm", f"{options} mb3ic19ih37 mb1ic3ih150", threads=threads, fills=("real",))
    checker.passes("bnorm", batch("bnorm", 40, threads), threads=threads)


def test_common_layouts_need_no_reorder(checker):
    impls = checker.passes("bnorm", f"--dir=FWD_D,BWD_DW {TAGS} ic1 ic19 ic19iw3 ic19ih5 ic19id3")
    assert not any("reorder" in impl for impl in impls)


def test_strides_and_an_empty_minibatch(checker):
    checker.passes(
        "bnorm", "--dir=FWD_D,BWD_DW --flags=CHR mb0ic5ih3 --strides=90x1x25x6:80x14x4x1 ic5ih3"
    )


def test_streaming_stores_and_batches_of_channels(small_caches):
    options = "--dir=FWD_D,BWD_DW --dt=f32,bf16 --flags=CH,A"
    small_caches.passes("bnorm", f"{options} {TAGS} mb3ic48ih16", threads=3)


def test_large_problems_stream_and_block_channels_for_the_cache():
    large = problem("--tag=aBx8b mb64ic64ih112", "bnorm")
    plan = plan_reduce(large, large.tensors["src"].layout(), Target(ISAS["avx2"], 16, Caches()))
    assert plan.streams
    assert [kernel for kernel, _ in plan.steps].count("apply") == 8
    assert all(len(tasks) >= 16 for kernel, tasks in plan.steps if kernel != "factors")


def test_a_wrong_mask_from_the_forward_kernel_fails_the_backward_one(planted):
    backend = planted("bnorm/passes.h", "vi_mask_bits(y.at[v] > 0)", "vi_mask_bits(y.at[v] >= 0)")
    done = jsonl("bnorm", "--dir=BWD_D", "--flags=R", "ic8ih9", "--mode=C", "--backend", backend)
    assert done.statuses == ["FAILED"]


@needs_onednn
def test_onednn_passes(checker):
    text = (
        "--tag=abx,axb,aBx8b --dir=FWD_D,FWD_I,BWD_DW,BWD_D --flags=,CH,GCH,CHR --inplace=0,1 "
        "mb3ic19ih7 "
        "--dir=FWD_I --dt=s8 --tag=axb --flags=GCH mb3ic19ih7"
    )
    checker.passes("bnorm", text, backend=ONEDNN, fills=("exact", "real"))


@pytest.mark.parametrize(
    "problem",
    [
        "--seed=1 --tag=ABx4a8b --flags=CHR mb5ic72ih24iw23",
        "--seed=1 --tag=axb --dir=FWD_I --flags=C mb4ic64iw637",
        "--seed=2 --tag=axb --dir=FWD_I --flags=H mb4ic80iw482",
    ],
)
def test_the_mean_of_short_numbers_is_rounded_without_a_bias(problem):
    done = jsonl("bnorm", "--mode=C", "--fill=real", "--threads=1", "--dt=f16", *problem.split())
    assert done.statuses == ["PASSED"]


def test_an_outlier_among_the_pivots_samples_costs_no_precision():
    """With this seed, the outliers of channels 2 and 18 lie where bnorm.c takes a sample."""
    done = jsonl("bnorm", "--mode=C", "--fill=real", "--seed=22", "mb5ic31iw268eps1e-05")
    assert done.statuses == ["PASSED"]


def test_threads_share_out_the_channels_of_a_few_pixels(checker):
    text = "--tag=axb --dir=FWD_D,BWD_DW --flags=CH,CHR mb3ic777ih3 mb1ic512ih1"
    outcomes = checker.passed("bnorm", text, threads=3)
    assert all("parts of each: 1," in each.plan for _, each in outcomes)


def test_small_planes_find_their_factors_a_vector_at_a_time(checker):
    options = "--tag=abx --dir=FWD_D,BWD_DW --dt=f32,bf16 --flags=CHR,GC"
    checker.passes("bnorm", f"{options} mb3ic37ih3 mb1ic5iw67 mb2ic70ih7", threads=3)
    small = problem("--tag=abx mb2ic70ih7", "bnorm")
    plan = plan_reduce(small, small.tensors["src"].layout(), Target(ISAS["avx2"], 2, Caches()))
    assert [stage for stage, _ in plan.steps] == ["planes"]


def test_small_blocks_keep_their_sums_in_registers(checker):
    options = f"--tag=aBx{LANES}b --dir=FWD_D,BWD_DW --dt=f32,bf16 --flags=CHR,GC,CHA"
    checker.passes("bnorm", f"{options} mb3ic37ih3 mb1ic5iw67 mb2ic700ih4", threads=3)
    small = problem("--tag=aBx8b mb2ic70ih7", "bnorm")
    plan = plan_reduce(small, small.tensors["src"].layout(), Target(ISAS["avx2"], 2, Caches()))
    assert [stage for stage, _ in plan.steps] == ["blocks"]
