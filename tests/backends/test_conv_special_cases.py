"""The implementations for shapes and layouts that the general ones serve badly."""

import numpy as np
import pytest

from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.core.layout import Layout
from dnnbench.native import microkernels
from dnnbench.native.gemm import Tile, joined, overlapping_panels
from dnnbench.native.program import Place
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.toolchain.machine import detect_machine
from tests.helpers import LANES, problem, tuned

ISA = detect_machine().isas()[-1]
ABX = "--stag=abx --dtag=abx"
ENDINGS = "--attr-post-ops=,sum:0.5+relu"


def depthwise(channels, *windows):
    return " ".join(f"g{channels}mb2ic{channels}oc{channels}{window}" for window in windows)


def test_tiny_images_go_tap_by_tap(checker):
    checker.runs("conv_by_tap", "mb1ic96ih2oc195kh3ph1", threads=3)
    checker.runs("conv_by_tap", "--dir=FWD_B,BWD_D g4mb1ic256ih3oc256kh3ph1", threads=1)


@pytest.mark.parametrize(
    "options",
    [
        "--dir=FWD_B,BWD_D",
        "--attr-post-ops=sum+relu,tanh --dt=f32,bf16",
        "--dt=u8:s8:u8 --attr-zero-points=,src:per_dim_1",
    ],
)
def test_by_tap_with_any_window(checker, options):
    shapes = (
        "mb3ic20ih3oc35kh3ph1 mb1ic36ih5iw4oc67kh3kw2sh2sw1ph1pw3 g2mb2ic40iw7oc38kw5dw1pw4 "
        "mb1ic20id2ih3iw2oc19kd3kh3kw3pd1ph1pw1"
    )
    checker.runs("conv_by_tap", f"{options} {shapes}", threads=3, choose=tuned(by_tap=1))


def test_the_phases_of_a_stride_become_channels(checker):
    shapes = (
        "mb2ic2ih13oc5kh4sh4 mb1ic2ih15iw18oc19kh8kw4sh4sw4ph3pw1 mb3ic1iw131oc7kw64sw32pw5 "
        "mb1ic2id5ih7iw9oc3kd2kh4kw4sd2sh2sw4pd1ph1pw0"
    )
    checker.runs("conv_phases", f"--dir=BWD_D --stag=any,abx,aBx8b {shapes}", threads=3)
    text = "--attr-post-ops=relu mb2ic5ih4oc2kh8sh4ph2"
    assert checker.passes("deconv", text)[0].startswith("conv_phases")


@pytest.mark.parametrize(
    ("way", "text"),
    [
        ("tiles of", f"{ENDINGS} g3mb2ic15iw63oc21kw1 g2ic14ih11iw23oc74kh1kw1"),
        ("tiles of", "--dir=BWD_D g3mb2ic15iw63oc21kw1"),
        # A vector reaches into one further plane, into several, and past the last.
        ("tiles of", f"{ENDINGS} mb2ic9iw67oc2kw1 mb2ic40iw3oc2kw1 mb3ic4iw2oc2kw1"),
        ("streaming", f"{ENDINGS} mb2ic33iw521oc2kw1 g3mb1ic21ih23oc3kh1"),
        ("streaming", "--dir=BWD_D mb1ic1iw1031oc19kw1"),
        ("spreading", "--attr-post-ops=,relu mb2ic3iw63oc7kw1 g2ic2ih33oc38kh1 ic2iw1037oc2kw1"),
        ("spreading", "--dir=BWD_D mb3ic19iw127oc1kw1"),
    ],
)
def test_abx_planes_with_groups_or_few_channels(small_caches, way, text):
    for each in small_caches.runs("conv_nchw", f"{ABX} {text}", threads=3):
        assert each.plan.startswith(f"conv_nchw; {way}") and "reorder" not in each.impl


@pytest.mark.parametrize("types", ["f32", "bf16", "u8:s8:u8", "s8:s8:f32"])
def test_short_sums_into_a_large_result_cross_the_panels(small_caches, types):
    """Panels of two widths, the last one ragged; one input, a tail, and runs between borders."""
    shapes = "mb3ic1ih23oc301kh1 mb3ic7iw523oc160kw1 mb2ic1ih25oc131kh3ph1"
    text = f"--dt={types} --stag=axb --dtag=axb --attr-post-ops=,sum+relu,tanh {shapes}"
    small_caches.runs("conv_brgemm", f"--impl=conv_brgemm {text}", threads=3)
    products = "--wtag=any,ba 1051x1:1x301 --wtag=any,abc 2x523x7:2x7x160"
    small_caches.passes("matmul", f"--dt={types} --attr-post-ops=relu,tanh {products}", threads=3)


