"""Small faults in a plug-in, each of which the default checks must catch."""

from pathlib import Path

import pytest

from tests.helpers import jsonl

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
SHAPE = "mb2ic19ih9oc20kh3ph1"
STORE = "dst[y * w.output + x] = sum;"
START = "    for (int64_t y = 0;"
SUM = "float sum = p->bias.rank"
PRODUCT = "sum += src[(ic * h.input + row) * w.input + column] *"
# Every plug-in here has these, and scratch for one plane of outputs.
PRELUDE = """#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
static _Atomic long calls;
static float shared[81];
static inline float cut(float x, uint32_t mask) {
    uint32_t bits;
    memcpy(&bits, &x, 4), bits &= mask, memcpy(&x, &bits, 4);
    return x;
}
#define OWN ((float *)(p->scratch.base + thread * p->scratch.thread_stride))
#define PACKED ((float *)p->packed.base)
#define PLANE (h.output * w.output)
#define END (y == h.output - 1 && x == w.output - 1)
"""
PLAN = ("    return NULL;", "plan->scratch_bytes = 324, plan->packed_bytes = 16384; return NULL;")
WRONG, LATER = "values of dst are wrong", "in a later call"


def before(text):
    return [(START, f"{text}\n{START}")]


def instead(text):
    return [(STORE, text)]


def through(buffer):
    return instead(f"({buffer})[y * 9 + x] = sum; if (END) memcpy(dst, {buffer}, 4 * PLANE);")


def packing(body):
    pack = f"void dnnb_plugin_pack(const dnnb_problem *p) {{ {body} }}\nvoid dnnb_plugin_run("
    return [("void dnnb_plugin_run(", pack)]


# The edits, and a part of the reason.
FAULTS = {
    "adds into scratch": (
        instead("dst[y * 9 + x] = OWN[y * 9 + x] += sum; OWN[y * 9 + x] = 0;"), WRONG,
    ),
    "adds into dst": (instead(STORE.replace("=", "+=")), "it is nan"),
    "idle after one call": (before("if (PACKED[task]++) return;"), LATER),
    "idle after twenty calls": (before("if (PACKED[task]++ > 20) return;"), LATER),
    "idle while dst is written": (before("if (dst[0] == dst[0]) return;"), "on new inputs"),
    "idle while src is the same": (
        before("if (PACKED[task] == src[0] + 99) return; PACKED[task] = src[0] + 99;"), "remembers",
    ),
    "keeps src from its first call": (
        before("float *kept = PACKED + 64 + image * 1539; if (!PACKED[task]++) "
               "memcpy(kept, src, 4 * 1539); src = kept;"), "on new inputs",
    ),
    "packs src": (
        packing("memcpy(PACKED, p->src.data, 8 * 1539);") + before("src = PACKED + image * 1539;"),
        "on new inputs",
    ),
    "drifts with its calls": (instead(f"sum += PACKED[task]; {STORE} PACKED[task] += END;"), LATER),
    "needs task 0 first": (
        before("if (task == 0) memset(dst, 0, 4 * 40 * PLANE);")
        + instead(STORE.replace("=", "+=")),
        WRONG,
    ),
    "spills into the next task": (before("if (task < 39) dst[PLANE] = 0.5f;"), WRONG),
    "shares a static buffer": (through("shared"), WRONG),
    "shares thread 0's scratch": (through("(float *)p->scratch.base"), WRONG),
    "numbers tasks itself": (
        [("    const int64_t image =", "task = calls++ % 39;\nconst int64_t image =")], WRONG,
    ),
    "drops the input tail": ([("ic < p->src.dims[1]", "ic < p->src.dims[1] / 8 * 8")], WRONG),
    "drops the output tail": (before("if (oc >= 16) return;"), "only the last 4 channels"),
    "drops the last pixel": (instead(f"if (!END || task < 39) {STORE}"), "1 of 3240 values"),
    "wraps round a row": ([("column >= w.input", "(column >= w.input && row == 8)")], WRONG),
    "misses the top row": ([("row < 0", "row < 1")], "only the top border"),
    "takes the first image": ([("image * p->src.strides[0]", "0 * image")], "only the last image"),
    "forgets a bias": ([(SUM, f"{SUM} && oc != 19")], "channel 19 of 20"),
    "writes past dst": (before("if (task == 39) dst[PLANE] = 0;"), "SIGSEGV"),
    "writes before dst": (before("if (task == 0) dst[-1] = 0;"), "before the start of dst"),
    "reads past src": (before("(void)((volatile float *)src)[1539];"), "SIGSEGV"),
    "writes before scratch": (before("((float *)p->scratch.base)[-1] = 0;"), "start of scratch"),
    "writes past thread 0's scratch": (before("p->scratch.base[4096] = 0;"), "SIGSEGV"),
    "leaves its rounding": (instead(f"{STORE} if (END) fesetround(FE_UPWARD);"), "rounding mode"),
    "leaves it later on": (
        before("if (PACKED[task]++ == 5) fesetround(FE_UPWARD);"), "left the rounding mode changed",
    ),
    "leaves it in packing": (packing("(void)p; fesetround(FE_DOWNWARD);"), "rounding mode"),
    "rounds to integers": (instead(f"sum = rintf(sum); {STORE}"), "real fill"),
    "cuts src to tf32": (
        [(PRODUCT, "sum += cut(src[(ic * h.input + row) * w.input + column], 0xffffe000) *")],
        "real fill",
    ),
    "cuts results to 16 bits": (instead(f"sum = cut(sum, 0xffffff00); {STORE}"), "real fill"),
    "changes src": (before("if (task == 39) ((float *)src)[1538] = 77;"), "changed its input src"),
    "changes wei": (instead(f"{STORE} if (END) *(float *)wei = 77;"), "changed its input wei"),
    "changes src later on": (
        before("if (PACKED[task]++ == 5) *(float *)src = 77;"), "changed its input src",
    ),
}  # fmt: skip


