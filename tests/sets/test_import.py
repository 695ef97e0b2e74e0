"""`dnnbench import` on logs and batch files."""

from pathlib import Path

import pytest

from dnnbench.runner.result_files import read_results
from dnnbench.sets.importing.batch_file import import_batch
from dnnbench.sets.importing.verbose_log import import_log
from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import dnnbench, entries, jsonl, parse

LOG = Path(__file__).parents[1] / "data/verbose.log"
LINES = LOG.read_text().splitlines()
UNKNOWN = "src:common:0.5+dst:common:0.5+wei:per_oc --attr-zero-points=src:common:1+dst:common:1"
PROBLEMS = [
    "--dir=FWD_I --attr-post-ops=sum:0.5+relu:0.1 mb1ic3ih16oc16oh8kh5sh2ph2",
    f"--dir=FWD_I --dt=u8:s8:u8 --bia-dt=f32 --attr-scales={UNKNOWN} "
    "--attr-post-ops=add:f32:2+clip:0:6 ic16ih7oc24oh7kh1ph0",
    "--dir=BWD_WB g8ic8ih9oc8oh5kh3sh2ph1",
    "--dir=BWD_D mb1ic4id5ih6iw7oc8od5oh4ow7kd3kh3kw1pd1ph0pw0",
    "--dir=FWD_D --dt=s8:s8:f32 --attr-post-ops=prelu:2 mb1ic8iw20oc8ow20kw3pw2dw1",
    "mb1ic8ih5oc8oh5kh3ph1",
    "--dir=FWD_I --tag=acdb --flags=GCH --attr-post-ops=relu ic19ih5iw7",
    "--dir=BWD_DW --tag=aBcde8b --flags=CHR ic16id2ih3iw4",
    "--stag=acdb:acdb 2x12x5x5:1x12x1x1",
    "--dir=BWD_DW --stag=abc:any 3x8x10:1x1x1",
    "--dir=FWD_D --stag=nChw8c --wtag=OIhw8i8o --dtag=nChw8c ic24ih9oc40oh9kh1ph0",
    "--dir=FWD_I --bia-dt=f32 --stag=nchw --wtag=oihw --dtag=nchw mb1ic2ih15oc12oh11kh5ph0",
    "--dir=FWD_I --tag=nChw8c --flags=GCH ic24ih9",
    "--dir=FWD_I --bia-dt=f32 --stag=abcd --wtag=abcd --dtag=abcd mb1ic5ih18oc10oh18kh3ph1",
    "--dir=FWD_I --stag=abcd --wtag=Acdb16a --dtag=aBcd16b mb1ic3ih20oc32oh10kh3sh2ph1",
    "--dir=FWD_D --dt=u8:s8:s32 --stag=acdb --wtag=ABcd2b8a4b --dtag=acdb mb1ic12ih6oc20oh6kh1ph0",
    "--dir=FWD_I --bia-dt=f32 --stag=acdb --wtag=Acdb32a --dtag=acdb --attr-post-ops=relu "
    "mb4ic16ih10iw12oc32oh10ow12kh3kw3ph1pw1",
    "--dt=bf16:bf16:bf16 --stag=acdb --wtag=AcdB32a2b --dtag=acdb ic16ih11oc32oh6kh3sh2ph1",
    "--dt=f32:u4:f32 --attr-scales=wei:3:f16:32x1 --attr-zero-points=wei:2:u4 "
    "--attr-fpmath=strict:true 4x64:64x32",
    "--stag=abc --wtag=acb --bia-dt=f32 --bia_mask=4 --attr-post-ops=relu 2x5x8:1x8x6",
    "--dt=u8:s8:u8 --attr-scales=src:common:0.5+wei:2 --attr-zero-points=src:common:1 5x8:8x6",
    "--dir=BWD_WB mb3ic4ih2iw3oc5",
    "mb3ic4oc5",
    "g2mb1ic4ih5oc6oh10kh4sh2ph1",
]


def listed(path):
    return [(str(entry.problem), entry.count) for entry in entries(YamlSource([str(path)]))]


def imported(tmp_path, *lines):
    workload = import_log(lines)
    (tmp_path / "set.yaml").write_text(workload.as_yaml("test"))
    return listed(tmp_path / "set.yaml"), list(workload.omissions())


@pytest.mark.parametrize(("line", "problem"), list(zip(LINES, PROBLEMS, strict=True)))
def test_each_format(tmp_path, line, problem):
    assert imported(tmp_path, line) == ([(problem, 1)], [])


