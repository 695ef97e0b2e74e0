"""What each convolution implementation and each constant of the planners wins, by taking it out.

Run as `python -m benchmarks.ablation FILE MINUTES`. A constant is taken out twice: as low and as
high as it can be. Each plan that changes is timed in turns with the usual one, on the built-in
sets. FILE collects the ratios, so a run that crashes on a senseless plan goes on behind it.
"""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np

from dnnbench.backends.native.backend import open_backend
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.host import usable_cores
from dnnbench.native import cpus
from dnnbench.native.program import Program
from dnnbench.sets.entry import ANY_IMPL, ImplFilter
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.yaml_sets import YamlSource
from dnnbench.toolchain.machine import detect_machine

NETWORKS = (
    "resnet50 mobilenet_v2 efficientnet_b0 inception_v3 resnext50 yolov3 conv_tasnet unet3d deconv"
)
ABX, AXB = {"stag": "abx", "dtag": "abx"}, {"stag": "axb", "dtag": "axb"}
WORKLOADS = [
    *((NETWORKS, {"dir": each}) for each in ("FWD_I", "BWD_D", "BWD_WB")),
    *((NETWORKS, {"dir": each, **tags}) for each in ("FWD_I", "BWD_WB") for tags in (ABX, AXB)),
    (NETWORKS, {"dt": "u8:s8:u8"}),
    (NETWORKS, {"dt": "bf16"}),
    *(("resnet50 vgg16 yolov3", {"alg": "auto", "dir": each}) for each in ("FWD_I", "BWD_WB")),
    *(("bert_base vit_b16 llm_decode", {"dt": each}) for each in ("f32", "u8:s8:f32", "bf16")),
    ("llm_decode", {"dt": "f32:s4:f32", "attr-fpmath": "strict:true"}),
    ("model_ops resnet50_bnorm prelu bireal18", {}),
]
HIGH, LOWEST_ADDRESS = 1 << 24, 1 << 40
ROUNDS, SECONDS_A_TURN, SECONDS_A_PLAN = 7, 0.004, 20
# A constant that wins this much on this many problems needs no more timing.
CLEAR_WIN, CLEAR_WINS = 1.2, 3
CONSTANTS = {name: value for name, value in vars(cpus).items() if name.isupper()}


def _problems():
    found = {}
    for names, texts in WORKLOADS:
        for name in names.split():
            source = YamlSource([name], Overrides(texts))
            source.survey()
            for family in source.families():
                found |= dict.fromkeys(entry.problem for entry in family.entries())
    problems = list(found)
    random.Random(0).shuffle(problems)
    return problems


def _extreme(value, is_high):
    if isinstance(value, dict):
        return type(value)({key: _extreme(each, is_high) for key, each in value.items()})
    if isinstance(value, tuple):
        return tuple(_extreme(each, is_high) for each in value)
    return HIGH if is_high else int(value > 1)


def _without_addresses(value):
    if isinstance(value, dict):
        return [(key, _without_addresses(each)) for key, each in value.items()]
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, list | tuple):
        return list(map(_without_addresses, value))
    is_address = isinstance(value, int | np.integer) and value > LOWEST_ADDRESS
    return None if is_address or callable(value) else value


def _planned(backend, problem, inputs, wanted=ANY_IMPL):
    """The run, and what tells its plan from another."""
    for module in [each for name, each in sys.modules.items() if name.startswith("dnnbench.")]:
        if "cpus" in vars(module):
            for function in vars(module).values():
                getattr(function, "cache_clear", bool)()
    plan, call, step = [], Program.call, Program.step

    def noting_call(program, *arguments):
        plan.append(_without_addresses(arguments))
        return call(program, *arguments)

    def noting_step(program, calls, *sizes, **named):
        plan.append((sizes, named))
        step(program, calls, *sizes, **named)

    with mock.patch.multiple(Program, call=noting_call, step=noting_step):
        return backend.prepare(problem, inputs, wanted), repr(plan)


