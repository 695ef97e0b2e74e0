import numpy as np
import pytest

from dnnbench.core.errors import InputError
from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import LANES, entries, jsonl, problem

PLUG_IN = """
import numpy as np

def run(problem, src):
    reach, squares = {reach}, src.astype(float) ** 2
    channels = src.shape[1]
    windows = [squares[:, max(0, c - reach) : c + reach + 1] for c in range(channels)]
    means = np.stack([each.sum(1) / {count} for each in windows], 1)
    return (src * (problem.k + problem.alpha * means) ** -{beta}).astype(np.float32)
"""
RIGHT = {"reach": "(problem.ls - 1) // 2", "count": "problem.ls", "beta": "problem.beta"}


def test_an_even_window_covers_one_value_less_and_the_divisor_stays_whole():
    asked = problem("mb1ic4ls4alpha4beta1k1", "lrn")
    found = asked.reference({"src": np.array([[1, 2, 3, 4]], np.float32)})["dst"].value
    assert found[0].tolist() == pytest.approx([1 / 6, 2 / 15, 3 / 30, 4 / 26])


def test_only_keys_that_differ_from_their_defaults_print():
    assert str(problem("mb2_ic16_ih5_ls5_beta1.0_k14.2", "lrn")) == "ic16ih5beta1k14.2"


def test_yaml_gives_its_keys_one_by_one(tmp_path):
    (tmp_path / "set.yaml").write_text("driver: lrn\nproblems: [{ic: 3, alpha: 1.0e-4, k: 2.5}]")
    (entry,) = entries(YamlSource([str(tmp_path / "set.yaml")]))
    assert str(entry.problem) == "ic3alpha0.0001k2.5"


@pytest.mark.parametrize("text", ["ic3ls0", "ic3ls2.5", "ic3k-1", "ih5"])
def test_a_senseless_descriptor_is_refused(text):
    with pytest.raises(InputError):
        problem(text, "lrn")


def test_every_layout_with_short_and_long_rows(checker):
    shapes = f"ic3ih3 mb1ic{4 * LANES}ih7ls9 mb1ic19ih2iw{LANES + 1}ls3"
    checker.passes("lrn", f"--alg=ACROSS,WITHIN --tag=abx,axb,aBx8b {shapes}", fills=("hard",))


def test_long_rows_go_one_by_one_though_tasks_begin_within_planes(checker):
    shapes = f"mb1ic24ih31iw{2 * LANES + 1} mb1ic17ih2iw{2 * LANES}ls9"
    text = f"--alg=WITHIN --dir=FWD_D,BWD_D --tag=aBx8b {shapes}"
    assert all(impl.startswith("lrn_rows") for impl in checker.passes("lrn", text, threads=2))


def test_rows_that_outgrow_the_cache_go_in_strips(checker):
    checker.passes("lrn", "--alg=WITHIN --tag=axb mb1ic23ih4iw331", fills=("hard",))


def test_a_gradient_s_window_reaches_into_the_next_blocks(checker):
    shapes = f"mb1ic{2 * LANES + 1}ih5 mb1ic{LANES}ih1"
    checker.passes("lrn", f"--dir=BWD_D --tag=aBx{LANES}b {shapes}", fills=("real",))


@pytest.mark.parametrize(
    ("text", "fault", "status"),
    [
        ("ic9ih3ls4beta0.5", {}, "PASSED"),
        ("ic9ih3", {"count": "each.shape[1]"}, "FAILED"),
        ("ic9ih3", {"reach": "1"}, "FAILED"),
        ("ic9ih3ls4", {"reach": "problem.ls // 2"}, "FAILED"),
        ("ic9ih3beta0.7", {"beta": "0.75"}, "FAILED"),
    ],
)
def test_the_default_fills_catch_the_usual_faults(write, text, fault, status):
    write({"mine.py": PLUG_IN.format_map(RIGHT | fault)})
    assert jsonl("lrn", text, "--mode=C", "--backend=plugin:mine.py").statuses == [status]


def test_a_c_plug_in_finds_its_parameters_by_name(write):
    write({"mine.c": """
        #include <string.h>
        #include "dnnbench.h"
        const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
        const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) { return 0; }
        void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
            const dnnb_problem *p = args;
            const float *x = p->src.data;
            double k = 0;
            for (int i = 0; i < p->parameter_count; i++)
                k = strcmp(p->parameters[i].name, "k") ? k : p->parameters[i].value;
            for (int i = 0; i < 14; i++)
                ((float *)p->dst.data)[i] = x[i] / (k + p->alpha * x[i] * x[i]);
        }
    """})  # fmt: skip
    done = jsonl("lrn", "ic7ls1alpha0.5beta1k3", "--mode=C", "--backend=plugin:mine.c")
    assert done.statuses == ["PASSED"]