@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ("post_ops:'sum;eltwise_relu;';", "--attr-post-ops=sum+relu"),
        ("oscale:2;scratchpad_mode:1;", "--attr-scales=wei:per_oc"),
        (
            "attr-oscale:0:0.25 attr-zero-points:src:0:3",
            "--attr-scales=wei:common:0.25 --attr-zero-points=src:common:3",
        ),
        ("zero_points:'src:0:2_dst:0:-1';", "--attr-zero-points=src:common:2+dst:common:-1"),
    ],
)
def test_older_attributes(tmp_path, attributes, options):
    (((problem, _),), _) = imported(tmp_path, LINES[15].replace(",,alg", f",{attributes},alg"))
    assert problem == PROBLEMS[15].replace(" mb1", f" {options} mb1")


def test_lines_of_other_locales_machines_and_versions(tmp_path):
    lines = LOG.with_name("unusual.log").read_text().splitlines()
    found, omissions = imported(tmp_path, *lines)
    assert [problem for problem, _ in found] == [
        "--dir=FWD_I --stag=nc --dtag=nc 1600x100",
        "--sdt=f32 --ddt=f32 --stag=abcd --dtag=acdb 2x16x8x8",
    ]
    assert "logged_ms: 0.25" in (tmp_path / "set.yaml").read_text()
    assert omissions == [
        "left out 1 matmul (0.2%): sparse tensors are not implemented",
        "left out 1 reorder (under 0.1%): it packs weights into a form that is oneDNN's own",
    ]


def test_a_post_op_whose_operand_has_strides_is_kept(tmp_path):
    line = (
        "onednn_verbose,v1,primitive,exec,cpu,matmul,ref:any,undef,src:f32::blocked:ab::f0 "
        "wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,"
        "attr-post-ops:binary_add:f32:3:ab:64x1+eltwise_relu,,8x64:64x32,0.04"
    )
    ((problem, _),), omissions = imported(tmp_path, line)
    assert "--attr-post-ops=add:f32:3:ab+relu " in problem and not omissions
    assert "strides" in "".join(import_log([line]).remarks)


def test_executions_count_and_the_rest_is_accounted_for(tmp_path):
    created, ran = LINES[5], LINES[5].replace("create:cache_hit", "exec")
    found, omissions = imported(
        tmp_path,
        "onednn_verbose,v1,info,oneDNN v3.13.1", "epoch 1, loss 0.3", created, ran,
        f" 45%|###| {ran}\r", f"{ran}{ran}Done", ran[:-20],
        "onednn_verbose,v1,primitive,exec,cpu,brgemm,jit:uni,undef,src:f32::blocked:ab::f0,,,2x3,0.1",
        ran.replace("f32", "f64"), LINES[0].replace("exec", "create_nested:cache_miss"),
        "onednn_verbose,v1,primitive,create:dispatch,convolution,cpu,convolution,jit:avx512_core",
    )  # fmt: skip
    assert found == [(PROBLEMS[5], 4)]
    assert omissions == [
        "left out 1 brgemm (76.6%): dnnbench has no such driver",
        "left out 1 conv (4.7%): data type f64 is not implemented",
        "left out 1 convolution (0.0%): the line is cut short or garbled",
    ]


def test_the_whole_sample_runs_from_a_file_with_other_bytes(write):
    write({"app.log": b"\xff\xfe caf\xe9\r\n" + LOG.read_bytes().replace(b"\n", b"\r\n")})
    assert "24 layers as 24 problems" in dnnbench("import", "app.log", "-o", "set.yaml").err
    assert jsonl("run", "set.yaml", "--mode=C").statuses == ["PASSED"] * len(LINES)


@pytest.mark.parametrize("text", ["", "Epoch 1\nloss: 3\n", "onednn_verbose,v1,info,cpu\n"])
def test_a_log_without_a_usable_line(write, text):
    done = dnnbench("import", "-", "-o", "set.yaml", stdin=text)
    assert done.code == 2 and "ONEDNN_VERBOSE=1" in done.err and not Path("set.yaml").exists()


