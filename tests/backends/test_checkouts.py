"""`native:DIR` and `native:git:REF` run another version's planner and kernels."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import COMMAND, dnnbench, jsonl

ROOT = Path(__file__).parents[2]
LAST_RELEASE = "d04df85"
LAYER = "mb1ic32ih14oc32kh3ph1"
GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")


@pytest.fixture
def checkout(tmp_path):
    """A repository whose one commit differs from ours in the planner alone."""
    for name in ("dnnbench", "kernels_c"):
        shutil.copytree(ROOT / name, tmp_path / name)
    planner = tmp_path / "dnnbench/native/program.py"
    planner.write_text(planner.read_text().replace("} tasks", "} other tasks"))
    for command in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "A change"]):
        subprocess.run([*GIT, *command], cwd=tmp_path, check=True)
    (tmp_path / "docs").mkdir()
    return tmp_path


def test_a_checkout_and_a_commit_plan_for_themselves(checkout):
    backends = f"--backend=native:{checkout},native:git:main,native:{checkout}/kernels_c"
    done = jsonl(
        "conv", LAYER, backends, "--alg=auto", "--max-ms-per-prb=10", cwd=checkout / "docs"
    )
    assert done.statuses == ["PASSED"] * 3 and done.records[0]["speedup"] > 0
    assert ["other tasks" in each["plan"] for each in done.records] == [True] * 3


def test_a_commit_that_is_not_there(checkout, tmp_path_factory):
    done = dnnbench("conv", LAYER, "--backend=native:git:--nowhere", cwd=checkout / "docs")
    assert done.code == 2 and "no such commit" in done.err
    done = dnnbench("conv", LAYER, "--backend=native:git:main", cwd=tmp_path_factory.mktemp("bare"))
    assert done.code == 2 and "no git repository" in done.err


def test_a_checkout_that_does_not_import(checkout):
    (checkout / "dnnbench/backends/native/backend.py").write_text("def (")
    done = subprocess.run(
        [*COMMAND, "conv", LAYER, f"--backend=native:{checkout}"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "SyntaxError" in done.stderr.splitlines()[-1]


def test_a_checkout_without_a_guest_is_too_old(checkout):
    (checkout / "dnnbench/runner/guest/host.py").unlink()
    done = dnnbench("conv", LAYER, f"--backend=native:{checkout}")
    assert done.code == 2 and "is too old" in done.err and LAST_RELEASE in done.err


@pytest.mark.skipif(
    subprocess.run(
        ["git", "cat-file", "-e", LAST_RELEASE], cwd=ROOT, capture_output=True
    ).returncode,
    reason="needs the repository's history",
)
@pytest.mark.sweep
def test_the_last_release_works_as_a_base(tmp_path, quick_builds):
    (tmp_path / "set.yaml").write_text(
        "driver: bnorm\noptions: {inplace: true, flags: R, dir: [FWD_D, BWD_DW]}\nproblems: "
        "[ic9ih5]"
    )
    sides = (f"--base=native:git:{LAST_RELEASE}", "--new=native")
    done = jsonl("compare", *sides, tmp_path / "set.yaml", "--max-ms-per-prb=10", cwd=ROOT)
    rows = [each for each in done.records if each["kind"] == "problem"]
    assert [(each["base_status"], each["new_status"]) for each in rows] == [("PASSED",) * 2] * 2
    assert [each["base_impl"].split(":")[0] for each in rows] == ["bnorm", "bnorm_bwd"]
    assert all(each["paired"] and each["base_ms"] > 0 and each["rounds"] >= 6 for each in rows)
