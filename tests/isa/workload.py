"""The problems that every ISA and the sanitizers run, through the normal command line."""

import json
import os
import subprocess
import sys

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
    "g32ic32ih13oc32kh5ph2 g16ic16iw37oc16kw7 g16ic16iw37oc16kw5sw2"
)
_RANDOM_PROBLEMS = {
    "conv": 160,
    "deconv": 20,
    "matmul": 30,
    "ip": 10,
    "binconv": 40,
    "bnorm": 30,
    "prelu": 30,
}


def everything(share=1.0):
    """`share` thins the random problems."""
    return [
        ["run", "smoke", "regressions"],
        *(["conv", *line.split()] for line in (_CHANNELS_FIRST, _SPECIAL_TILES)),
        *(["random", name, f"--count={int(share * n)}"] for name, n in _RANDOM_PROBLEMS.items()),
    ]


def only_int8(share):
    types, count = "--dt=u8:s8:u8,s8:s8:f32", int(share * _RANDOM_PROBLEMS["conv"] / 2)
    return [["conv", types, *_WHOLE_VECTORS.split()], ["random", "conv", types, f"--count={count}"]]


def run(isa, environment, runs):
    """Returns how many passed, and what went wrong."""
    command = [sys.executable, "-m", "dnnbench"]
    options = ["--isa", isa, "--threads", "3", "--fill", "exact,real,hard", "--format", "jsonl"]
    passed, problems = 0, []
    for arguments in runs:
        done = subprocess.run(
            [*command, *arguments, *options, "--mode", "C", "--jobs", "1"],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )
        records = [json.loads(line) for line in done.stdout.splitlines()]
        passed += sum(record["status"] == "PASSED" for record in records)
        problems += [f"{r['reason']}: {r['repro']}" for r in records if r["status"] == "SKIPPED"]
        if done.returncode:
            problems.append(done.stderr[-3000:])
    return passed, problems