@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("conv", '--dt=f32,u8:s8:u8 --attr-post-ops=,relu ic3ih5oc4kh3n"a:b*3" g2ic4iw7oc4kw2nno'),
        ("conv", "--dt=s8 --attr-zero-points=src:common:1,src:common:127 ic3iw5oc4kw3"),
        ("bnorm", "--flags=,CH --inplace=true mb3ic5ih4eps1e-5n[x]"),
        ("prelu", "--stag=axb:any 11:11 2x6x4:1x6"),
        ("binconv", "--pad-value=1,-1 ic3ih5oc4kh3ph1"),
    ],
)
def test_a_batch_file_keeps_its_problems(write, driver, text):
    write({"shapes": text})
    assert dnnbench("import", "shapes", "-o", "set.yaml").code == 0
    original, found = parse(driver, text), entries(YamlSource(["set.yaml"]))
    assert [(e.problem, e.count) for e in found] == [(e.problem, e.count) for e in original]
    assert all(new.name == old.name for old, new in zip(original, found, strict=True) if old.name)


def test_a_batch_file_merges_and_says_what_it_drops(write):
    write({"shapes": '--skip-impl=ref ic3iw5oc4kw3n"a*2" ic3iw5oc4kw3nb g2ic3iw5oc4kw3'})
    done = dnnbench("import", "shapes")
    assert "{name: a, count: 3, desc: ic3iw5oc4ow3kw3pw0}" in done.out
    assert "g2 does not divide" in done.err and "--skip-impl" in done.err


@pytest.mark.parametrize(
    ("name", "text", "driver"),
    [
        ("shapes", "128x768:768x64", "matmul"),
        ("shapes", "8x64:1x64 4x4:4x4", "prelu"),
        ("my_matmul", "4x4:4x4", "matmul"),
        ("shapes", "mb8ic64oc10", "ip"),
        ("multiply", "mb8ic64", "bnorm"),
        ("shapes", "ic4ih5oc4kh3", "conv"),
        ("test_deconv", "ic4ih5oc4kh3", "deconv"),
    ],
)
def test_a_batch_files_driver_is_found(write, name, text, driver):
    write({name: text})
    assert import_batch(Path(name), None).as_yaml("").startswith(f"driver: {driver}\n")


def test_logged_times_reach_the_set_the_records_and_the_table(write):
    line = LINES[5].replace("create:cache_hit", "exec").rpartition(",")[0]
    other = "onednn_verbose,v1,primitive,exec,cpu,brgemm,jit,undef,src:f32::blocked:ab::f0,,,2x3,4"
    write({"app.log": "\n".join([f"{line},1", f"{line},2", f"{line},9", other])})
    assert dnnbench("import", "app.log", "-o", "set.yaml").code == 0
    done = dnnbench("run", "set.yaml", "--mode=F", "-or.jsonl")
    (result,) = read_results(Path("r.jsonl"))
    assert (result.count, result.logged_ms, result.coverage) == (3, 2, 0.75)
    assert result.left_out == "1 brgemm (25.0%): dnnbench has no such driver"
    assert "logged 2.00" in " ".join(done.out.split()) and "Left out: 1 brgemm" in done.out


WHOLE = LINES[5].replace("create:cache_hit", "exec")


@pytest.mark.parametrize(
    "lines",
    [
        [WHOLE.rpartition(",")[0]],
        WHOLE.replace(" dst", "\ndst").splitlines(),
        [WHOLE.replace("convolution,", "\x1b[01;31m\x1b[Kconvolution\x1b[m\x1b[K,", 1)],
    ],
    ids=["without a time", "wrapped", "coloured"],
)
def test_lines_as_people_paste_them(tmp_path, lines):
    assert imported(tmp_path, *lines) == ([(PROBLEMS[5], 1)], [])


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("binary_prelu:f32:2", "prelu:2"), ("eltwise_round_half_to_even", "round")],
)
def test_openvinos_own_post_ops(tmp_path, theirs, ours):
    (((problem, _),), _) = imported(
        tmp_path, WHOLE.replace(",,alg", f",attr-post-ops:{theirs},alg")
    )
    assert problem == f"--attr-post-ops={ours} {PROBLEMS[5]}"


def test_an_old_int8_kernel_tells_its_types(tmp_path):
    line = (
        "mkldnn_verbose,exec,convolution,jit_int8:avx512_core,forward_inference,fsrc:nhwc "
        "fwei:OIhw4i16o4i fbia:undef fdst:nhwc,alg:convolution_direct,"
        "mb1_ic16oc16_ih3oh3kh1sh1dh0ph0_iw3ow3kw1sw1dw0pw0,0.5"
    )
    (((problem, _),), _) = imported(tmp_path, line)
    assert "--dt=u8:s8:" in problem