def test_panels_that_overlap_do_not_join():
    """A joined panel takes the sums and scales that follow those of the one before it."""
    panels = overlapping_panels(1, 13, Tile(6, 2, 8))
    dst = Place(0, Layout.from_tag((1, 13, 5), "axb"), "f32")
    assert not joined(panels.table(np.zeros(2), np.array(0), dst, True))["more"].any()


def test_abx_planes_in_bf16(small_caches):
    shapes = "g3mb2ic15iw63oc21kw1 mb2ic33iw521oc2kw1 mb2ic3iw63oc7kw1 ic3ih33oc67kh3sh2ph0"
    text = f"{ABX} --dt=bf16,bf16:bf16:f32 {ENDINGS} {shapes}"
    assert not any("reorder" in each.impl for each in small_caches.runs("conv_nchw", text))


def test_depthwise_planes(checker):
    shapes = depthwise(
        3,
        "ih5iw31kh3kw3ph1pw1",
        "iw47kw5dw1pw9",
        "id3ih2iw61kd2kh1kw3pd1ph0pw0",
        "ih2iw30kh3kw2ph4pw0",
    )
    strided = depthwise(5, "ih9iw45kh3kw3sh2sw1ph1pw1")
    text = f"{ABX} --dir=BWD_D {shapes} --dir=FWD_B {ENDINGS} {shapes} {strided}"
    assert not any("reorder" in each.impl for each in checker.runs("dwconv_nchw", text, threads=3))


@pytest.mark.parametrize("channels", [LANES, 4 * LANES + 3, 7 * LANES])
def test_depthwise_bytes(checker, channels):
    shapes = depthwise(
        channels,
        "ih5iw13kh3kw3ph1pw1",
        "ih6iw15kh3kw3sh2sw2ph1pw1",
        "ih2iw131kh2kw3",
        "ih4iw9kh2kw3pw1",
    )
    text = (
        f"--dt=u8:s8:u8,s8:s8:f32 --attr-post-ops=relu,tanh {shapes} --attr-post-ops= "
        f"--attr-scales=wei:per_oc --attr-zero-points=src:per_dim_1+dst:common:3 {shapes} "
        f"--reset --dir=BWD_D --dt=s32:s8:u8 {depthwise(channels, 'ih7kh3ph1')}"
    )
    checker.runs("dwconv_3x3_bytes", text, threads=3)
    one_row = f"--dt=u8:s8:u8 {depthwise(channels, 'iw131kw3')}"
    checker.runs("dwconv_3x3_bytes", one_row, threads=3, choose=tuned(slides=1))


@pytest.mark.parametrize(
    ("name", "window"), [("dwconv_3x3", "ih3iw13kh3kw3ph1pw1"), ("dwconv_wide", "iw19kw5pw2")]
)
def test_a_depthwise_tail_overlaps_unless_it_is_summed_into(checker, name, window):
    shapes = " ".join(depthwise(n, window) for n in (LANES + 1, 3 * LANES - 1, 4 * LANES + 3))
    text = "--stag=axb --dtag=axb"
    checker.runs(name, f"{text} --dir=BWD_D {shapes} --dir=FWD_B --attr-post-ops=,tanh {shapes}")
    checker.runs("dwconv", f"{text} --attr-post-ops=sum {shapes}")


@pytest.mark.parametrize("dilation", [2, 3])
def test_a_dilated_line_is_walked_as_several_plain_ones(checker, dilation):
    def shape(taps, padding):
        return depthwise(2 * LANES, f"ih5iw26kh3kw{taps}ph1pw{padding}dh0dw{dilation - 1}")

    tags, same = f"--stag=aBx{LANES}b --dtag=aBx{LANES}b", shape(3, dilation)
    forward = f"--attr-post-ops=,sum+tanh {same} {shape(3, 0)} {shape(3, 1)}"
    checker.runs("dwconv_3x3", f"{tags} --dir=BWD_D {same} --dir=FWD_B {forward}", threads=3)
    checker.runs("bwd_weights_dwconv_3x3", f"{tags} --dir=BWD_WB {same} {shape(3, 1)}", threads=3)
    wide = f"{shape(5, 2 * dilation)} {shape(5, 1)} {shape(3, dilation + 1)}"
    checker.runs("dwconv_wide", f"{tags} --dir=FWD_B,BWD_D {wide}", threads=3)


