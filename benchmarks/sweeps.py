"""The search for bad cases: random problems of the sizes that models have, and awkward shapes."""

import statistics

from benchmarks.common import (
    HAS_BF16,
    LONG_MS,
    SLOW,
    against_onednn,
    heading,
    mean_speedup,
    retimed,
    row,
)
from dnnbench.spec import DRIVERS
from dnnbench.toolchain.machine import detect_machine

SEED, MILLISECONDS, VERY_SLOW = 101001, 40, 0.7
COUNTS = {"conv": 400, "matmul": 300, "ip": 100, "deconv": 100}
SWEEPS = [
    *(
        f"{name} --count {COUNTS.get(name, 50)}"
        for name in DRIVERS
        if name not in ("binconv", "rope")
    ),
    *(f"{name} --count {COUNTS[name]} --dt bf16" for name in ("conv", "matmul") * HAS_BF16),
    f"conv --count {COUNTS['conv']} --dt u8:s8:u8 --dir FWD_I",
    f"matmul --count {COUNTS['matmul']} --dt u8:s8:u8",
]
PLAIN = "--stag=abx --dtag=abx"
AWKWARD = [
    f"conv {PLAIN} mb1ic768ih85oc1kh1",
    f"conv {PLAIN} mb1ic32ih256oc1kh1",
    f"conv {PLAIN} g32mb1ic384ih31oc384kh1",
    f"conv --dir=BWD_WB {PLAIN} mb1ic256ih57oc4kh1",
    "conv --dir=BWD_WB mb2ic513iw7428oc4kw3pw1",
    "conv --dir=BWD_D --stag=axb --dtag=axb g12mb8ic12ih66oc12kh3ph1",
    "conv --dir=BWD_D mb1ic1iw26368oc1026ow100kw1024sw256pw0",
    "conv mb1ic128ih5oc256oh3kh3sh2ph1",
    "conv mb1ic16ih112oc96kh1",
    "conv --dir=BWD_WB mb1ic512ih7oc2048kh1",
    "prelu --stag=abx:abx 1x56x180x320:1x56x1x1",
]


def random_problems(options):
    limits = (SLOW, VERY_SLOW)
    columns = "Mean", "Median", "Lowest", "Rows", *(f"Under {limit}" for limit in limits)
    yield heading(f"`dnnbench random --sizes model --seed {options.seed}` ...", *columns)
    for sweep in SWEEPS:
        arguments = f"random {sweep} --sizes=model --seed={options.seed}"
        if ours := retimed(options, against_onednn(options, arguments, MILLISECONDS)):
            speedups = [each["speedup"] for each in ours]
            slow = (sum(speedup < limit for speedup in speedups) for limit in limits)
            middle = statistics.median(speedups)
            yield row(f"`{sweep}`", mean_speedup(ours), middle, min(speedups), len(ours), *slow)


def awkward_shapes(options):
    *older, best = (isa.name for isa in detect_machine().isas())
    isas = [best, *["avx2"] * ("avx2" in older)]
    yield heading("`dnnbench` ...", *(f"`{isa}`" for isa in isas))
    for arguments in AWKWARD:
        found = (against_onednn(options, f"{arguments} --isa={isa}", LONG_MS) for isa in isas)
        yield row(f"`{arguments}`", *(each[0]["speedup"] if each else "" for each in found))
