"""Pooling, softmax, the normalizations and the elementwise layers."""

from itertools import product

import numpy as np
import pytest

from dnnbench.core.postops import BINARY, ELTWISE
from dnnbench.runner.check import compare
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.spec import find_driver, part_of
from tests.helpers import LANES, ONEDNN, dnnbench, entries, jsonl, needs_onednn, problem
from tests.isa.workload import MEMORY_BOUND, ONLY_F32

TAGS = "abx,axb,aBx8b,aBx16b"
DIMS = (3, 19, 5, 18)
THINNED = ["x".join(map(str, kept)) for kept in product(*((1, size) for size in DIMS))]
# Large enough for several tasks, and under small caches for streaming stores.
LARGE = {
    "pool": f"--dir=FWD_I,BWD_D --alg=max,avg_np --tag=abx,axb,aBx{LANES}b mb3ic128ih16kh3ph1",
    "softmax": "--dir=FWD_I,BWD_D --axis=0,1 2x40000 300x160 90x197",
    "lnorm": "--dir=FWD_D,BWD_DW --flags=CH 300x160 90x197 1x20000",
    "gnorm": "--dir=FWD_D,BWD_DW --flags=CH --tag=abx,axb g2mb1ic160ih20 g8mb6ic32ih16",
    "eltwise": "--inplace=false,true 300x197",
    "binary": "--stag=abx,axb 3x48x20x20:1x48 3x48x20x20:3x48x20x20",
    "reorder": "--stag=abx,axb --dtag=abx,axb 2x3x9001 2x70x300",
    "reduction": "--alg=sum,max 2x300000:2x1 5000x80:1x80 30x2000:1x2000",
    "resampling": "--dir=FWD_I,BWD_D --alg=linear --tag=abx,axb ic21ih13oh48 ic32ih13oh48",
    "concat": "--stag=abx,axb --attr-scales=,msrc0:common:3 3x48x20x20:3x7x20x20",
    "sum": "--sdt=f32:f32,f32:s8:bf16 --scales=0.3 --inplace=false,true 300x197",
    "lrn": "--dir=FWD_I,BWD_D --alg=ACROSS,WITHIN --tag=abx,axb,aBx8b mb3ic43ih21",
    "shuffle": "--group=4,24 --tag=abx,axb,aBx8b 3x48x20x20",
    "rope": "--pairs=half,adjacent --tag=abx,acbd 2x3x170x64",
}


@pytest.mark.parametrize("driver", MEMORY_BOUND)
@pytest.mark.sweep
def test_random_problems(checker, driver):
    source = RandomSource(find_driver(driver), 6, 5, False, Overrides(ONLY_F32))
    checker.passes(driver, " --reset ".join(str(each.problem) for each in entries(source)))


@pytest.mark.parametrize("driver", MEMORY_BOUND)
@pytest.mark.sweep
def test_several_tasks_and_streaming_stores(checker, small_caches, driver):
    checker.passes(driver, LARGE[driver], fills=("hard",))
    small_caches.passes(driver, LARGE[driver], threads=3, fills=("real",))


@pytest.mark.sweep
def test_narrow_types_are_streamed_in_order(small_caches):
    small_caches.passes("reorder", "--ddt=bf16,f16,s8,u8 70x301", fills=("real", "hard"))


def test_every_broadcast(checker):
    pairs = " ".join(f"3x19x5x18:{each} {each}:3x1x5x18" for each in THINNED)
    checker.passes("binary", f"--alg=sub --stag={TAGS} {pairs}", fills=("exact",))


@pytest.mark.parametrize("channels", [3, 24, 32, 63, 64])
def test_a_few_values_that_many_pixels_share(checker, channels):
    """Tasks begin within a pixel, and each image has values of its own."""
    shapes = f"5x{channels}x37x31:5x{channels} 1x{channels}x131x1:1x{channels}"
    checker.passes("binary", f"--alg=sub --stag=axb {shapes}", fills=("exact",))
    checker.passes("gnorm", f"--dir=FWD_D,BWD_DW --flags=CH --tag=axb g1mb5ic{channels}ih37iw31")


def test_every_reduction(checker):
    pairs = " ".join(f"3x19x5x18:{each}" for each in THINNED[:-1])
    checker.passes("reduction", f"--stag={TAGS} {pairs}", fills=("exact",))


@pytest.mark.sweep
def test_every_tail(checker):
    rows = " ".join(f"9x{n}" for n in range(1, 5 * LANES + 2))
    checker.passes("softmax", rows, fills=("hard",))
    checker.passes("lnorm", f"--flags=CH {rows}", fills=("hard",))
    pixels = " ".join(f"mb1ic{n}ih3kh2ph1" for n in range(1, 9 * LANES + 2, 3))
    checker.passes("pool", f"--dir=FWD_I --tag=axb {pixels}", fills=("hard",))


