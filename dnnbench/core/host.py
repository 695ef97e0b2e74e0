"""The cores, caches, threads and memory of this process. Only here are /proc and /sys read."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dnnbench.core.errors import SetupError, at
from dnnbench.core.isa import Isa
from dnnbench.core.values import parse_integer

Choices = tuple[tuple[str, int], ...]

MOST_THREADS = 1024
OPENMP_LIMITS = ("OMP_THREAD_LIMIT", "OMP_MAX_ACTIVE_LEVELS")
# Cores of one kind differ a little in their highest clock.
_ALIKE_CAPACITY = 0.85
_CPUS = Path("/sys/devices/system/cpu")
_CGROUP = Path("/sys/fs/cgroup")
# Fields of a thread's stat, counted from the one after its name.
_STATE, _CPU = 0, 36
# Read at import, before OpenMP can pin this thread to one core.
ALLOWED_CPUS = frozenset(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Caches:
    """Bytes of one cache of each level. The defaults serve where Linux does not say."""

    l1: int = 32 << 10
    l2: int = 512 << 10
    l3: int = 8 << 20


@dataclass(frozen=True)
class Target:
    """What a plan is made for. `choices` come from tuning, and overrule the planner's own.
    `family` names the kind of CPU, if planners treat it apart."""

    isa: Isa
    threads: int
    caches: Caches
    choices: Choices = ()
    family: str = ""

    @property
    def all_l2(self) -> int:
        return self.caches.l2 * self.threads

    @property
    def all_l3(self) -> int:
        """Each chiplet or socket has a last cache of its own, and threads spread over them."""
        return self.caches.l3 * min(self.threads, _last_caches())

    @property
    def dependable_l3(self) -> int:
        """More than this comes partly from memory, since other programs share the cache."""
        return self.all_l3 // 2

    def chosen(self, knob: str, otherwise: int) -> int:
        return dict(self.choices).get(knob, otherwise)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its parents, since a limit on any of them holds."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUP / controllers / part for part in (group, *group.parents))


def _cpu_quota() -> float:
    quotas = [math.inf]
    for folder in _cgroup_folders("cpu"):
        words = _read(folder / "cpu.max").split() or [
            _read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")
        ]
        if words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


@cache
def _cores() -> list[list[int]]:
    """The allowed CPUs of each physical core."""
    by_core: dict[object, list[int]] = {}
    for cpu in sorted(ALLOWED_CPUS):
        siblings = _read(_CPUS / f"cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings or cpu, []).append(cpu)
    return list(by_core.values())


def physical_cores() -> int:
    return len(_cores())


def cpus_by_preference() -> list[int]:
    """One of each core, and then their siblings."""
    return [core[0] for core in _cores()] + [cpu for core in _cores() for cpu in core[1:]]


def usable_cores() -> int:
    return max(1, int(min(physical_cores(), _cpu_quota())))


def default_threads() -> int:
    """No more than OpenMP would grant under the user's variables, which only --threads
    overrides."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    with at("OMP_NUM_THREADS"):
        threads = parse_integer(asked, 1, MOST_THREADS) if asked else usable_cores()
    limit, levels = (os.environ.get(name, "").strip() for name in OPENMP_LIMITS)
    if levels.isdecimal() and int(levels) == 0:
        return 1
    return min(threads, int(limit) or threads) if limit.isdecimal() else threads


def uneven_cpus() -> Iterator[str]:
    """How the allowed CPUs differ from each other, where that makes timings vary."""
    folders = [_CPUS / f"cpu{cpu}" for cpu in ALLOWED_CPUS]
    # Arm gives each core a capacity. Intel's small cores have a performance counter of their own.
    small = _cpu_list(_read(_CPUS.parents[1] / "cpu_atom/cpus"))
    capacities = [int(_read(folder / "cpu_capacity") or 1) for folder in folders]
    if len({cpu in small for cpu in ALLOWED_CPUS}) > 1 or (
        min(capacities) < _ALIKE_CAPACITY * max(capacities)
    ):
        yield "the cores are of two kinds, fast and efficient; choose one kind with taskset -c"
    if len(nodes := {node.name for folder in folders for node in folder.glob("node*")}) > 1:
        yield f"the cores span {len(nodes)} NUMA nodes; choose one with numactl -N 0 -m 0"