def test_wide_panels_of_a_depthwise_gradient_end_in_narrower_tiles(checker):
    windows = "ih5iw7kh3kw3sh2sw2ph1pw1", "ih4iw9kh2kw5ph0pw2"
    shapes = " ".join(depthwise(n, *windows) for n in (4 * LANES, 8 * LANES - 1, 7 * LANES + 2))
    text = f"--dir=BWD_WB --stag=axb --dtag=axb --dt=f32,bf16 {shapes}"
    checker.runs("bwd_weights_dwconv", text, threads=3, choose=tuned(slides=0))


def test_a_strided_line_of_seven_taps(checker):
    checker.runs("dwconv_wide", depthwise(4 * LANES, "ih9iw37kh7kw7sh2sw2ph3pw3", "iw15kw7sw2"))


@pytest.mark.parametrize("window", ["kw5pw2", "kw5pw1", "kw7pw3"])
def test_a_strided_gradient_spreads_its_columns(small_caches, window):
    """Either padding's parity, lines that end in either, and lines of odd length that tasks cut."""
    windows = (f"{size}kh3sh2ph1sw2{window}" for size in ("ih6iw38", "ih3iw31", "ih3iw137"))
    text = f"--dir=BWD_D --stag=any,axb --dtag=axb {depthwise(2 * LANES + 3, *windows)}"
    small_caches.runs("dwconv_wide", text, threads=3)
    cropped = depthwise(LANES, "ih2iw31kh1kw5sh1sw2ph0pw6", "ih7iw47kh3kw7sh2sw2ph2pw6")
    small_caches.passes("conv", f"--dir=BWD_D --stag=any,abx {cropped}", threads=3)


def test_depthwise_pixels_that_compete_for_cache_sets(checker):
    shapes = " ".join(
        depthwise(n, f"ih3iw27kh3kw3ph1pw1sh1sw{s}") for n in (96, 512) for s in (1, 2)
    )
    tags = "--stag=axb --dtag=axb"
    checker.runs(
        "dwconv_wide", f"{tags} --impl=dwconv_wide {ENDINGS} {depthwise(128, 'iw19kw5pw2')}"
    )
    outcomes = checker.outcomes(
        "conv", f"{tags} --dir=BWD_WB {shapes} --dir=FWD_B {ENDINGS} {shapes}"
    )
    assert {outcome.status for _, outcome in outcomes} == {"PASSED"}


def test_fewer_depthwise_channels_than_lanes(checker):
    has_masks = microkernels.find(ISA, "f32").epilogue == "any"
    shapes = " ".join(depthwise(n, "ih3iw13kh3kw3ph1pw1") for n in (2, LANES - 1))
    text = f"--stag=axb --dtag=axb {ENDINGS} {shapes}"
    checker.runs("dwconv_3x3" if has_masks else "dwconv", text)
    wide = f"--stag=axb --dtag=axb --dt=f32,u8:s8:u8 {ENDINGS} {depthwise(LANES - 1, 'iw19kw5pw2')}"
    checker.passes("conv", wide)


def test_the_padding_of_blocks_counts_as_groups_while_it_stays_zero(checker):
    tags, shape = f"--stag=aBx{LANES}b --dtag=aBx{LANES}b", depthwise(LANES + 3, "ih5kh3ph1")
    checker.runs("dwconv_3x3", f"{tags} --dir=BWD_D {shape} --dir=FWD_B {ENDINGS} {shape}")
    checker.runs("dwconv", f"{tags} --attr-post-ops=linear:1:2 {shape}")
    channels = LANES + 2
    checker.runs("conv_dot", f"{tags} g{channels // 2}ic{channels}ih5oc{channels}kh3ph1")


def test_the_gradient_of_few_outputs_has_its_inputs_along_the_lanes(checker):
    shapes = (
        "mb2ic35ih9oc2kh3ph1 mb3ic67ih11oc1kh1sh2 g2ic62iw23oc2kw5sw2pw6 "
        "mb1ic31id3ih4iw5oc2kd2kh3kw2dd0dh1dw0ph2"
    )
    text = f"--dir=BWD_W,BWD_WB --dt=f32,bf16 --stag=any,abx {shapes}"
    checker.runs("bwd_weights_exchanged", text, threads=3)