def test_windows_wholly_in_the_padding(checker):
    text = (
        "--dir=FWD_D,BWD_D --alg=max,avg_p --tag=abx,axb ic16ih3iw107oh9ow23kh2kw1sw5ph3pw2dh2dw0"
    )
    checker.passes("pool", text)


def test_runs_of_pixels_and_maxima_in_two_passes(checker):
    shapes = f"ic{LANES}ih12kh5ph2 ic{2 * LANES - 1}ih4iw13kh3kw3ph1pw1"
    checker.passes("pool", f"--dir=FWD_D,BWD_D --alg=max,avg_np --tag=axb {shapes}")


@pytest.mark.parametrize("channels", [LANES, 2 * LANES - 1])
def test_pixels_of_a_period_or_of_several_rows_share_their_taps(checker, channels):
    windows = f"ic{channels}ih5iw29kh3kw3sh2sw2ph1pw1 ic{channels}ih21iw5kh5kw5sh2sw2ph2pw2"
    checker.passes("pool", f"--dir=FWD_D,BWD_D --tag=axb {windows}", fills=("hard",))
    sizes = " ".join(f"ic{channels}ih3iw14oh11ow{n}" for n in (7, 21, 27, 28))
    checker.passes("resampling", f"--alg=nearest,linear --tag=axb {sizes}", fills=("real",))


def test_narrow_columns_take_several_segments_at_once(checker):
    sizes = product((1, 2, 3, 4, 7), (3, LANES, LANES + 1, 2 * LANES))
    pairs = " ".join(f"{rows + 1}x{columns}:1x{columns}" for rows, columns in sizes)
    checker.passes("reduction", f"--alg=sum,max,mul {pairs}", fills=("real",))


def test_ragged_columns_are_joined_into_whole_vectors(checker):
    shapes = "3x1280x10:3x1x10 16384x3:1x3 2x2x512x21:2x1x1x21"
    checker.passes("reduction", f"--alg=mean,min,norm_lp_sum --p=3 {shapes}", threads=3)
    text = "--dir=FWD_I --tag=axb --alg=max,avg_np --dt=f32,s8 mb3ic5ih48kh48"
    checker.passes("pool", text, threads=3)


def test_the_widest_pixels_that_are_one_tile(checker):
    text = "--dir=FWD_D,BWD_D --tag=axb mb1ic{}ih7kh3sh2ph1"
    checker.passes("pool", "--alg=max " + text.format(12 * LANES - 3), fills=("hard",))
    checker.passes("pool", "--alg=avg_np " + text.format(24 * LANES - 3), fills=("real",))


def test_long_runs_of_few_channels_need_no_picks(checker):
    shapes = "--tag=axb ic3ih5iw75kh3kw3ph1pw1 --tag=abx ic2ih5iw211kh5kw5ph2pw2"
    for each in checker.passes("pool", f"--alg=max,avg_np {shapes}"):
        assert each.endswith("channels")


def test_the_last_pixels_of_a_long_row_of_few_channels_stay_inside_it(checker):
    shapes = "mb1ic2ih3iw17000kh3kw3ph1pw1 mb1ic2ih3iw34000kh3kw3sw2ph1pw1"
    checker.passes("pool", f"--dir=FWD_I --tag=axb {shapes}", fills=("exact",))


def test_blocks_of_whole_vectors_move_a_few_rows_at_a_time(checker):
    tags = f"--stag=axb,aBx{LANES}b --dtag=axb,aBx{LANES}b"
    checker.passes("reorder", f"--sdt=f32 --ddt=f32,bf16 {tags} 2x{2 * LANES + 3}x70")


@pytest.mark.parametrize("dtype", ["u8", "bf16"])
def test_narrow_elements_are_transposed_in_shared_words_and_around_them(checker, dtype):
    shapes = "3x64x5x13 2x147x70x1 1x200x9x1 2x37x600x1"
    tags = "--stag=abx,axb,aBx16b --dtag=abx,axb,aBx64b"
    checker.passes("reorder", f"--sdt={dtype} --ddt={dtype} {tags} {shapes}", fills=("exact",))


def test_a_reorder_zeroes_the_padding_as_it_goes(checker):
    tags = f"--stag=abx,axb,aBx{LANES}b --dtag=aBx{LANES}b,aBx{2 * LANES}b"
    shapes = f"2x3x37 1x{LANES + 1}x70 2x{2 * LANES - 1}x5"
    checker.passes("reorder", f"{tags} --ddt=f32,bf16 {shapes} --sdt=u8 --ddt=u8 {shapes}")


