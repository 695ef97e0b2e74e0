"""Compiles every kernel with all warnings as errors, and reads its hot loops for spills."""

import argparse
import math
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.core.paths import KERNELS
from dnnbench.native import microkernels
from dnnbench.native.program import Program
from dnnbench.spec import part_of
from dnnbench.toolchain.compiler import BASE_FLAGS
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.runtime import CRASH, ONEDNN_POOL, SCHEDULES, TEAM, THREADS, TIMER
from dnnbench.toolchain.tree import Unit, kernel_tree
from tests.builds import PRECOMPILING, precompile_headers
from tests.isa import spills, workload
from tests.isa.tools import HOST, gcc_for

QUICK_FORMS = 2
WARNINGS = ("-Wall", "-Wextra", "-Werror")
RUNTIME = (Unit("runtime/cpu.c"), THREADS, SCHEDULES, TEAM, TIMER, CRASH, ONEDNN_POOL)


def planned_units(isa):
    """The libraries that the plans of the ISAs' workload name. Nothing is built or run."""
    target, found = Target(isa, 3, Caches()), {}
    has_matrices = any(row.is_matrix_unit for row in microkernels.all_of(isa))
    for entry in (*workload.everything(0.2), *workload.for_matrix_unit(0) * has_matrices):
        problem = entry.problem
        with suppress(InputError, Unsupported), mock.patch.object(Program, "launcher"):
            problem.validate()
            if not problem.is_empty:
                program = Program(kernel_tree(KERNELS), target, problem.fill("exact", 0))
                part_of(problem.driver, "native").DRIVER.prepare(problem, program)
                found |= dict.fromkeys(sorted(program.units, key=repr))
    return list(found)


def all_units(isa, most_forms=math.inf):
    """Every microkernel, and of each other file the forms that bring a new flag."""
    rows = microkernels.all_of(isa)
    found = [row.library("runtime/probe.c", isa) for row in rows if not row.header]
    for row in rows:
        widths = range(1, len(row.heights) + 1)
        found += (row.library(row.source, isa, bare=False, vectors=v) for v in widths)
    flags, forms = defaultdict(set), Counter()
    for unit in planned_units(isa):
        is_new = not forms[unit.source] or not flags[unit.source] >= set(unit.flags)
        if is_new and forms[unit.source] < most_forms:
            flags[unit.source].update(unit.flags)
            forms[unit.source] += 1
            found.append(unit)
    return found


def architecture_of(isa):
    return isa.needs[0] if isa.needs else HOST


def with_extras(isa):
    return isa.using(frozenset(isa.extras))


def compiled(command, unit, *mode):
    flags = [*BASE_FLAGS, *WARNINGS, *unit.all_flags, f"-I{KERNELS}", f"-I{KERNELS}/include"]
    arguments = [*command, *flags, *mode, str(KERNELS / unit.source), "-o", "-"]
    return subprocess.run(arguments, capture_output=True, text=True)


def _check(job):
    command, unit, is_read = job
    done = compiled((PRECOMPILING, *command), unit, "-S" if is_read else "-fsyntax-only")
    where = f"{command[0]} {unit.source} {' '.join(unit.all_flags)}"
    if done.returncode:
        return [f"{where}\n{done.stderr}"]
    # What plain C becomes is the compiler's choice, and SSE4.1 converts f16 in plain C.
    converts_f16 = unit.isa and unit.isa.name == "sse41" and "=DNNB_F16" in " ".join(unit.flags)
    is_tuned = unit.isa and unit.isa.name != "portable" and not converts_f16
    return [f"{where}: {each}" for each in spills.complaints(done.stdout)] if is_tuned else []


def _run_all(jobs):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [each for found in pool.map(_check, jobs) for each in found]


def _has_tiles(unit):
    text = (KERNELS / unit.source).read_text()
    return unit.isa and unit.isa.name != "portable" and ("_tile_" in text or "_tiles.h" in text)


def check(isas, is_quick=False):
    """Returns what is wrong. Code that an ISA shares with its base ISA is compiled only once. A
    quick check optimises only the files with tiles, and only with gcc."""
    isas, jobs, seen = list(isas), [], set()
    for isa in isas:
        architecture = architecture_of(isa)
        units = (*RUNTIME, *all_units(isa, QUICK_FORMS if is_quick else math.inf))
        for command in ((gcc_for(architecture),), ("clang", f"--target={architecture}-linux-gnu")):
            for unit in units:
                own = (
                    microkernels.find(isa, "int8").a_type
                    if any("S16" in flag for flag in unit.flags)
                    else None
                )
                # These sources differ from u8 only in the instruction that loads them.
                flags = tuple(re.sub("=DNNB_S(8|16)", "=DNNB_U8", each) for each in unit.flags)
                key = (command, unit.source, flags, unit.isa and isa.header, own)
                if is_quick:
                    is_wanted = command[0] != "clang" and _has_tiles(unit)
                else:
                    is_wanted = command[0] != "clang" or isa.name != "portable"
                is_read = is_wanted and key not in seen
                # An ISA's own macros can bring warnings, so each file is parsed under them.
                is_shared = is_quick and command[0] == "clang" and not isa.vector_isa
                parsed = (command, unit.source, unit.isa and (isa.header if is_shared else isa))
                if is_read or parsed not in seen:
                    jobs.append((command, unit, is_read))
                seen |= {key, parsed}
    unplanned = {str(path.relative_to(KERNELS)) for path in KERNELS.glob("*/*.c")}
    unplanned -= {unit.source for _, unit, _ in jobs}
    missed = [f"no problem of tests/isa/workload.py runs {each}" for each in sorted(unplanned)]
    return missed * (len(isas) == len(ISAS)) + _run_all(jobs)


def check_host():
    """Only the warnings that need no optimiser, which is quick enough for every edit."""
    units = (*RUNTIME, *all_units(detect_machine().isas()[-1], QUICK_FORMS))
    return _run_all((("gcc",), unit, False) for unit in units)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", action="store_true", help="only gcc's warnings, for this CPU")
    parser.add_argument("isas", nargs="*", default=list(ISAS))
    options = parser.parse_args()
    precompile_headers()
    isas = [with_extras(ISAS[name]) for name in options.isas]
    found = check_host() if options.host else check(isas)
    print("\n".join(found) or "no complaints")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
