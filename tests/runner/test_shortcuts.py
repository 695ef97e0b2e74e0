"""The default check fails cheap shortcuts, and passes results that are right."""

import pytest

from tests.helpers import jsonl

pytestmark = pytest.mark.usefixtures("write")


def outcome(write, body, *command):
    write({"kernel.py": f"import numpy as np\n{body}"})
    (record,) = jsonl(*command, "--backend=plugin:kernel.py").records
    return record["status"], record["reason"]


@pytest.mark.parametrize("dims", ["1x10", "64x1000"])
@pytest.mark.parametrize(("shift", "status"), [("0", "FAILED"), ("x.max(1)[:, None]", "PASSED")])
def test_a_softmax_must_subtract_its_maximum(write, dims, shift, status):
    body = (
        f"def run(problem, src):\n x = src; e = np.exp(x - {shift}); return e / e.sum(1)[:, None]"
    )
    assert outcome(write, body, "softmax", "--mode=C", dims)[0] == status


@pytest.mark.parametrize("sizes", ["iw10ow6", "iw700ow999"])
@pytest.mark.parametrize(("shift", "status"), [(0.5, "PASSED"), (0.501, "FAILED")])
def test_a_resampling_may_find_its_places_exactly(write, sizes, shift, status):
    body = f"""def run(problem, src):
    size, results = src.size, problem.shapes["dst"][2]
    places = (np.arange(results) + 0.5) * size / results - {shift}
    return np.interp(places, np.arange(size), src.ravel()).reshape(1, 1, -1)"""
    command = "resampling", "--alg=linear", "--mode=C", f"mb1ic1{sizes}"
    assert outcome(write, body, *command)[0] == status


ONE_PASS = "(x * x).mean(AXES, keepdims=True) - m * m"
TWO_PASSES = "np.square(x - m).mean(AXES, keepdims=True, dtype=float)"
NORMALIZED = "m = x.mean(AXES, keepdims=True, dtype=float).astype('f4'); y = (x - m) / np.sqrt({})"
LNORM, BNORM = "lnorm --dir=FWD_I --eps=1e-5 16x768", "bnorm --dir=FWD_I mb2ic8ih14eps1e-5"
SOFTMAX = "e = np.exp(x - {}); y = e / e.sum(1, keepdims=True)"
SUM = "y = (tensors['src0'].astype(int) + tensors['src1']){}.astype('i1')"
# The problem, and a kernel's shortcut and its right form.
SHORTCUTS = {
    "a variance in one pass": (
        LNORM, *(NORMALIZED.format(f"{each} + 1e-5").replace("AXES", "1")
                 for each in (ONE_PASS, TWO_PASSES)),
    ),
    "a batch's variance in one pass": (
        BNORM, *(NORMALIZED.format(f"{each} + 1e-5").replace("AXES", "(0, 2, 3)")
                 for each in (ONE_PASS, TWO_PASSES)),
    ),
    "no epsilon": (
        LNORM, *(NORMALIZED.format(TWO_PASSES + each).replace("AXES", "1")
                 for each in ("", "+ 1e-5")),
    ),
    "a maximum from the first block": (
        "softmax 8x100", *map(SOFTMAX.format, ("x[:, :96].max(1)[:, None]", "x.max(1)[:, None]")),
    ),
    "arithmetic on a mask": (
        "softmax 8x100", SOFTMAX.format("x.max(1)[:, None] + 0 * x"),
        SOFTMAX.format("x.max(1)[:, None]"),
    ),
    "tanh through an exponential": (
        "eltwise --alg=tanh 4x64", "e = np.exp(2 * x); y = (e - 1) / (e + 1)", "y = np.tanh(x)",
    ),
    "softplus that overflows": (
        "eltwise --alg=soft_relu --alpha=1 4x64", "y = np.log1p(np.exp(x))",
        "y = np.logaddexp(0, x)",
    ),
    "a pooled maximum from zero": (
        "pool --dir=FWD_I mb1ic4ih7oh1kh7ph0", "y = x.max((2, 3), keepdims=True, initial=0)",
        "y = x.max((2, 3), keepdims=True)",
    ),
    "a minimum from zero": (
        "reduction --alg=min 4x500:4x1", "y = x.min(1, keepdims=True, initial=0)",
        "y = x.min(1, keepdims=True)",
    ),
    "bytes that wrap round": (
        "binary --sdt=s8:s8 --ddt=s8 --alg=add 8x64:8x64",
        *map(SUM.format, ("", ".clip(-128, 127)")),
    ),
    "quantizing without saturation": (
        "reorder --sdt=f32 --ddt=s8 4x16", "y = np.rint(x).astype(int).astype('i1')",
        "y = np.rint(x).clip(-128, 127)",
    ),
    "PReLU as a maximum": (
        "prelu 2x3x5:1x1x1", "y = np.maximum(x, x * tensors['wei'])",
        "y = np.where(x > 0, x, x * tensors['wei'])",
    ),
    "bf16 through f16": (
        "matmul --dt=bf16 4x64:64x8", "y = x.astype('f2').astype(float) @ tensors['wei']",
        "y = x.astype(float) @ tensors['wei']",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SHORTCUTS)
@pytest.mark.sweep
def test_the_real_fill_holds_what_breaks_a_shortcut(write, name):
    command, *bodies = SHORTCUTS[name]
    start = "import numpy as np\ndef run(problem, **tensors):\n x = tensors.get('src')\n"
    write({f"{n}.py": f"{start} {body}\n return y" for n, body in enumerate(bodies)})
    sides = "--backend=plugin:0.py,plugin:1.py"
    wrong, right = jsonl(*command.split(), sides, "--mode=C", "--fill=real").records
    assert "values of dst are wrong" in wrong["reason"]
    assert (right["status"], right["reason"]) == ("PASSED", None)


@pytest.mark.parametrize("dims", ["64x768", "16x25000", "8x300000"])
def test_two_passes_of_plain_sums_are_a_right_normalization(write, dims):
    body = """def mean(x): return x.cumsum(1)[:, -1:] / np.float32(x.shape[1])
def run(problem, src):
    m = mean(src); v = mean(np.square(src - m))
    return {"dst": (src - m) / np.sqrt(v + np.float32(1e-5)), "mean": m[:, 0], "variance": v[:, 0]}
"""
    command = "lnorm", "--eps=1e-5", "--mode=C", "--fill=real", dims
    assert outcome(write, body, *command) == ("PASSED", None)


@pytest.mark.parametrize(("fill", "status"), [("exact,real", "PASSED"), ("hard", "FAILED")])
def test_only_a_small_mean_may_be_folded_into_the_shift(write, fill, status):
    body = """def run(problem, src, mean, variance, scale, shift):
    gain = scale / np.sqrt(variance + np.float32(1e-5))
    return src * gain[:, None] + (shift - mean * gain)[:, None]
"""
    command = "bnorm", "--dir=FWD_I", "--flags=GCH", "--mode=C", "mb2ic64iw999eps1e-5"
    assert outcome(write, body, *command, f"--fill={fill}")[0] == status