def test_padding_is_zero_whatever_a_function_makes_of_zero(checker):
    blocked, fills = "aBx8b 2x5x3", ("real",)
    functions = f"--alg={','.join(ELTWISE)} --alpha=0.5,-0.5 --beta=1 --tag={blocked}"
    checker.passes("eltwise", functions, fills=fills)
    checker.passes("eltwise", f"--dir=BWD_D {functions.replace('round,', '')}", fills=fills)
    operations = f"--alg={','.join(BINARY)} --stag={blocked}:2x5x3 2x5x3:1x1x3 2x1x3:2x5x3"
    checker.passes("binary", operations, fills=fills)
    chains = "sum,sum:-1,sum:1:2,relu:-1,exp,add:f32:per_oc,add:f32,mul:f32,prelu"
    checker.passes("binary", f"--attr-post-ops={chains} --stag={blocked}:2x5x3", fills=fills)
    checker.passes("pool", "--dir=FWD_D,FWD_I,BWD_D --tag=aBx8b ic5ih3oh9kh2ph3", fills=fills)


def test_padding_that_stays_zero_is_not_cleared():
    sums = jsonl("binary", "--mode=C", "--alg=add,eq", "--stag=aBx8b", "2x5x3:2x5x3").records
    assert [each["plan"].count("then") for each in sums] == [0, 1]


def test_more_taps_than_a_byte_can_number(checker):
    checker.passes("pool", "--dir=BWD_D ic3ih20kh17ph1", fills=("exact",))


@pytest.mark.sweep
def test_a_scaled_divisor_keeps_the_sign_of_zero(checker):
    checker.passes("binary", "--sdt=f16 --alg=div --attr-scales=src1:common:3 200x200:200x200")


@pytest.mark.parametrize("arguments", ["conv ic4ih4oc4kh1", "matmul 4x4:4x4", "softmax 4x4"])
def test_only_a_binary_has_a_scale_of_src1(arguments):
    done = dnnbench(*arguments.split(), "--attr-scales=src1:common:2")
    assert done.code == 2 and "src1" in done.err


@pytest.mark.sweep
def test_conversions(checker):
    types = "--sdt=f32,u4 --ddt=bf16,s32,s4,f4_e2m1 --dtag=abx,aBx16b"
    checker.passes("reorder", f"{types} 3x19x5 --attr-scales=src:per_dim_1+dst:common:3 3x19x5")
    checker.passes("reorder", "--sdt=s32 --ddt=s32 --dtag=abx,axb 3x19x5")
    checker.passes("reorder", "--ddt=s4 --attr-scales=dst:per_dim_01:f32:32x1 --dtag=ab,ba 64x20")


@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("pool", "mb0ic3ih4kh2"), ("softmax", "0x5"), ("lnorm", "--dir=BWD_DW --flags=CH 0x5"),
        ("gnorm", "g1mb0ic2ih3"), ("binary", "0x5:1x5"), ("reduction", "0x5:1x5"),
    ],
)  # fmt: skip
def test_an_empty_tensor(checker, driver, text):
    checker.passes(driver, text)


@pytest.mark.parametrize(
    ("dims", "old", "new"),
    [
        ("64x40", "x - result_for(largest, p)", "x"),
        ("8x20000", "largest = vf_splat(-FLT_MAX), sum", "largest = vf_splat(0), sum"),
    ],
)
def test_the_default_fills_catch_a_wrong_maximum(planted, quick_builds, dims, old, new):
    backend = f"--backend={planted('softmax/forward.c', old, new)}"
    assert jsonl("softmax", dims, "--mode=C", "--threads=7", backend).statuses == ["FAILED"]


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (
            "lnorm 16x96",
            ("norm/lnorm_forward.c", "!vi_mask_bits(cancels)", "true"),
        ),
        ("gnorm g8ic8ih9", ("loops/moments.h", "!vi_mask_bits(is_doubtful)", "true")),
    ],
)
def test_the_default_fills_catch_a_variance_in_one_pass(planted, quick_builds, arguments, fault):
    words = *arguments.split(), "--mode=C", "--threads=7", f"--backend={planted(*fault)}"
    assert jsonl(*words).statuses == jsonl(*words, "--fill=hard").statuses == ["FAILED"]


