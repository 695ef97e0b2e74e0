"""Our kernels through the normal checker. `make test-isa` does the like for every other ISA."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnbench.core.postops import BINARY
from dnnbench.spec.sampler import ELTWISE, MASKS
from tests.generate import CHANNELS, around, batch
from tests.helpers import LANES, jsonl, tuned

DIRECTIONS = "--dir=FWD_B,BWD_D,BWD_WB"
LAYERS = (
    "mb3ic19ih13oc70kh3ph1 mb2ic300ih9oc130kh1 mb2ic3ih40oc24kh7sh2ph3 g50mb3ic50ih17oc50kh3sh2ph1"
)
PIXELS = around(1, 4, 6, 8, 12, 48)


@pytest.mark.parametrize("options", [DIRECTIONS, "--dt=u8:s8:u8 --attr-scales=wei:per_oc"])
@settings(max_examples=60)
@given(
    ic=CHANNELS, oc=CHANNELS, width=PIXELS, kernel=st.sampled_from([1, 3]), grouped=st.booleans()
)
@pytest.mark.sweep
def test_shapes_around_the_edges_of_tiles(checker, options, ic, oc, width, kernel, grouped):
    channels = f"g{oc}ic{oc}oc{oc}" if grouped else f"ic{ic}oc{oc}"
    checker.passes("conv", f"{options} mb1{channels}iw{width}kw{kernel}pw{kernel // 2}")


def test_copies_in_each_thread():
    shapes = ("mb1ic64ih5oc400kh3ph1", "mb1ic512ih4oc1024kh1")
    done = jsonl("conv", "--mode=C", "--threads=3", "--dt=u8:s8:u8", "--alg=direct,auto", *shapes)
    assert done.statuses == ["PASSED"] * 4


def test_a_power_that_overflows_only_before_it_is_scaled(checker):
    chain = "linear:0:5.7e25+pow:0.5:1.5,linear:0:-8e12+pow:-0.25:3,linear:0:1e-20+pow:0.01:-2"
    checker.passes("conv", f"--attr-post-ops={chain} ic1iw1oc1kw1", fills=("exact",))


def test_soft_relu_of_a_value_that_alpha_would_overflow(checker):
    chain = "linear:0:-3e38+soft_relu:-2,linear:0:3e38+soft_relu:4"
    checker.passes("conv", f"--attr-post-ops={chain} ic1iw1oc1kw1", fills=("exact",))


def test_a_range_with_one_infinite_end_keeps_an_allowance(checker):
    """The comparison may go either way, so the power is 1 or infinite."""
    chain = "linear:0:0+tanh+eq:s8:per_oc+pow:1:-2+gelu_erf"
    checker.passes("conv", f"--attr-post-ops={chain} ic1iw1oc200kw1", fills=("exact",))


def test_abx_one_by_one_needs_no_reorder(checker):
    shapes = "mb3ic13ih16oc50kh1 mb1ic70ih37oc7kh1 mb1ic5iw63oc200kw1"
    text = f"--stag=abx --dtag=abx --dir=BWD_D {shapes} --dir=FWD_B --attr-post-ops=,sum:0.5+relu"
    impls = checker.passes("conv", f"{text} {shapes}", threads=3)
    assert all(impl.startswith("conv_nchw") and "reorder" not in impl for impl in impls)


def test_abx_with_many_outputs_gathers_its_inputs(checker):
    shapes = (
        "mb2ic1iw520oc50kw16sw8pw0ow64 mb3ic3ih35oc61oh17kh3sh2ph0 ic9ih32oc20oh16kh1sh2ph0 "
        "ic2id6ih12iw12oc40od5oh8ow8kd2kh2kw2dd0dh3dw3pd0ph0pw0"
    )
    text = f"--stag=abx,axb --dtag=abx --attr-post-ops=,sum:0.5+relu {shapes}"
    impls = checker.passes("conv", text, threads=3)
    assert all("conv_nchw:" in impl and "reorder" not in impl for impl in impls)


def test_gradient_of_groups_with_one_vector_of_outputs(checker):
    shapes = "g4mb2ic32ih19oc16kh3ph1 g2ic48ih30oc6oh15kh3sh2ph1 mb3ic40ih21oc3kh1 ic8ih3oc4kh9ph4"
    text = f"--dir=BWD_WB --stag=any,axb,abx,aBx4b,aBx16b {shapes}"
    assert len(checker.passes("conv", text, threads=3)) >= 20


def test_an_infinite_source_leaves_the_gradients_padding_zero(tmp_path):
    np.save(tmp_path / "src.npy", np.full((1, 5, 2), np.inf))
    np.save(tmp_path / "diff_dst.npy", np.ones((1, 3, 2)))
    done = jsonl("conv", "--dir=BWD_W", "--mode=C", f"--load={tmp_path}", "mb1ic5iw2oc3kw1")
    assert [record["status"] for record in done.records] == ["PASSED"]


def test_abx_results_are_transposed_by_their_tasks(checker):
    shapes = "mb2ic19ih27oc35kh3ph1 g19ic19ih27oc19kh3ph1 mb3ic33ih21oc18kh1"
    text = f"--stag=abx --dtag=abx --dt=f32,bf16,u8:s8:u8 --attr-post-ops=sum+tanh {shapes}"
    for _, outcome in checker.outcomes("conv", text):
        assert outcome.status == "PASSED" and "reorder of dst" in outcome.notes


def test_narrow_integer_groups_are_joined(checker):
    options = "--dt=s8:s8:s32 --attr-zero-points=src:per_dim_1"
    text = f"--dir=BWD_D --dt=s8 g6ic12ih5oc18kh3 --dir=FWD_B {options} g6ic18ih5oc12kh3ph1"
    for _, outcome in checker.outcomes("conv", text):
        assert outcome.status == "PASSED" and "Groups are joined" in outcome.notes


@pytest.mark.sweep
def test_random_problems(checker):
    checker.passes("conv", batch("conv", 250, 11), threads=3)


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
@pytest.mark.sweep
def test_any_number_of_threads(checker, threads):
    text = (
        f"{DIRECTIONS} {LAYERS} --dir=FWD_B --dt=s8 {LAYERS} --dt=f32 "
        "--alg=wino mb2ic20ih30oc40kh3 --alg=direct --attr-post-ops=dw:k3s2p1 mb2ic8ih30oc40kh1"
    )
    checker.passes("conv", text, threads=threads, fills=("real",))


def test_threads_wins_over_openmps_limit():
    arguments = [DIRECTIONS, "--threads=7", "--mode=C", *LAYERS.split()]
    done = jsonl("conv", *arguments, env={"OMP_THREAD_LIMIT": "2"})
    assert set(done.statuses) == {"PASSED"}
    assert max(record["threads_used"] for record in done.records) == 7


def test_results_do_not_depend_on_which_thread_took_a_task(checker):
    checker.passes("conv", f"{DIRECTIONS} {LAYERS}", threads=7, mode="B")


@pytest.mark.parametrize("tag", ["any", "aBx8b", "aBx16b", "ABx4a8b"])
def test_groups_are_converted_within_their_blocks(checker, tag):
    shapes = "g6mb1ic24ih9oc24kh3ph1 g3mb2ic48ih17oc48kh3sh2 g5mb1ic40iw333oc40kw1 g2ic64ih5oc64kh3"
    checker.passes("conv", f"--dt=u8:s8:u8,s8:s8:s32,bf16 --stag={tag} {shapes}")


@settings(max_examples=30)
@given(
    width=around(5, 8, 16, 24, 32),
    window=st.sampled_from(["kw5sw1", "kw7sw1", "kw5sw2"]),
    pad=st.integers(2, 9),
    layouts=st.sampled_from(["", "--stag=axb --dtag=abx", "--stag=abx --dtag=aBx16b"]),
)
@pytest.mark.sweep
def test_depthwise_tiles_that_slide(checker, width, window, pad, layouts):
    shape = f"{layouts} g48mb2ic48oc48ih13kh3ph3iw{width + 3}{window}pw{pad}"
    impls = checker.passes(
        "conv",
        f"--attr-post-ops=sum+relu,tanh {shape} --dt=u8:s8:u8 --attr-zero-points=src:common:3 "
        f"{shape} --reset --dir=BWD_D {shape}",
        choose=tuned(slides=1),
    )
    assert all(impl.startswith("dwconv_wide:") for impl in impls[:4])


@settings(max_examples=40)
@given(
    width=st.sampled_from([13, 14, 15, 127, 128, 129, 130, 258]),
    stride=st.integers(1, 2),
    pad=st.integers(0, 1),
    down=st.sampled_from(["ih5kh3ph1", "ih6kh3sh2ph1", "ih3kh2ph3", "ih7kh3dh1ph2"]),
    layouts=st.sampled_from(["", "--stag=aBx16b --dtag=abx", "--stag=aBx32b --dtag=axb"]),
)
@pytest.mark.sweep
def test_depthwise_filters_that_roll(checker, width, stride, pad, down, layouts):
    shape = f"{layouts} g96mb2ic96oc96{down}iw{width}kw3sw{stride}pw{pad}dw0"
    # The kernel for bytes leaves outputs that lie wholly in the padding to one that wants blocks.
    blocks = "--stag=aBx16b" * (down == "ih3kh2ph3")
    impls = checker.passes(
        "conv",
        f"--attr-post-ops=sum+relu,tanh {shape} --dt=u8:s8:u8 --attr-zero-points=src:common:3 "
        f"{blocks} {shape} --reset --dir=BWD_D,BWD_WB {shape}",
        threads=3,
    )
    assert all(":1x" in impl for impl in impls[:4])


@pytest.mark.parametrize("size", [size for size in (2, 4, 8) if size < LANES])
def test_narrow_groups_share_a_vector(checker, size):
    channels = 3 * LANES
    shape = f"--stag=any,axb g{channels // size}ic{channels}ih7oc{channels}kh5sh2ph2"
    impls = checker.passes(
        "conv", f"--attr-post-ops=sum+relu,tanh {shape} --reset --dir=BWD_D {shape}"
    )
    assert all("conv_dot" in impl for impl in impls)


@pytest.mark.parametrize("outputs", [1, 2, 3, 5, 8])
def test_few_outputs_take_their_inputs_along_the_lanes(checker, outputs):
    options = "--dt=f32,bf16,s8:s8:u8,s16:s16:s32 --attr-post-ops=sum+relu,tanh"
    shapes = f"ic128ih7oc{outputs}kh3ph1 g3ic384iw9oc{3 * outputs}kw3pw2"
    impls = checker.passes("conv", f"{options} {shapes}", threads=3)
    assert outputs > LANES / 2 or all("conv_dot" in impl for impl in impls[: len(impls) // 2])


def test_a_partial_vector_is_summed_into_and_clamped(checker):
    shapes = " ".join(f"ic16iw13oc{LANES * vectors + 3}kw1" for vectors in range(5))
    checker.passes("conv", f"--dt=f32,bf16,u8:s8:s8 --attr-post-ops=sum:0.5+clip:-3:9 {shapes}")


@settings(max_examples=30)
@given(
    ic=st.integers(1, 3), kernel=st.integers(2, 8), pad=st.integers(0, 8), stride=st.integers(1, 3)
)
@pytest.mark.sweep
def test_first_layers_whose_words_straddle_pixels(checker, ic, kernel, pad, stride):
    shape = f"mb1ic{ic}oc20ih5kh3ph1iw13kw{kernel}pw{pad}sw{stride}"
    checker.passes(
        "conv",
        f"--dt=s16:s16:s32 {shape} --dt=u8:s8:u8,s8:s8:s32 --stag=axb,abx "
        f"--attr-zero-points=,src:per_dim_1 {shape}",
    )


def test_reductions_longer_than_a_chunk(checker):
    deep = "mb1ic9000ih3oc40kh1 mb1ic1100ih4oc33kh3ph1"
    checker.passes("conv", f"--dt=f32,s8:s8:s32 --attr-post-ops=,sum+tanh --stag=axb,aBx16b {deep}")


@pytest.mark.sweep
def test_plans_for_small_caches(small_caches):
    small_caches.passes("conv", batch("conv", 150, 13), threads=3, fills=("real",))


@pytest.mark.sweep
def test_every_post_op_over_a_wide_range(checker):
    binary = [f"{op}:f32:{mask}" for op in BINARY for mask in MASKS[:4]]
    scaled = [f"linear:{scale}+{op}" for op in ELTWISE for scale in (1e-4, 1, 20)]
    checker.passes("conv", f"--attr-post-ops={','.join(binary + scaled)} mb2ic3ih12oc21kh3")


@pytest.mark.parametrize("tag", ["axb", "aBx8b", "aBx16b"])
def test_common_layouts_need_no_reorder(checker, tag):
    impls = checker.passes("conv", f"{DIRECTIONS} --stag={tag} --dtag={tag} {LAYERS}")
    assert not any("reorder" in impl for impl in impls)


def test_a_forced_reorder_shows_in_impl(checker):
    (impl,) = checker.passes("conv", "--stag=abx --dtag=abx ic20ih9oc20kh3")
    assert impl.endswith("+reorder")


def test_strides_with_gaps(checker):
    strides = "700x64x9x1:70x10x3x1:900x1x140x20,800x1x88x11::600x40x8x1"
    checker.passes("conv", f"{DIRECTIONS} --strides={strides} ic6ih7oc13kh3")


def test_an_empty_minibatch(checker):
    checker.passes("conv", f"{DIRECTIONS} mb0ic4ih6oc8kh3")


@pytest.mark.parametrize("name", ["smoke", "regressions"])
def test_built_in_sets_pass_every_fill(name):
    done = jsonl("run", name, "--mode=C", "--fill=exact,real,hard")
    assert set(done.statuses) == {"PASSED"}


@pytest.mark.sweep
def test_the_networks_pass():
    done = jsonl("run", "resnet50", "mobilenet_v2", "--mode=C", "--fill=real")
    assert done.statuses == ["PASSED"] * 53
