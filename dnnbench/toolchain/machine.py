"""What the CPU under this process can run. Emulators do not change /proc/cpuinfo, so C asks it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from dnnbench.core.errors import SetupError, unknown
from dnnbench.core.host import Caches, Target, detect_caches
from dnnbench.core.isa import ISAS, Isa
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.compiler import find_compiler
from dnnbench.toolchain.tree import Unit, kernel_tree

_FAMILIES = ("zen2", "zen3", "zen4", "zen5")


@dataclass(frozen=True)
class Machine:
    cpu: str
    host: str
    compiler: str
    features: frozenset[str]
    caches: Caches
    emulated: bool
    family: str = ""

    def isas(self) -> list[Isa]:
        """Those that run here, the best last."""
        return [isa.using(self.features) for isa in ISAS.values() if not isa.missing(self.features)]

    def isa(self, name: str) -> Isa:
        if name not in ISAS:
            raise unknown("ISA", name, (*ISAS, "all"))
        if reason := ISAS[name].missing(self.features):
            here = ", ".join(isa.name for isa in self.isas())
            raise SetupError(f"ISA {name} cannot run here: {reason}. These can: {here}")
        return ISAS[name].using(self.features)

    def best_isa(self, onednn_cap: str | None = None) -> Isa:
        return [isa for isa in self.isas() if isa.is_within(onednn_cap)][-1]

    def targets(
        self, names: Sequence[str], thread_counts: Sequence[int], onednn_cap: str | None = None
    ) -> list[Target]:
        """Without names, for the best ISA within the cap."""
        isas = [
            isa for name in names for isa in (self.isas() if name == "all" else [self.isa(name)])
        ]
        chosen = dict.fromkeys(isas or [self.best_isa(onednn_cap)])
        return [
            Target(isa, threads, self.caches, family=self.family)
            for isa in chosen
            for threads in thread_counts
        ]


def _emulated_features() -> set[str] | None:
    """What DNNBENCH_EMULATE adds: the ISAs or features that the compiler in CC emulates."""
    names = os.environ.get("DNNBENCH_EMULATE")
    if not names:
        return None
    return {
        need for name in names.split(",") for need in (ISAS[name].needs if name in ISAS else [name])
    }


@cache
def detect_machine() -> Machine:
    tree = kernel_tree(KERNELS)
    cpu = tree.ffi.new("dnnb_cpu *")
    tree.function(Unit("runtime/cpu.c"), "dnnb_detect_cpu")(cpu)
    features = {name for name in dir(cpu.features) if getattr(cpu.features, name)}
    emulated = _emulated_features()
    return Machine(
        cpu=tree.ffi.string(cpu.name).decode(errors="replace").strip(),
        host=os.uname().nodename,
        compiler=find_compiler().version,
        features=frozenset(features | (emulated or set())),
        caches=detect_caches(),
        emulated=bool(cpu.emulated) or emulated is not None,
        family=next((name for name in _FAMILIES if getattr(cpu, f"is_{name}")), ""),
    )
