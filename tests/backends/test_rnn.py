"""Recurrent layers: our kernels, the reference's gradients, and the usual faults."""

import numpy as np
import pytest

from dnnbench.ops.rnn.arithmetic import Arithmetic
from dnnbench.ops.rnn.options import GATES
from dnnbench.ops.rnn.reference import results_of
from dnnbench.runner.check import compare
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.spec import find_driver
from tests.helpers import ONEDNN, dnnbench, entries, jsonl, needs_onednn

LSTM, LONG = "--alg=VANILLA_LSTM", "t60mb2sic40"


@pytest.mark.sweep
def test_random_problems(checker):
    source = RandomSource(find_driver("rnn"), 30, 2, False, Overrides())
    checker.passes("rnn", " --reset ".join(str(each.problem) for each in entries(source)))


@pytest.mark.sweep
def test_threads_share_the_steps_or_the_rows(checker):
    shapes = "t4mb1sic520 t4mb25sic130"
    text = f"--alg=VANILLA_GRU,LBR_GRU --prop=FWD_I,BWD_DW {shapes} --reset {LSTM}"
    text += " --with-projection=true"
    found = checker.outcomes("rnn", f"{text} t4mb1sic200dhc520dic200", threads=3, fills=("real",))
    assert {each.status for _, each in found} == {"PASSED"}
    assert {"each step" in each.plan for _, each in found} == {True, False}


@pytest.mark.parametrize("algorithm", GATES)
def test_the_references_gradients_are_those_of_its_forward_pass(algorithm):
    extras = "--with-peephole=true --with-projection=true" * (algorithm == "VANILLA_LSTM")
    stacks = "t3" if "AUGRU" in algorithm else "--direction=sum l2t3"
    problem = parse_problem(
        "rnn", f"--prop=BWD_DW --flags=O --alg={algorithm} {extras} {stacks}mb2sic3"
    )
    inputs, forward = problem.fill("real", 0), problem.forward_pass
    gradients, random = results_of(problem, inputs, Arithmetic(problem)), np.random.default_rng(0)
    given = {name: inputs[name].astype(float) for name, e in forward.tensors.items() if e.is_read}

    def loss(changed):
        outputs = results_of(forward, given | changed, Arithmetic(forward))
        return sum((each * inputs[f"diff_{name}"]).sum() for name, each in outputs.items())

    for name, values in given.items():
        step = random.standard_normal(values.shape) * 1e-6
        slope = (loss({name: values + step}) - loss({name: values - step})) / 2
        assert slope == pytest.approx((gradients[f"diff_{name}"] * step).sum(), 1e-5), name


def _swapped_gates(inputs):
    return {name: inputs[name][..., [1, 0, 2, 3], :] for name in ("wei", "iter_wei", "bias")}


def _bias_outside_the_reset(inputs):
    bias = inputs["bias"].copy()
    bias[:, :, 2], bias[:, :, 3] = bias[:, :, 2] + bias[:, :, 3], 0
    return {"bias": bias}


def _no_first_state(inputs):
    return {"src_iter": inputs["src_iter"] * 0}


@pytest.mark.parametrize("types", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("options", "spoil"),
    [(LSTM, _swapped_gates), ("--alg=LBR_GRU", _bias_outside_the_reset), (LSTM, _no_first_state)],
)
def test_faults_in_the_tensors_fail_over_a_long_sequence(options, spoil, types):
    problem = parse_problem("rnn", f"{options} --cfg={types} {LONG}")
    inputs = problem.fill("real", 0)
    wrong = problem.reference(inputs | spoil(inputs))["dst"].value
    assert compare("dst", wrong, problem.reference(inputs)["dst"]).complaint


def test_results_in_the_order_of_the_steps_and_a_missing_correction_fail():
    problem = parse_problem("rnn", f"{LSTM} --cfg=u8u8u8u8 --direction=right2left {LONG}")
    inputs = problem.fill("real", 0)
    expected = problem.reference(inputs)["dst"]
    assert compare("dst", expected.value[::-1], expected).complaint
    uncorrected = inputs["bias"] + 28 * inputs["iter_wei"].sum(2) / (63.5 * 64)
    assert compare(
        "dst", problem.reference(inputs | {"bias": uncorrected})["dst"].value, expected
    ).complaint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("peep(s, 2, c,", "peep(s, 2, old,"),
        (
            "vf_tanh(gate_input(s, 2))",
            "(vf_exp(2 * gate_input(s, 2)) - 1) / (vf_exp(2 * gate_input(s, 2)) + 1)",
        ),
    ],
)
@pytest.mark.sweep
def test_an_old_cell_in_the_last_peephole_and_an_overflowing_tanh_fail(
    planted, quick_builds, old, new
):
    backend = f"--backend={planted('rnn/forward.c', old, new)}"
    assert jsonl("rnn", LSTM, "--with-peephole=true", LONG, backend, "--mode=C").statuses == [
        "FAILED"
    ]


def test_the_bound_is_as_tight_at_the_end_of_a_sequence_as_at_its_start():
    problem = parse_problem("rnn", f"{LSTM} t300mb1sic32")
    expected = problem.reference(problem.fill("real", 0))["dst"]
    widths = expected.high - expected.low
    assert np.median(widths[-20:]) < 2 * np.median(widths[:20]) < 2e-5


@pytest.mark.parametrize(
    "text",
    ["sic8dic4", "l2sic8slc4", "t2sic8dhc4", "--alg=LBR_AUGRU l2sic8", "--with-peephole=true sic8"],
)
def test_invalid_cases_are_skipped(text):
    (record,) = jsonl("rnn", *text.split()).records
    assert record["status"] == "SKIPPED" and record["reason"].startswith("Invalid case")


@needs_onednn
def test_a_log_of_onednn_gives_the_problem_back():
    words = LSTM, "--tag=abc", "--direction=concat", "--with-peephole=true", "l2t3mb4sic16"
    done = jsonl("rnn", *words, f"--backend={ONEDNN}", "--mode=C", env={"ONEDNN_VERBOSE": "1"})
    assert done.statuses == ["PASSED"]
    found = dnnbench("import", "-", stdin=done.err).out
    assert all(
        each in found for each in ("VANILLA_LSTM", "concat", "with-peephole", "l2t3mb4sic16")
    )
