import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from dnnbench.backends import parse_backends
from dnnbench.core.errors import SetupError
from dnnbench.core.settings import FILLS, Settings
from dnnbench.runner.jobs import Job, WorkerConfig
from dnnbench.runner.pool import Pool
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.overrides import Overrides
from dnnbench.spec import find_driver
from dnnbench.toolchain.machine import detect_machine
from tests import forked

ROOT = Path(__file__).parents[1]
COMMAND = (sys.executable, "-m", "dnnbench")
TIMEOUT = 280
LANES = detect_machine().isas()[-1].lanes
# Another library than the `onednn` extra's, which exists only for x86-64.
ONEDNN = os.environ.get("DNNBENCH_TEST_ONEDNN", "onednn")
INTEL_OPENCL = Path(sys.prefix, "lib/libintelocl.so")
# A fault to plant: the file, a piece of it, and what takes its place.
SKIPPED_TAIL = ("conv/gemm.c", "call.a = ", "if (panel->spare_lanes) continue;\ncall.a = ")
needs_onednn = pytest.mark.skipif(
    ONEDNN == "onednn" and os.uname().machine != "x86_64",
    reason="set DNNBENCH_TEST_ONEDNN=onednn:/path/to/libdnnl.so",
)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def statuses(self):
        return [record["status"] for record in self.records]


def dnnbench(*arguments, env=None, cwd=None, stdin=None):
    """With `env` or `stdin` it gets a new Python, which reads its variables and has real pipes."""
    words = list(map(str, arguments))
    if env is None and stdin is None:
        done = forked.run(words, cwd, TIMEOUT)
    else:
        done = subprocess.run(
            [*COMMAND, *words],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
    assert "Traceback" not in done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


def jsonl(*arguments, **keywords):
    return dnnbench(*arguments, "--format=jsonl", **keywords)


def entries(source):
    source.survey()
    return [entry for family in source.families() for entry in family.entries()]


def parse(driver, words, overrides=None):
    words = words.split() if isinstance(words, str) else words
    return entries(BatchSource(find_driver(driver), words, overrides or Overrides()))


def problem(text, driver="conv"):
    (entry,) = parse(driver, text)
    return entry.problem


def tuned(**choices):
    return lambda _: tuple(choices.items())


class Checker:
    def __init__(self, caches=None):
        self._pools, self._caches = {}, caches

    def outcomes(
        self, driver, text, threads=2, backend="native", fills=FILLS, mode="C", choose=None
    ):
        if (backend, threads) not in self._pools:
            (target,) = detect_machine().targets((), [threads])
            target = replace(target, caches=self._caches or target.caches)
            config = WorkerConfig(parse_backends(backend), target, is_timed=False)
            self._pools[backend, threads] = Pool(config, 1, 1 << 40)
        jobs = []
        for entry in parse(driver, text):
            entry.problem.validate()
            choices = (choose(entry.problem),) if choose else ()
            jobs.append(Job(0, entry, Settings(mode, fills), (0,), ("",), choices))
        try:
            done = list(self._pools[backend, threads].run(jobs))
        except SetupError:
            self._pools.pop((backend, threads)).close()
            raise
        return [(str(job.entry.problem), job.outcomes[0]) for job in done]

    def passed(self, driver, text, **keywords):
        """Asserts that every problem passes, and returns the outcomes."""
        outcomes = self.outcomes(driver, text, **keywords)
        assert outcomes
        assert [(text, each.reason) for text, each in outcomes if each.status != "PASSED"] == []
        return outcomes

    def passes(self, driver, text, **keywords):
        """Likewise, and returns the kernels that ran."""
        return [each.impl for _, each in self.passed(driver, text, **keywords)]

    def runs(self, name, text, **keywords):
        """Asserts that every convolution passes, on the implementation of this name."""
        outcomes = self.passed("conv", text, **keywords)
        ran = [(text, each.plan.split(";")[0]) for text, each in outcomes]
        assert [each for each in ran if each[1] != name] == []
        return [each for _, each in outcomes]

    def close(self):
        for pool in self._pools.values():
            pool.close()
