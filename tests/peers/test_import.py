import os
import subprocess
import sys

from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import dnnbench, entries, jsonl

MODEL = """
import torch
from torch import nn
print("starting")
model = nn.Sequential(nn.Conv2d(3, 8, 5, 2, 2), *(nn.Conv2d(8, 8, 3, padding=1) for _ in "ab"))
model(torch.randn(2, 3, 16, 16)).sum().backward()
"""


def listed(path):
    return [(str(entry.problem), entry.count) for entry in entries(YamlSource([str(path)]))]


def test_a_log_that_pytorch_writes(write):
    environment = {**os.environ, "ONEDNN_VERBOSE": "1"}
    log = subprocess.check_output([sys.executable, "-c", MODEL], env=environment, text=True)
    assert dnnbench("import", "-", "-o", "set.yaml", stdin=log).code == 0
    layers = [(text, n) for text, n in listed("set.yaml") if "--sdt" not in text]
    forward = [(text.split()[-1], n) for text, n in layers if "BWD" not in text]
    assert forward == [("ic3ih16oc8oh8kh5sh2ph2", 1), ("ic8ih8oc8oh8kh3ph1", 2)]
    assert set(jsonl("run", "set.yaml", "--mode=C").statuses) == {"PASSED"}