@pytest.mark.parametrize(
    ("arguments", "old", "new"),
    [
        ("--dir=FWD_I --tag=axb ic16ih20kh7", "vf_splat(lowest)", "vf_splat(0)"),
        (
            "--dir=BWD_D --tag=axb ic16ih8kh3",
            "vi_where_greater(x, so_far.value,",
            "vi_select(x >= so_far.value,",
        ),
    ],
)
def test_negative_windows_and_ties_are_reached(planted, quick_builds, arguments, old, new):
    backend = f"--backend={planted('loops/window.c', old, new)}"
    assert jsonl("pool", *arguments.split(), "--mode=C", "--fill=hard", backend).statuses == [
        "FAILED"
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("softmax --axis=2 4x5", "INVALID_ARGUMENTS", "use 0 to 1"),
        ("softmax --ddt=bf16 --inplace=true 4x5", "SKIPPED", "Invalid case: in place"),
        ("pool --alg=avg_np ic1iw4ow6kw2pw2", "SKIPPED", "wholly in the padding"),
        ("gnorm g3ic4ih2", "INVALID_ARGUMENTS", "g3 does not divide ic4"),
        ("lnorm 7", "INVALID_ARGUMENTS", "2 to 5 dimensions"),
        ("binary 2x3:3x3", "INVALID_ARGUMENTS", "one of them 1"),
        ("reduction 2x3:2x3", "INVALID_ARGUMENTS", "at least one"),
        ("reorder --attr-zero-points=src:common:1 4", "SKIPPED", "holds floats"),
        ("eltwise --tag=any 4", "INVALID_ARGUMENTS", "needs a layout"),
    ],
)
def test_what_has_no_meaning_says_why(arguments, status, reason):
    (record,) = jsonl(*arguments.split()).records
    assert record["status"] == status and reason in record["reason"]


@needs_onednn
@pytest.mark.parametrize("driver", [each for each in MEMORY_BOUND if part_of(each, "onednn")])
def test_onednn_passes(checker, driver):
    text = LARGE[driver].replace("2x300000:2x1", "")
    for _, each in checker.outcomes(driver, text, backend=ONEDNN, fills=("real",)):
        # The release of the `onednn` extra has no group normalization.
        assert each.status == "PASSED" or "lacks dnnl_group_normalization" in each.reason


@needs_onednn
def test_a_log_of_onednn_gives_its_problems_back(write):
    environment = {"ONEDNN_VERBOSE": "1"}
    done = jsonl("run", "model_ops", "--mode=R", f"--backend={ONEDNN}", "--jobs=1", env=environment)
    assert dnnbench("import", "-", "-o", "set.yaml", stdin=done.err).code == 0
    found = jsonl("run", "set.yaml", "--mode=L").records

    def described(records):
        return {(each["driver"], each["bytes"], each["ops"]) for each in records}

    assert described(found) == described(r for r in done.records if r["status"] == "EXECUTED")


def test_a_plug_in_is_told_the_options(checker, write):
    write({"mine.c": """
        #include <string.h>
        #include "dnnbench.h"
        const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
        const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) { return 0; }
        void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
            const dnnb_problem *p = args;
            const float *x = p->src.data, *y = p->src1.data;
            for (int64_t i = 0; i < p->dst.dims[0] * p->dst.dims[1]; i++)
                ((float *)p->dst.data)[i] =
                    strcmp(p->algorithm, "sub") ? p->alpha * x[i] + p->beta : x[i] - y[i];
        }
    """})  # fmt: skip
    for words in (
        "binary --alg=sub --stag=ba:ab 3x5:3x5",
        "eltwise --alg=linear --alpha=2 --beta=3 3x5",
    ):
        assert jsonl(*words.split(), "--mode=C", "--backend=plugin:mine.c").statuses == ["PASSED"]


@pytest.mark.parametrize(("dtype", "kind"), [("f32", np.float32), ("f64", np.float64)])
@pytest.mark.parametrize(
    ("results", "passes"),
    [
        ([np.nan, np.nan], True),
        ([-np.inf, np.nan], True),
        ([np.inf, np.nan], False),
        ([0, np.nan], False),
        ([np.nan, -np.inf], False),
    ],
)
def test_the_half_power_of_minus_infinity_may_be_a_power_or_a_root(dtype, kind, results, passes):
    asked = problem(f"--dt={dtype} --alg=pow --alpha=-2 --beta=0.5 2", "eltwise")
    with np.errstate(invalid="ignore"):
        expected = asked.reference({"src": np.array([-np.inf, -4], kind)})["dst"]
        assert (compare("dst", np.array(results, kind), expected).complaint is None) == passes


def test_ragged_pixels_and_repeated_rows_are_copied(checker):
    shapes = "mb2ic7ih3oh7 mb2ic22ih19oh41 mb1ic161ih5iw2oh20ow3"
    checker.passes("resampling", f"--tag=axb {shapes}", threads=3, fills=("hard",))
