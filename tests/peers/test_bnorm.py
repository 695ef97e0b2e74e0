import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.helpers import problem


def reference(text, fill="real"):
    bnorm = problem(text, "bnorm")
    inputs = bnorm.fill(fill, 0)
    with np.errstate(all="ignore"):
        return inputs, bnorm.reference(inputs)


def torch_bnorm(t, flags):
    given = "G" in flags
    statistics = (t["mean"], t["variance"]) if given else (None, None)
    y = functional.batch_norm(
        t["src"], *statistics, t.get("scale"), t.get("shift"), not given, eps=1 / 16
    )
    y = y + t["src_add"] if "A" in flags else y
    return y.relu() if set(flags) & set("RA") else y


@pytest.mark.parametrize("flags", ["", "CH", "GCH", "CHR", "GCHA"])
@pytest.mark.parametrize("shape", ["mb5ic3", "ic7ih5iw4", "ic2id3"])
def test_forward_agrees_with_pytorch(flags, shape):
    inputs, ours = reference(f"--flags={flags} {shape}")
    t = {name: torch.tensor(values, dtype=torch.double) for name, values in inputs.items()}
    np.testing.assert_allclose(ours["dst"].value, torch_bnorm(t, flags), rtol=2e-7, atol=1e-12)
    if "G" not in flags:
        variance, mean = torch.var_mean(t["src"].transpose(0, 1).flatten(1), 1, correction=0)
        np.testing.assert_allclose(ours["mean"].value, mean, rtol=2e-7)
        np.testing.assert_allclose(ours["variance"].value, variance, rtol=2e-7)


@pytest.mark.parametrize("flags", ["CH", "GCH", "CHR", "CHA"])
def test_gradients_agree_with_pytorch(flags):
    bnorm = problem(f"--dir=BWD_DW --flags={flags} mb3ic7ih5", "bnorm")
    inputs = {"shift": np.zeros(7)} | bnorm.fill("real", 0)
    src = inputs["src"].astype(float)
    inputs |= {"mean": src.mean((0, 2, 3)), "variance": src.var((0, 2, 3))}
    t = {name: torch.tensor(values, dtype=torch.double) for name, values in inputs.items()}
    leaves = {n: t[n].requires_grad_() for n in ("src", "scale", "shift", "src_add") if n in t}
    torch_bnorm(t, flags).backward(t["diff_dst"])
    ours = bnorm.reference(inputs)
    for name, leaf in leaves.items():
        np.testing.assert_allclose(ours[f"diff_{name}"].value, leaf.grad, rtol=2e-7, atol=1e-12)
