"""`--alg=wino` and `--wino-tile`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnbench.core.errors import InputError
from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.ops.conv.native.winograd.data import Winograd
from dnnbench.ops.conv.winograd import IDENTITY, POINT_COUNTS, Transform
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.yaml_sets import YamlSource
from tests.generate import CHANNELS, around
from tests.helpers import ROOT, dnnbench, entries, jsonl, parse, problem

# Each is two libraries, so the rarer transforms share tiles.
TILES = (
    "2x2:3x3", "4x4:3x3", "6x6:3x3", "1x4:1x3", "4x4:5x5", "3x3:2x2",
    "2x7:5x2", "3x3:4x6", "5x5:2x4", "2x1:7x1",
)  # fmt: skip
SMALL = "mb1ic19ih9oc21kh3ph1"
STRIDED = "mb2ic5ih12iw15oc19kh3kw5sh2sw2ph1pw2"
UNSTRIDED = (
    "mb2ic19ih11iw13oc35kh3kw3ph1pw0 mb1ic3ih9oc17kh5ph2 mb1ic7ih13iw11oc5kh3kw3dh1dw2ph2pw1 "
    "mb1ic4ih9iw8oc3kh7kw6ph3pw7"
)


@settings(max_examples=40)
@given(ic=CHANNELS, oc=CHANNELS, height=around(1, 4, 8), width=around(4, 24), pad=st.integers(0, 3))
def test_winograd_around_the_edges_of_patches(checker, ic, oc, height, width, pad):
    axes = f"ih{height + 2}iw{width + 2}kh3kw3ph{pad}pw{pad}"
    impls = checker.passes("conv", f"--alg=wino --dir=FWD_B,BWD_D ic{ic}oc{oc}{axes}")
    assert all(impl.startswith("wino") for impl in impls)


@settings(max_examples=25)
@given(ic=CHANNELS, oc=CHANNELS, height=around(1, 4), width=around(4, 24), pad=st.integers(0, 3))
@pytest.mark.sweep
def test_integer_winograd_around_the_edges_of_patches(checker, ic, oc, height, width, pad):
    shape = f"--alg=wino ic{ic}oc{oc}ih{height + 2}iw{width + 2}kh3kw3ph{pad}pw{pad}"
    forward = f"--dt=u8:s8:u8,s8:s8:s32 --attr-zero-points=,src:per_dim_1 {shape}"
    impls = checker.passes("conv", f"{forward} --reset --dir=BWD_D --dt=s32:s8:u8 {shape}")
    assert len(impls) == 5 and all(impl.startswith("wino") for impl in impls)


def test_integer_winograd_is_exact_up_to_its_largest_sum():
    options = ("--alg=wino", "--dt=u8:s8:s32", "--mode=C", "--fill=real,hard")
    done = jsonl("conv", *options, "mb1ic1827ih4oc3kh3", "mb1ic1828ih4oc3kh3")
    assert done.statuses == ["PASSED", "SKIPPED"] and "16448 products" in done.records[1]["reason"]


@pytest.mark.parametrize(
    "shape",
    [
        "mb2ic19id5ih7iw9oc21kd3kh3kw3pd1ph2pw1",
        "mb1ic33ih14oc17kh5ph2",
        "mb1ic8id4ih9iw11oc20kd2kh7kw4pd2ph1pw3",
    ],
)
def test_winograd_cuts_larger_filters_into_slices(checker, shape):
    impls = checker.passes("conv", f"--alg=wino --dir=FWD_B,BWD_D --dt=f32,s8:s8:s8 {shape}")
    assert len(impls) == 4 and all(impl.startswith("wino") for impl in impls)


def test_winograd_with_weights_that_outgrow_the_cache(small_caches):
    shapes = "mb1ic64ih7oc64kh3ph1 mb2ic33ih5oc41kh3ph1 mb1ic130ih9oc7kh3"
    small_caches.passes("conv", f"--alg=wino --dir=FWD_B,BWD_D {shapes}")
    small_caches.passes("conv", f"--alg=wino --dt=s8:s8:s32 {shapes} mb1ic257ih5oc48kh3")


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ("mb1ic64ih56oc64kh3ph1", "winograd"),
        ("--dt=s16:s16:s32 mb1ic64ih28oc64kh3ph1", "conv_brgemm"),
        ("mb1ic3ih56oc8kh3ph1", "conv_brgemm"),
        ("ic64ih9oc64kh1", "conv_brgemm"),
    ],
)
def test_auto_takes_winograd_where_it_pays(checker, shape, kernel):
    (impl,) = checker.passes("conv", f"--alg=auto {shape}", fills=("real",))
    assert impl.split(":")[0] == kernel


def title(tile):
    return f"F({tile.replace(':', ', ')})"


def test_the_tiles_here_have_every_transform():
    found = {
        each for t in TILES for each in problem(f"--alg=wino --wino-tile={t} {SMALL}").wino_tile
    }
    every = {Transform(n + 1 - taps, taps) for n in POINT_COUNTS for taps in range(2, n)}
    assert found == {IDENTITY, *every}


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.sweep
def test_a_tile_takes_any_filter_in_every_direction(checker, tile):
    text = f"--dir=FWD_B,BWD_D,BWD_WB {UNSTRIDED} --dir=FWD_B,BWD_WB {STRIDED}"
    outcomes = checker.runs("winograd", f"--alg=wino --wino-tile={tile} {text}", threads=3)
    assert all(title(tile) in each.plan for each in outcomes)


def test_one_axis_takes_the_tiles_width(checker):
    text = "--dir=FWD_B,BWD_D,BWD_WB mb2ic19iw37oc21kw3pw1 mb1ic5iw29oc7kw7dw1"
    outcomes = checker.runs("winograd", f"--alg=wino --wino-tile=4,4x4 {text}")
    assert all(title("1x4:1x3") in each.plan for each in outcomes)


@pytest.mark.parametrize("tile", ["2x2:3x3", "4x4:3x3"])
def test_integer_tiles_are_exact(checker, tile):
    text = f"--alg=wino --wino-tile={tile} --dir=FWD_I --dt=u8:s8:s32 {UNSTRIDED} {STRIDED}"
    for each in checker.runs("winograd", text):
        assert title(tile) in each.plan and each.max_error == 0


def test_the_gradient_in_several_blocks_of_patches_and_channels(checker):
    text = "--alg=wino --wino-tile=2x2 --dir=BWD_WB mb3ic131ih21oc133kh3ph1 mb5ic3ih23oc5kh3"
    outcomes = checker.runs("winograd", text, threads=3)
    assert "copies of the sums: 3" in outcomes[1].plan


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"--wino-tile=6x6 --dt=u8:s8:u8 {SMALL}", "exact only with 2 or 4 outputs of 3 taps"),
        (f"--dir=BWD_D {STRIDED}", "backward data with stride 1"),
        ("--dir=BWD_W g2ic4ih6oc4kh3", "without groups"),
        ("ic4ih6oc4kh2sh2", "longer than its stride"),
    ],
)
def test_what_it_cannot_do_is_skipped_with_the_reason(checker, text, reason):
    ((_, outcome),) = checker.outcomes("conv", f"--alg=wino {text}")
    assert outcome.status == "SKIPPED" and reason in outcome.reason


@pytest.mark.parametrize(
    ("tile", "message"),
    [
        ("3x3", r"F\(3, 3\) is not implemented"),
        ("4x4:1x1", r"F\(4, 1\) is not implemented"),
        ("1x1", "use --alg=direct"),
        ("2x2x2", "as in 4x4 or 4x4:5x5"),
        ("4x4:3", "as in 4x4 or 4x4:5x5"),
        ("0x4", "wino-tile.*0"),
        ("big", "wino-tile.*big"),
    ],
)
def test_a_bad_tile_is_explained(tile, message):
    with pytest.raises(InputError, match=message):
        problem(f"--alg=wino --wino-tile={tile} {SMALL}")


def test_a_bad_tile_on_the_command_line():
    done = dnnbench("conv", "--alg=wino", "--wino-tile=3x3", SMALL)
    assert done.code == 2 and "wino-tile=3x3" in done.err and "add up to 5, 7 or 9" in done.err


def test_tiles_do_not_multiply_direct_problems():
    found = parse("conv", f"--alg=direct,wino --wino-tile=2x2,4x4 {SMALL}")
    assert [entry.problem.algorithm for entry in found] == ["direct", "wino", "wino"]


@pytest.mark.parametrize("driver", ["conv", "deconv"])
def test_a_tile_survives_its_text_and_yaml(tmp_path, driver):
    given = [e.problem for e in parse(driver, f"--alg=wino --wino-tile={','.join(TILES)} {SMALL}")]
    assert len(set(given)) == len(TILES) and [problem(str(p), driver) for p in given] == given
    merged = Workload(keeps_values=True)
    for each in given:
        merged.add(each)
    (tmp_path / "set.yaml").write_text(merged.as_yaml("tiles"))
    assert [entry.problem for entry in entries(YamlSource([str(tmp_path / "set.yaml")]))] == given


def test_a_tile_survives_a_guest_and_the_repro_line():
    options = ("--alg=wino", "--wino-tile=2x2", "--mode=C", f"--backend=native:{ROOT}")
    (first,) = jsonl("conv", *options, SMALL).records
    (again,) = jsonl(*first["repro"].split()[1:]).records
    for each in (first, again):
        assert each["status"] == "PASSED" and title("2x2:3x3") in each["plan"]


@pytest.mark.parametrize("tile", ["6x6:3x3", "4x4:5x5"])
def test_a_sum_of_few_terms_keeps_its_bound(tile):
    """Their errors do not cancel, and one tap or one pixel carries all of the weight."""
    options = ("--alg=wino", f"--wino-tile={tile}", "--mode=C")
    data = jsonl("conv", *options, "mb1ic1ih60oc32kh3", "ic30ih60oc30kh1")
    gradient = jsonl("conv", *options, "--dir=BWD_W", "mb1ic160ih3oc160oh1kh3ph0")
    assert data.statuses + gradient.statuses == ["PASSED"] * 3


def test_a_loss_of_precision_is_caught_under_the_widest_bound(planted, quick_builds):
    """The inputs keep 11 bits, as in f16."""
    load = "vf_load_as(DNNB_F32, from, lanes)"
    backend = planted("conv/winograd_floats.h", load, f"(vf)(((vi){load} + 4096) & -8192)")
    options = ("--alg=wino", "--wino-tile=6x6", "--dir=FWD_B,BWD_W", "--mode=C", "--fill=real")
    done = jsonl("conv", *options, f"--backend={backend}", SMALL)
    assert done.statuses == ["FAILED"] * 2
    assert all(each["reason"].startswith("real fill") for each in done.records)


@pytest.mark.parametrize(
    ("shape", "is_taken"),
    [
        ("mb1ic128ih56oc128oh28kh3sh2ph1", False),
        ("mb1ic512ih7oc512kh3ph1", False),
        ("mb1ic576id14oc24kd3pd1", False),
        ("mb1ic128ih28oc128kh3ph1", True),
    ],
)
def test_an_unknown_cpu_takes_winograd_only_for_a_clear_gain(shape, is_taken):
    ice_lake = Target(ISAS["avx512_core_vnni"], 2, Caches(48 << 10, 1280 << 10, 54 << 20))
    assert (
        Winograd(parse_problem("conv", f"--alg=auto {shape}"), ice_lake).why_not() is None
    ) == is_taken


def test_points_that_outgrow_the_caches_come_in_smaller_blocks():
    target = Target(ISAS["avx512_core_vnni"], 2, Caches(48 << 10, 1 << 20, 32 << 20))

    def block(channels):
        problem = parse_problem("conv", f"--alg=wino mb1ic{channels}ih112oc16kh3ph1")
        winograd = Winograd(problem, target)
        return winograd._plan(winograd.patches).largest_block

    assert block(512) < 0.7 * block(16)
