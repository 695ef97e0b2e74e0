"""concat, sum and shuffle."""

import numpy as np
import pytest

from dnnbench.core.errors import InputWarning
from tests.helpers import LANES, ONEDNN, dnnbench, jsonl, needs_onednn, problem


def result(driver, text, **inputs):
    asked = problem(text, driver)
    arrays = {name: np.array(values, np.float32) for name, values in inputs.items()}
    return asked.reference(arrays)[asked.ends[1]].value.tolist()


def test_a_shuffles_group_is_a_size_and_backward_undoes_it():
    assert result("shuffle", "--group=3 1x6", src=[range(6)]) == [[0, 3, 1, 4, 2, 5]]
    backward = result("shuffle", "--dir=BWD_D --group=3 1x6", diff_dst=[[0, 3, 1, 4, 2, 5]])
    assert backward == [list(range(6))]


def test_a_concat_scales_each_input_and_saturates():
    text = "--ddt=u8 --dtag=any --attr-scales=msrc2:common:100 1x2:1x0:1x2"
    assert result("concat", text, src0=[[1, -2]], src1=[[]], src2=[[2, 3]]) == [[1, 0, 200, 255]]


def test_a_sum_saturates_only_at_its_end():
    text = "--sdt=f32:f32:f32 --ddt=s8 --dtag=any --scales=1:1:-2 1"
    assert result("sum", text, src0=[100], src1=[100], src2=[45]) == [110]


@pytest.mark.parametrize(
    ("driver", "text"),
    [("concat", "--sdt=bf16 --ddt=u8 2x3:2x4"), ("sum", "--sdt=bf16 --ddt=u8 7")],
)
def test_without_a_tag_dst_has_the_type_of_the_first_input(driver, text):
    with pytest.warns(InputWarning, match="--ddt=u8 is ignored"):
        asked = problem(text, driver)
    assert asked.tensors["dst"].dtype == "bf16" and asked.shown_types() == "bf16:bf16"
    assert ("--ddt" in str(asked)) == (driver == "sum")


def test_runs_of_every_length(checker):
    pairs = " ".join(f"5x{n}:5x0:5x3" for n in range(1, 9 * LANES + 2))
    checker.passes("concat", f"--sdt=u8 {pairs}", fills=("real",))


def test_joins_on_and_inside_blocks(checker):
    shapes = "2x16x5:2x8x5:2x3x5 2x3x5:2x16x5"
    kernels = checker.passes("concat", f"--stag=aBx8b {shapes} --stag=abx:axb 2x3x5:2x4x5")
    assert ["reorder" in each for each in kernels] == [False, True, True]


@pytest.mark.parametrize("direction", ["FWD_D", "BWD_D"])
def test_shuffles_of_runs_windows_and_single_lanes(checker, direction):
    tags = f"--dir={direction} --tag=abx,axb,aBx8b"
    checker.passes("shuffle", f"{tags} --group=3,18 2x36x3x7 --group=2 1x6x1", fills=("real",))


@pytest.mark.sweep
def test_streaming_into_a_tensor_that_begins_inside_a_cache_line(small_caches):
    small_caches.passes("concat", "--stag=abx,axb 3x37x301:3x2x301", fills=("real",))
    small_caches.passes("shuffle", "--tag=abx,axb --group=19 3x38x301", fills=("real",))
    small_caches.passes("sum", "3x37x301", fills=("real",))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (
            "concat --dtag=any --ddt=s8 3x5:3x6",
            ("concat/runs.c", "vf_store_as(TO, to + at * type_bytes(TO), x * scale,",
             "store_narrowed(TO, to + at * type_bytes(TO), vi_round(x * scale),"),
        ),
        (
            "sum --scales=0.3 3x70",
            ("sum/sum.c", "vf_splat(term->scale)", "(vf)(bf16_bits(vf_splat(term->scale)) << 16)"),
        ),
        (
            "sum --sdt=f32:f32:f32 --dtag=any --ddt=s8 3x70",
            ("sum/sum.c", "(term->scale), sums.at[v])",
             "(term->scale), vf_clamp(sums.at[v], vf_splat(-128), vf_splat(127)))"),
        ),
    ],
)  # fmt: skip
def test_the_default_fills_catch_the_usual_faults(planted, quick_builds, arguments, fault):
    backend = f"--backend={planted(*fault)}"
    assert jsonl(*arguments.split(), "--mode=C", backend).statuses == ["FAILED"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("concat 2x3:3x3", "differ only along --axis=1"),
        ("concat 2x3:2x3x1", "differ only along --axis=1"),
        ("concat --axis=2 2x3:2x3", "use 0 to 1"),
        ("concat --stag=abx:axb 2x3:2x3:2x3", "2 values for 3 inputs"),
        ("concat --attr-scales=msrc2:common:2 2x3:2x3", "count from msrc0"),
        ("sum --scales=1:2:3 2x3", "3 values for 2 inputs"),
        ("sum --dtag=any --ddt=u8 --inplace=true 2x3", "Invalid case: in place"),
        ("sum --attr-post-ops=relu 2x3", "takes no post-ops"),
        ("shuffle --group=4 2x6", "does not divide"),
    ],
)
def test_what_has_no_meaning_says_why(arguments, reason):
    (record,) = jsonl(*arguments.split()).records
    assert record["status"] != "PASSED" and reason in record["reason"]


@needs_onednn
@pytest.mark.parametrize(
    "arguments",
    [
        "concat --stag=abc:acb:abc --dtag=acb --axis=2 2x3x4:2x3x5:2x3x1",
        "sum --sdt=f32:s8:u8 --ddt=s8 --stag=abc --dtag=acb --scales=1 2x3x4",
        "shuffle --dir=BWD_D --tag=acb --group=3 --axis=2 2x4x6",
        "lrn --dir=FWD_I --tag=abcd --alg=WITHIN ic4ih6ls3beta0.5",
    ],
)
def test_a_log_of_onednn_gives_the_problem_back(write, arguments):
    words = *arguments.split(), "--mode=R", f"--backend={ONEDNN}"
    done = jsonl(*words, env={"ONEDNN_VERBOSE": "1"})
    assert dnnbench("import", "-", "-o", "set.yaml", stdin=done.err).code == 0
    found = jsonl("run", "set.yaml", "--mode=L").records
    assert done.records[0]["problem"] in [each["problem"] for each in found]
