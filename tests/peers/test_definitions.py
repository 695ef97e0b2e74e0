"""Definitions in PyTorch, and KernelBench's tasks."""

import pytest

from tests.definitions.examples import DOCS
from tests.definitions.test_examples import check_verdicts
from tests.helpers import jsonl

TASK = """
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, 3)
        self.norm = nn.BatchNorm2d(filters)
        self.drop = nn.Dropout(0.5)

    def forward(self, x, factor):
        return self.drop(torch.relu_(self.norm(self.conv(x)))).amax((2, 3)) * factor

batch_size = 16
channels, filters = 3, 8
side = 32
shape = (channels, side, side)

def get_inputs():
    return [torch.rand(batch_size, *shape), 2.5]

def get_init_inputs():
    return [channels, filters]
"""
NEW = """
import torch

class ModelNew(torch.nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.first = torch.nn.Conv2d(channels, filters, 3)

    def forward(self, x, factor):
        y = self.first(x).float()
        variance, mean = torch.var_mean(y, (0, 2, 3), correction=0)
        return ((y.amax((2, 3)) - mean) * (variance + 1e-5).rsqrt()).relu() * factor
"""


def test_a_definition_in_pytorch_tells_right_from_wrong(write):
    check_verdicts(write, "swiglu")


def test_a_kernelbench_task_is_read_as_it_is(write):
    write({"task.py": TASK, "new.py": NEW, "wrong.py": NEW.replace("1e-5", "1e-2")})
    sides = "--backend=plugin:new.py,plugin:wrong.py,reference"
    done = jsonl("op", "task.py", sides, "--size=side=12", "--dt=f32,bf16", "--mode=C")
    assert done.statuses == ["PASSED", "FAILED", "PASSED"] * 2
    assert done.records[0]["dims"] == {"batch_size": 16, "channels": 3, "filters": 8, "side": 12}
    assert done.records[0]["bytes"] == 4 * (16 * 3 * 12 * 12 + 8 * 27 + 5 * 8 + 16 * 8)


@pytest.mark.parametrize(("name", "status"), [("swiglu", "PASSED"), ("scan", "SKIPPED")])
def test_torch_compile_is_a_backend(name, status):
    done = jsonl("op", DOCS / f"{name}.py", "--backend=torch.compile", "--max-ms-per-prb=10")
    assert done.statuses == [status]
