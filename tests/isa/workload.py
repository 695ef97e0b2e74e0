"""The problems that every ISA and the sanitizers run, through the normal command line."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from dnnbench.core.dtypes import BLOCK_TYPES
from dnnbench.core.paths import KERNELS
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.sets.yaml_sets import YamlSource
from dnnbench.spec import DRIVERS, find_driver
from tests.helpers import COMMAND, entries, jsonl, parse

# Random problems are seldom large enough for the paths that abx takes.
_CHANNELS_FIRST = (
    "--stag=abx --dtag=abx --dt=f32,u8:s8:u8 --attr-post-ops=sum+relu "
    "mb3ic19iw251oc20kw1 mb1ic9iw251oc41kw1 mb3ic17ih15oc33kh2"
)
# Nor do they often have the whole vectors of dwconv_wide, dwconv_3x3 and conv_dot.
_WHOLE_VECTORS = (
    "g32ic32ih13oc32kh3ph1 g16ic16ih12oc16kh3sh2ph1 g8ic32ih5oc32kh3ph1 g8ic16iw7oc16kw3 "
    "g2ic32ih4oc32kh3ph1 ic64ih5oc3kh3ph1 ic16iw13oc48kw1 ic3ih7oc32kh3ph1 ic3ih7oc9kh3"
)
_SPECIAL_TILES = (
    f"--dir=BWD_D,BWD_WB {_WHOLE_VECTORS} --dir=FWD_B --dt=f32,bf16,u8:s8:u8 {_WHOLE_VECTORS} "
    "g32ic32ih13oc32kh5ph2 g16ic16iw37oc16kw7 g16ic16iw37oc16kw5sw2 "
    "--dt=f32 --stag=axb --dtag=axb g128mb1ic128iw29oc128kw3pw2dw1 "
    "--dir=BWD_D g16ic16iw37oc16kw7sw2pw3"
)
# conv_nchw with groups, streaming and spreading; dwconv_nchw; bwd_weights_nchw.
_PLANES = (
    "--stag=abx --dtag=abx g3mb1ic15iw63oc21kw1 mb1ic33iw521oc2kw1 mb1ic3iw63oc7kw1 "
    "g3mb1ic3ih4iw31oc3kh3kw3ph1pw1 --dir=BWD_WB mb2ic3iw259oc5kw1 "
    "--dir=FWD_B --dt=bf16 mb1ic15iw131oc21kw1 ic3ih17oc67kh3sh2ph0"
)
# conv_by_tap; depthwise tails and padded blocks; conv_phases; the gradient with the inputs along
# the lanes, of narrow groups, and in bf16.
_ODD_SHAPES = (
    "mb1ic96ih2oc99kh3ph1 g19mb1ic19ih3iw13oc19kh3kw3ph1pw1 g3mb1ic3ih3iw13oc3kh3kw3ph1pw1 "
    "--stag=aBx16b --dtag=aBx16b g13mb1ic13ih5oc13kh3ph1 --reset --dir=BWD_D mb1ic2ih13oc5kh4sh4 "
    "--dir=BWD_WB mb1ic35ih5oc2kh3ph1 g9mb1ic18ih5oc18kh3ph1 "
    "--dt=bf16,bf16:f32:bf16 mb1ic19ih5oc35kh3ph1"
)
# Weights of 7 bits, and dwconv_3x3_bytes with and without a change of sign.
_BYTES = "--dt=u8:s8:u8,s8:s8:f32 --reduce-range mb1ic19ih5oc35kh3ph1 g67mb1ic67ih5oc67kh3ph1"
# Each tile is a library. These have every number of points between them, and an axis of one.
_WINOGRAD = (
    "--alg=wino --dir=FWD_B,BWD_WB --wino-tile=2x2,6x6 mb1ic5ih7oc19kh3ph1 "
    "--wino-tile=1x4 mb1ic5iw13oc19kw3dw1 --wino-tile=3x3:2x2 mb1ic5ih9oc19kh3sh2 "
    "--dir=BWD_D --wino-tile=4x4:5x5 mb1ic5ih7oc19kh5ph2 "
    "--dir=FWD_B --dt=u8:s8:u8 --wino-tile=2x2,4x4 mb1ic5ih7oc19kh3ph1"
)
# matmul_outer, and tiles that cross the panels.
_FEW_TERMS = "--stag=ab,ba 13x3:3x37 --stag=ab --attr-post-ops=relu 787x1:1x1024"
_GROUPS = "--grouped=0:3:7+0+1 8x19:3x19x21"
# matmul_blocks: every type, from registers and from a panel of bytes; and plain integers.
_BLOCKS = (
    f"--dt={','.join(f'f32:{each}:f32' for each in BLOCK_TYPES)} 3x256:256x19 43x256:256x35 "
    "--dt=s8:s4:f32 --attr-scales=src:per_tensor:f32:1x32+wei:per_tensor:f16:64x1 43x128:128x19 "
    "--dt=bf16:u4:f32 --src-quant=q8 --attr-scales=wei:per_ocic:f32:64x1 "
    "--attr-zero-points=wei:per_ocic:u4:64x1 --attr-post-ops=tanh 7x128:128x19"
)
# By implementation: short and ragged steps, slabs with gaps, lone pixels, and several blocks of k.
MATRIX_CONVOLUTIONS = {
    "conv_padded": (
        "--dt=bf16,u8:s8:u8,s8:s8:f32 mb1ic3ih19oc33kh7sh2ph3 mb2ic24iw37oc16kw3 "
        "--dt=u8:s8:u8 --attr-zero-points=src:common:3 ic5ih6oc20kh3ph1 "
        "--reset --dt=bf16 --dir=FWD_B,BWD_D mb1ic128ih7oc128kh3ph1"
    ),
    "conv_brgemm": (
        "--skip-impl=conv_padded,conv_by_tap --dt=bf16,s8:s8:u8 --attr-post-ops=sum+relu "
        "mb1ic144ih7oc35kh1 mb1ic64ih13oc32kh3sh2ph1 g2mb1ic80ih9oc64kh3ph1 "
        # Panels that join: with either epilogue, a ragged last one, and several blocks of k.
        "--attr-post-ops=relu,tanh --dtag=axb,aBx16b mb1ic16iw37oc136kw1 "
        "--dt=bf16 --dtag=axb --attr-post-ops=relu mb1ic4128iw7oc64kw2"
    ),
    "bwd_weights_by_tap": (
        "--dir=BWD_WB --dt=bf16,bf16:f32:bf16 mb3ic45ih15oc67kh1 g2mb1ic64ih5oc66kh2ph1 "
        "mb1ic32id3oc32kd3sd2pd1 mb1ic32iw1oc32kw3pw1"
    ),
}
MATRIX_DECONVOLUTIONS = (
    "--dt=bf16 --dir=FWD_B,BWD_D mb2ic33ih7oc3kh3ph1 mb1ic128ih7oc128kh3ph1 "
    "--dir=BWD_D --dt=f32:s8:s8 --stag=xba --dtag=axb mb3ic2iw8oc48ow7kw7pw3"
)
MATRIX_PRODUCTS = (
    "--skip-impl=matmul_dot,matmul_gemv --dt=bf16,s8:s8:f32,u8:s8:u8 --wtag=any,abx "
    "5x70:70x40 37x64:64x33 37x20:20x136 "
    "--stag=bac 5x7x64:1x64x32 --stag=abx 3x1x9x64:1x2x64x32 "
    "--dt=bf16 5x12500:12500x64"
)
_FAULTS = {
    "avx512_core_amx": ("ukernel/slab.h", "s->used <<= spare;", ""),
    "neon_i8mm": ("ukernel/brgemm_mmla.c", "(2 * pair + 1 < rows)", "(2 * pair + 2 < rows)"),
}
_NAMED = (_CHANNELS_FIRST, _SPECIAL_TILES, _PLANES, _ODD_SHAPES, _BYTES, _WINOGRAD)
ONLY_F32 = dict.fromkeys(("dt", "sdt", "ddt", "ss_dt"), "f32")
# Where other types are imposed on random problems, whose Winograd tiles were drawn for floats.
_DIRECT = {"alg": "direct", "wino-tile": "any"}
_RANDOM_PROBLEMS = {
    "conv": 160,
    "deconv": 20,
    "matmul": 30,
    "ip": 10,
    "binconv": 40,
    "bnorm": 30,
    "prelu": 30,
}


MEMORY_BOUND = DRIVERS[DRIVERS.index("pool") :]
# Each type of these drivers is a build of its own, so the random ones are f32, and these are not.
_NARROW_DATA = {
    "eltwise": "--dt=bf16 --alg=relu,tanh 3x70 --dt=f8_e4m3 --alg=relu 3x70 "
    "--dt=f64 --alg=mish 3x70",
    "reorder": "--ddt=u8,s4 --attr-scales=dst:common:3 --dtag=abx,axb 2x3x37 2x20x37",
    "softmax": "--sdt=f16 --ddt=f16 5x150 --sdt=f32 --ddt=f64 --axis=0,1 5x151 "
    "--reset --dir=BWD_D 5x150",
    "lnorm": "--dir=BWD_DW --flags=CH 5x70",
    "rope": "--dt=f32,f16 --pairs=half,adjacent --position=900 --rotary-dim=0,38 1x2x5x64",
    # Both kernels in both layouts, with tails and several blocks of keys.
    "sdpa": "--ktag=abdc --mask=causal_bottom_right --dt=f32,bf16 1x2x67x18:1x1x18x151:1x1x151x19 "
    "1x3x1x66:1x1x66x331:1x1x331x37 --dt=f32 --ktag=abx --vtag=abdc --mask=buffer --softcap=9 "
    "1x3x1x66:1x1x66x331:1x1x331x37 --dir=FWD_I,BWD_D 1x2x67x18:1x1x18x151:1x1x151x19",
    "rnn": "--alg=VANILLA_LSTM --with-peephole=true --cfg=f32,bf16,u8u8u8u8,f32s8f32f32 "
    "t3mb7sic70slc9 --reset --alg=VANILLA_GRU,LBR_GRU --prop=FWD_I,BWD_DW "
    "--direction=sum l2t2mb2sic19",
    "pool": "--dir=FWD_I --dt=s8,u8 --tag=axb ic68ih5kh3ph1 "
    "--dir=BWD_D --dt=f32 --tag=abx --alg=max ic3ih7kh3sh2",
    "resampling": "--tag=axb mb1ic22ih3oh7",
    "concat": "--sdt=bf16 --ddt=u8 --dtag=any 3x70:3x5",
    "sum": "--sdt=bf16:s8:f32 3x70",
    "lrn": "--dt=f16 --tag=axb mb1ic64ih3 --dt=f32 --alg=WITHIN --dir=BWD_D mb1ic7ih5iw29",
    "shuffle": "--dt=u8,f32 --tag=axb --group=2,17 3x34x3",
}


def _random(driver, count, **options):
    return entries(RandomSource(find_driver(driver), int(count), 0, False, Overrides(options)))


def everything(share=1.0):
    """`share` thins the random problems, and most those whose every form is a build of its own."""
    return [
        *entries(YamlSource(["smoke", "regressions"])),
        *parse("conv", " --reset ".join(_NAMED)),
        *parse("matmul", f"{_FEW_TERMS} --reset {_GROUPS} --reset {_BLOCKS}"),
        *(each for name, n in _RANDOM_PROBLEMS.items() for each in _random(name, share * n)),
        *(each for name, text in _NARROW_DATA.items() for each in parse(name, text)),
        *(each for name in MEMORY_BOUND for each in _random(name, 12 * share**2, **ONLY_F32)),
    ]


def only_int8(share):
    types = "u8:s8:u8,s8:s8:f32"
    return [
        *parse("conv", f"--dt={types} {_WHOLE_VECTORS} {_BYTES} --reset {_WINOGRAD}"),
        *parse("matmul", _BLOCKS),
        *_random("conv", share * _RANDOM_PROBLEMS["conv"] / 2, dt=types, **_DIRECT),
        *_random("matmul", share * _RANDOM_PROBLEMS["matmul"] / 2, dt=types),
    ]


def only_bf16(share):
    return [
        *parse("conv", f"--dt=bf16 --dir=FWD_B,BWD_D,BWD_WB {_WHOLE_VECTORS}"),
        *parse("eltwise", _NARROW_DATA["eltwise"]),
        *parse("sdpa", _NARROW_DATA["sdpa"]),
        *_random("conv", share * _RANDOM_PROBLEMS["conv"] / 2, dt="bf16", **_DIRECT),
        *_random("matmul", share * _RANDOM_PROBLEMS["matmul"] / 2, dt="bf16"),
    ]


def for_matrix_unit(share, each_driver=0):
    """`each_driver` asks for so many random problems, in types that the unit multiplies."""
    found = [*parse("conv", " --reset ".join(MATRIX_CONVOLUTIONS.values()))]
    found += parse("deconv", MATRIX_DECONVOLUTIONS)
    found += [*parse("matmul", MATRIX_PRODUCTS), *entries(YamlSource(["smoke"]))]
    for driver in ("conv", "deconv", "matmul", "ip"):
        count = each_driver / 2 or share * _RANDOM_PROBLEMS[driver] / 4
        found += _random(driver, count, dt="u8:s8:u8,bf16", **_DIRECT)
        found += _random(driver, each_driver / 5, dt="s8:s8:f32", **_DIRECT) if each_driver else []
    return found


def missed_faults(isa, environment):
    """Plants a fault in the ISA's own microkernel, which every type must then show."""
    file, old, new = _FAULTS[isa]
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(KERNELS, Path(folder, "kernels")) / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        done = jsonl(
            "matmul", "--dt=u8:s8:s32,s8:s8:f32,bf16", "21x64:64x32", "--mode=C", f"--isa={isa}",
            "--jobs=1", f"--backend=native:{folder}/kernels", env=environment,
        )  # fmt: skip
    return [] if done.statuses == ["FAILED"] * 3 else [f"a planted fault gave {done.statuses}"]


def run(isa, environment, found):
    """Returns how many passed, and what went wrong. It is one run, since emulators start slowly."""
    merged = Workload(keeps_values=True)
    for entry in found:
        merged.add(entry.problem)
    options = ["--isa", isa, "--threads", "3", "--fill", "exact,real,hard", "--format", "jsonl"]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(merged.as_yaml("every kernel"), file=file, flush=True)
        done = subprocess.run(
            [*COMMAND, "run", file.name, *options, "--mode", "C", "--jobs", "1"],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )
    records = [json.loads(line) for line in done.stdout.splitlines()]
    problems = [f"{r['reason']}: {r['repro']}" for r in records if r["status"] == "SKIPPED"]
    problems += [*merged.omissions(), *[done.stderr[-3000:]] * bool(done.returncode)]
    return sum(record["status"] == "PASSED" for record in records), problems