@contextmanager
def _noting_reads(names):
    class Noting(ModuleType):
        def __getattribute__(self, name):
            names.add("LEAST_WORK_PER_CLAIM" if name == "claim_grain" else name)
            return super().__getattribute__(name)

    cpus.__class__ = Noting
    try:
        yield
    finally:
        cpus.__class__ = ModuleType


def ratio_in_turns(usual, other):
    def turn(run):
        return np.median(run.sample(1, SECONDS_A_TURN, 1000, "none"))

    return statistics.median(turn(other) / turn(usual) for _ in range(ROUNDS))


def _ratios(path):
    """By what was taken out, and then by problem. A plan that did not run has None."""
    found = defaultdict(dict)
    for name, problem, ratio in map(json.loads, path.read_text().splitlines()):
        found[name][problem] = ratio
    return found


def _is_decided(ratios):
    return sum(each is None or each > CLEAR_WIN for each in ratios.values()) >= CLEAR_WINS


def _measure(path, deadline):
    backend, known = (
        open_backend("", detect_machine().targets((), [usable_cores()])[0]),
        _ratios(path),
    )

    def note(name, problem, ratio):
        known[name][problem] = ratio
        with path.open("a") as file:
            print(json.dumps([name, problem, ratio]), file=file)

    for problem in _problems():
        text, read = f"{problem.driver} {problem}", set()
        if text in known["done"] or time.time() > deadline:
            continue
        note("done", text, None)
        try:
            problem.validate()
            inputs = problem.fill("real", 0)
            with _noting_reads(read):
                usual, usual_plan = _planned(backend, problem, inputs)
        except (InputError, Unsupported):
            continue
        chosen = usual.facts.plan.split(";")[0]
        trials = [(chosen, {}, ImplFilter(False, (chosen,)))] * ("conv" in problem.driver)
        for name in sorted(read & CONSTANTS.keys()):
            for side in ("low", "high"):
                value = _extreme(CONSTANTS[name], side == "high")
                trials.append((f"{name} {side}", {name: value}, ANY_IMPL))
        for name, values, wanted in trials:
            if values and _is_decided(known[name]):
                continue
            note(name, text, None)
            signal.alarm(SECONDS_A_PLAN)
            try:
                with mock.patch.dict(vars(cpus), values):
                    other, plan = _planned(backend, problem, inputs, wanted)
            except Exception:  # A senseless value may break a planner in any way.
                continue
            finally:
                signal.alarm(0)
            ratio = 0 if plan == usual_plan else ratio_in_turns(usual, other)
            note(name, text, min(ratio, ratio_in_turns(usual, other)) if ratio > 1.05 else ratio)


def _report(path):
    found = _ratios(path)
    print(f"{len(found.pop('done'))} problems")
    print(
        "| Taken out | Plans that change | Mean loss | Largest loss | On |\n|---|--:|--:|--:|---|"
    )
    for name, ratios in sorted(found.items()):
        if changed := {problem: ratio for problem, ratio in ratios.items() if ratio}:
            mean, worst = statistics.geometric_mean(changed.values()), max(changed, key=changed.get)
            print(f"| {name} | {len(changed)} | {mean:.2f} | {changed[worst]:.2f} | `{worst}` |")
        else:
            print(f"| {name} | {'none runs' if None in ratios.values() else 0} | | | |")


def main(file, minutes, deadline=None):
    path = Path(file)
    if deadline:
        return _measure(path, float(deadline))
    path.touch()
    command = [sys.executable, "-m", __spec__.name, file, minutes]
    command.append(str(time.time() + 60 * float(minutes)))
    environment = os.environ | {"OMP_PROC_BIND": "close", "OPENBLAS_NUM_THREADS": "1"}
    while subprocess.run(command, env=environment).returncode < 0:
        pass
    return _report(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