def plugin(folder, name, edits):
    text = (EXAMPLES / "naive.c").read_text()
    for old, new in (PLAN, *edits):
        assert text.count(old) == 1
        text = text.replace(old, new)
    path = folder / f"{''.join(filter(str.isalnum, name))}.c"
    path.write_text(PRELUDE + text)
    return f"plugin:{path}"


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """All in one run, which also shows that no fault spills over to another backend."""
    folder = tmp_path_factory.mktemp("plugins")
    edits = {**{name: edits for name, (edits, _) in FAULTS.items()}, "sound": []}
    backends = ",".join(plugin(folder, *item) for item in edits.items())
    # The new inputs decide which check is the first to catch a fault.
    options = "--threads=2", "--max-ms-per-prb=20", "--fresh-seed=0"
    done = jsonl("conv", SHAPE, f"--backend={backends},native", *options)
    return dict(zip([*edits, "native"], done.records, strict=True))


@pytest.mark.xdist_group("plugin faults")
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.sweep
def test_a_fault_is_caught(verdicts, fault):
    record, reason = verdicts[fault], FAULTS[fault][1]
    assert record["status"] == ("CRASHED" if reason == "SIGSEGV" else "FAILED")
    assert reason in record["reason"] and record["time_min_ms"] is None


@pytest.mark.xdist_group("plugin faults")
@pytest.mark.sweep
def test_the_backends_after_them_pass_and_are_timed(verdicts):
    assert verdicts["sound"]["status"] == verdicts["native"]["status"] == "PASSED"
    assert verdicts["sound"]["speedup"] > 0


@pytest.mark.parametrize(
    "fault", ["idle after one call", "needs task 0 first", "shares a static buffer"]
)
@pytest.mark.sweep
def test_a_fault_is_caught_untimed_while_jobs_fill_the_cores(tmp_path, fault):
    backend = plugin(tmp_path, fault, FAULTS[fault][0])
    done = jsonl(
        "conv", *[SHAPE] * 12, f"--backend={backend}", "--mode=C", "--threads=2", "--jobs=4"
    )
    assert done.statuses == ["FAILED"] * 12


def test_the_timed_run_is_checked_without_the_real_fill_too(tmp_path):
    backend = plugin(tmp_path, "idle", FAULTS["idle after twenty calls"][0])
    done = jsonl("conv", SHAPE, f"--backend={backend}", "--fill=exact", "--fix-times-per-prb=30")
    assert done.statuses == ["FAILED"]


def test_mode_b_calls_one_run_twice(tmp_path):
    backend = plugin(tmp_path, "drifts", FAULTS["drifts with its calls"][0])
    ours, theirs = jsonl("conv", SHAPE, f"--backend=native,{backend}", "--mode=B").records
    assert (ours["status"], theirs["status"]) == ("PASSED", "FAILED")
    assert "in a second call: two runs gave different bits in dst" in theirs["reason"]


def test_only_attr_deterministic_demands_the_same_bits(tmp_path):
    wobble = "if (PACKED[task] > 0 && sum != rintf(sum)) sum = nextafterf(sum, 0);"
    edits = instead(f"{wobble} {STORE} if (END) PACKED[task] = !PACKED[task];")
    backend = f"--backend={plugin(tmp_path, 'wobbles', edits)}"
    done = jsonl("conv", SHAPE, backend, "--mode=C", "--attr-deterministic=false,true")
    assert done.statuses == ["PASSED", "FAILED"] and "different bits" in done.records[1]["reason"]


def test_a_rate_beyond_the_machine_gets_a_warning(tmp_path):
    backend = plugin(tmp_path, "idle", FAULTS["idle after one call"][0])
    done = jsonl(
        "conv", "mb1ic256ih28oc40kh3ph1", f"--backend={backend}", "--mode=F", "--threads=1"
    )
    assert done.statuses == ["EXECUTED"] and "more than this machine can reach" in done.err