def test_the_gradient_of_a_narrow_one_by_one_filter_sums_along_planes(checker):
    shapes = "mb2ic3iw259oc35kw1 mb3ic37ih17oc2kh1 g3mb1ic15iw257oc21kw1"
    checker.runs("bwd_weights_nchw", f"{ABX} --dir=BWD_W,BWD_WB --wtag=any,xba {shapes}", threads=3)


@pytest.mark.parametrize("size", sorted({2, LANES // 2}))
def test_the_gradient_of_narrow_groups_shares_vectors(checker, size):
    windows = ("ih7kh3ph1", "ih9kh3sh2ph4", "ih8kh3dh1")
    shapes = " ".join(f"g{g}mb2ic{g * size}oc{g * size}{w}" for g in (3, 9, 16) for w in windows)
    checker.runs("bwd_weights_groups", f"--dir=BWD_WB --stag=any,axb,abx {shapes}", threads=3)


def test_the_gradient_in_bf16_with_odd_numbers_of_pixels(checker):
    shapes = "mb1ic19ih5oc35kh3ph1 mb3ic3ih11oc67kh5sh2ph2 mb1ic33iw1oc32kw1 g2mb1ic14iw1031oc64kw2"
    text = f"--dir=BWD_WB --dt=bf16,bf16:f32:bf16 --stag=any,axb,abx --dtag=any,axb {shapes}"
    checker.runs("bwd_weights", text, threads=3, choose=tuned(exchanged=0))


@pytest.mark.parametrize("name", ["bwd_weights", "bwd_weights_exchanged"])
def test_a_gradient_of_few_pixels_is_rounded_as_it_is_stored(checker, name):
    shapes = "mb1ic64ih1oc96kh1 mb2ic35ih3oc19kh3ph1 mb1ic48ih2oc5kh1 g2mb3ic80ih2oc70kh1"
    text = f"--dir=BWD_WB --dt=bf16 --skip-impl=bwd_weights_by_tap {shapes}"
    outcomes = checker.runs(name, text, choose=tuned(exchanged=int(name != "bwd_weights")))
    assert not any("reorder" in each.impl for each in outcomes)


def test_integer_sums_reach_f32_in_one_pass(checker):
    text = f"--dt=u8:s8:f32 --attr-scales=wei:per_oc {ENDINGS} mb1ic19ih7oc35kh3ph1"
    assert not any(
        "second pass" in (each.notes or "") for each in checker.runs("conv_brgemm", text)
    )


def test_a_tile_of_one_vector_takes_sums_of_every_length(checker):
    shapes = " ".join(f"mb1ic{inputs}iw13oc{LANES - 1}kw1" for inputs in (*range(9, 14), 67, 70))
    text = f"--skip-impl=conv_dot --stag=axb --dtag=axb --dt=f32,bf16,u8:s8:u8 {shapes}"
    checker.passes("conv", text, choose=tuned(half_vectors=0))


def test_half_vectors_where_the_isa_has_them(checker):
    shapes = "mb2ic19ih7oc3kh3ph1 mb1ic3ih9oc8kh3 mb1ic5iw13oc21kw1"
    text = f"--skip-impl=conv_dot --dt=f32,u8:s8:u8 --attr-post-ops=sum+relu,tanh {shapes}"
    halved = checker.runs("conv_brgemm", text, choose=tuned(half_vectors=1))
    half = microkernels.half_of(ISA, microkernels.find(ISA, "f32"))
    assert f"by {half.lanes if half else LANES} channels" in halved[0].plan


@pytest.mark.parametrize(
    ("family", "outputs", "lanes"), [("zen4", 8, 8), ("zen4", 64, 16), ("", 8, 16)]
)
def test_half_vectors_are_chosen_where_they_cost_less(family, outputs, lanes):
    target = Target(ISAS["avx512_core_vnni"], 2, Caches(), family=family)
    for types in ("f32", "u8:s8:u8"):
        conv = problem(f"--dt={types} ic16ih9oc{outputs}kh3")
        assert ConvBrgemm(conv, target).kernel.lanes == lanes


def test_three_channels_in_bf16_are_filled_up_to_two_pairs(checker):
    shapes = "mb1ic3ih1oc8kh3ph1 ic3ih9oc32kh3sh2ph1 mb1ic3ih70oc8kh3sh2"
    checker.passes("conv", f"--dt=bf16 --stag=axb {shapes}", fills=("real", "hard"))


@pytest.mark.parametrize("options", ["--dt=bf16", "--dt=u8:s8:u8 --dir=FWD_I"])
def test_channels_that_do_not_fill_a_step_are_read_to_their_end_and_no_further(checker, options):
    shapes = "ic7ih9oc20kh1 ic3ih11oc20kh3ph1 ic1ih16oc20kh4sh4ph0 g3ic15ih7oc51kh3 ic81ih5oc20kh1"
    checker.runs("conv_brgemm", f"{options} --stag=axb --impl=conv_brgemm {shapes}")


def test_narrow_groups_of_bf16_share_a_vector(checker):
    sizes = [size for size in (2, 4, 8) if size < LANES]
    shapes = " ".join(f"g{32 // size}mb2ic32ih7oc32kh3sh2ph1" for size in sizes)
    checker.runs("conv_dot", f"--dt=bf16 --dir=FWD_B,BWD_D {shapes}")


def test_ragged_depthwise_bytes_are_read_and_summed_once(checker):
    shapes = " ".join(depthwise(count, "ih7iw9kh3kw3ph1pw1") for count in (3, 29, 50, 67))
    checker.passes("conv", f"--dt=u8:s8:u8 --stag=axb --dtag=axb {ENDINGS} {shapes}")


def test_pixels_of_one_integer_output_share_the_folding_of_their_sums(checker):
    scaled = "--attr-scales=wei:per_oc --attr-zero-points=,src:per_dim_1+dst:per_dim_1"
    shapes = "mb2ic80ih3iw4oc1kh1kw1 mb1ic126ih4iw5oc1kh1kw1"
    outcomes = checker.runs("conv_dot", f"--dt=u8:s8:u8,s8:s8:f32 {scaled} {shapes}")
    assert all("Groups are joined" in each.notes for each in outcomes)


def test_ragged_integer_inputs_are_filled_up_for_one_output(checker):
    checker.runs("conv_dot", "--dt=u8:s8:u8,s8:s8:f32 mb1ic45ih9oc1kh3ph1 mb2ic61ih8oc2kh5ph2")


def test_pixels_of_narrow_groups_share_their_vectors(checker):
    shapes = "g3mb2ic6ih4iw8oc6kh1kw1 mb2ic2ih4iw8oc2kh1kw1"
    checker.runs("conv_dot", f"--dir=FWD_B,BWD_D {shapes}")
    scaled = "--attr-scales=wei:per_oc --attr-zero-points=src:per_dim_1+dst:per_dim_1"
    outcomes = checker.runs("conv_brgemm", f"--dt=u8:s8:u8 {scaled} {shapes}")
    assert all("Groups are joined" in each.notes for each in outcomes)


def test_pixels_of_three_integer_outputs_share_a_vector(checker):
    text = "--dt=u8:s8:u8 --attr-scales=wei:per_oc --attr-post-ops=,sum mb2ic8ih5iw6oc3kh1kw1"
    outcomes = checker.passed("conv", text, fills=("exact", "real"))
    assert all(("Groups are joined" in each.notes) == (LANES >= 6) for _, each in outcomes)


def test_a_tail_of_integer_outputs_is_stored_right_with_or_without_a_sum(checker):
    shapes = " ".join(f"mb1ic20ih5oc{n}kh3ph1" for n in (LANES + 1, 3 * LANES - 1))
    text = "--dt=u8:s8:u8,u8:s8:f32 --attr-scales=wei:per_oc --attr-post-ops=relu,sum"
    checker.passes("conv", f"{text} {shapes} g2ic16ih4oc{2 * LANES + 6}kh3ph1", threads=3)


@pytest.mark.parametrize("types", ["f32", "bf16", "u8:s8:u8", "s8:s8:f32"])
def test_evenly_spaced_pixels_fill_a_tile_of_one_vector(checker, types):
    """Each line leaves some over, and a partial vector must spare what follows it."""
    outputs = {LANES, LANES - 1, LANES // 2 + 1, LANES // 2 - 1}
    shapes = " ".join(f"mb3ic{inputs}ih7oc{n}kh1" for n in outputs for inputs in (10, 32))
    others = f"g2ic24ih9oc{2 * LANES}kh1 ic8iw70oc{LANES}kw3pw1 ic8ih20oc{LANES}kh1sh2"
    others += " g3ic24ih9oc24kh3ph1"
    checker.passes("conv", f"--dt={types} {ENDINGS} --stag=axb --dtag=axb {shapes} {others}")
    checker.passes("conv", f"--dt={types} {shapes}", threads=3)
