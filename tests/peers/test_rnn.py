"""ONNX's recurrent nodes, in both directions."""

import onnx
import pytest

from dnnbench.backends.onnx_graphs import build
from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.sets.batch import parse_problem
from tests.helpers import jsonl


@pytest.mark.parametrize(
    "options",
    [
        "--alg=VANILLA_LSTM --with-peephole=true --direction=concat",
        "--alg=LBR_GRU --direction=right2left",
        "--alg=VANILLA_GRU",
        "--activation=LOGISTIC",
        "--alpha=0",
        "--alpha=0.25",
    ],
)
@pytest.mark.xdist_group("runtimes")
def test_a_node_that_onnx_runtime_passes_is_read_as_its_problem(checker, options, tmp_path):
    problem = parse_problem("rnn", text := f"--tag=abc {options} t5mb3sic12slc7")
    checker.passes("rnn", text, backend="onnxruntime")
    onnx.save(build(Builder(problem, problem.fill("real", 0))).model(), tmp_path / "m.onnx")
    found = jsonl("run", tmp_path / "m.onnx", "--backend=native", "--mode=L").records
    assert [each["problem"] for each in found if each["driver"] == "rnn"] == [str(problem)]


def test_an_exported_lstm_runs_whole_and_by_layers(tmp_path):
    problem = parse_problem("rnn", "--alg=VANILLA_LSTM l2t5mb1sic32")
    onnx.save(build(Builder(problem, problem.fill("real", 0))).model(), tmp_path / "m.onnx")
    found = jsonl("run", tmp_path / "m.onnx", "--backend=native,onnxruntime", "--mode=C").records
    layers = [each for each in found if each["driver"] == "rnn"]
    assert [(each["status"], each["count"]) for each in layers] == [("PASSED", 2)] * 2