def _cpu_list(text: str) -> set[int]:
    spans = (part.split("-") for part in text.split(",") if part)
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


@cache
def detect_caches() -> Caches:
    sizes = {}
    for folder in (_CPUS / f"cpu{min(ALLOWED_CPUS)}/cache").glob("index*"):
        size, level = _read(folder / "size"), _read(folder / "level")
        if size.endswith("K") and level in "123" and _read(folder / "type") != "Instruction":
            sizes[f"l{level}"] = int(size[:-1]) << 10
    return Caches(**sizes)


@cache
def _last_caches() -> int:
    folders = (each for cpu in ALLOWED_CPUS for each in (_CPUS / f"cpu{cpu}/cache").glob("index*"))
    return (
        len({_read(each / "shared_cpu_list") for each in folders if _read(each / "level") == "3"})
        or 1
    )


def _amount(text: str, key: str) -> int:
    return next((int(line.split()[1]) for line in text.splitlines() if line.startswith(key)), 0)


def available_memory() -> int:
    amounts = [_amount(_read(Path("/proc/meminfo")), "MemAvailable:") << 10]
    for folder in _cgroup_folders("memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        used = _read(folder / "memory.current") or _read(folder / "memory.usage_in_bytes")
        if limit.isdigit() and used.isdigit():
            # In cgroup v1 the usage counts the groups below too, and so do only the totals.
            statistics = _read(folder / "memory.stat")
            reclaimable = max(_amount(statistics, f"{of}inactive_file ") for of in ("", "total_"))
            amounts.append(int(limit) - int(used) + reclaimable)
    return min(amounts)


def shared_memory(name: str, size: int) -> int:
    """The descriptor of a zeroed file in memory, for a child process."""
    try:
        descriptor = os.memfd_create(name)
        os.ftruncate(descriptor, size)
    except OSError as error:
        hint = "; raise 'ulimit -f'" * (error.errno == errno.EFBIG)
        raise SetupError(f"cannot start a worker: {error.strerror}{hint}") from None
    return descriptor


def _thread_files(process: int, name: str) -> dict[int, str]:
    """By thread. Any of them, or the whole process, may just have ended."""
    folder = Path(f"/proc/{process}/task")
    with suppress(OSError):
        threads = os.listdir(folder)
        return {int(each): text for each in threads if (text := _read(folder / each / name))}
    return {}


def seconds_waited(process: int) -> float:
    """By all its threads so far: they could run, but something else had their core."""
    return sum(int(text.split()[1]) for text in _thread_files(process, "schedstat").values()) * 1e-9


def spread_threads() -> None:
    """Moves this process's running threads apart, before they are timed.

    When a stopped process goes on, Linux may wake two of its spinning threads on one core, and
    leave them there for longer than a slice. They are not pinned, since threads that they start
    would be too.
    """
    running, seen = {}, set()
    for thread, text in _thread_files(os.getpid(), "stat").items():
        fields = text.rpartition(")")[2].split()
        if fields[_STATE] == "R":
            running[thread] = int(fields[_CPU])
    if len(set(running.values())) == len(running):
        return
    free = [cpu for cpu in cpus_by_preference() if cpu not in running.values()]
    for thread, cpu in running.items():
        with suppress(OSError):
            allowed = os.sched_getaffinity(thread)
            if cpu in seen and (choices := [each for each in free if each in allowed]):
                free.remove(choices[0])
                os.sched_setaffinity(thread, choices[:1])
                os.sched_setaffinity(thread, allowed)
        seen.add(cpu)


def return_freed_memory() -> None:
    """The allocator would keep a model's worth, while another runtime takes its own."""
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
