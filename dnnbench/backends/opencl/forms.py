"""What a device allows, the forms that the kernels can take on it, and their source text.

The vector form has one work-item, since PoCL keeps each one's sums in memory across barriers.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from dnnbench.core.errors import SetupError
from dnnbench.core.paths import KERNELS

FORMS = ("vector", "lanes", "subgroup", "mma", "baseline")
# The one size that every Intel GPU has.
_SUB_GROUP_SIZE = 16
_LANES = 8
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Limits:
    """`items` are the most work-items of a group along its first two dimensions."""

    work_group: int
    items: tuple[int, int]
    local_bytes: int
    allocation_bytes: int
    global_bytes: int
    compute_units: int


@dataclass(frozen=True)
class Abilities:
    """`dot` is the device's own 4-way dot product, `khr` or `dp4a`, or else `plain`. One that
    `has_mma` has NVIDIA's tensor cores for bytes."""

    is_cpu: bool
    dot: str
    has_sub_group_reads: bool
    has_mma: bool = False


@dataclass(frozen=True)
class Form:
    """`lanes` work-items share a panel of channels, and each holds vectors of `width` of them."""

    name: str
    dot: str
    width: int
    lanes: int
    has_mma: bool = False

    @property
    def operand_bytes(self) -> int:
        """What four channels take, of weights or in local memory."""
        return 8 if self.dot == "pairs" else 4

    def __str__(self) -> str:
        if self.name == "mma":
            return "mma" if self.has_mma else "mma_emulated"
        return self.name if self.dot in ("pairs", "plain") else f"{self.name}_{self.dot}"


def choose_form(name: str, abilities: Abilities) -> Form:
    """CPU runtimes emulate sub-groups and dot products, at a tenth of their vectors' speed."""
    if not name:
        on_a_gpu = "subgroup" if abilities.has_sub_group_reads else "lanes"
        name = "vector" if abilities.is_cpu else "mma" if abilities.has_mma else on_a_gpu
    if name == "mma" and not (abilities.has_mma or abilities.has_sub_group_reads):
        raise SetupError("the mma form needs an NVIDIA GPU of compute capability 8.0 or later")
    if name == "subgroup" and not abilities.has_sub_group_reads:
        raise SetupError("the subgroup form needs cl_intel_subgroups, which this device lacks")
    return {
        "vector": Form(name, "pairs", 8, 1),
        "lanes": Form(name, abilities.dot, 4, _LANES, abilities.has_mma),
        "subgroup": Form(name, abilities.dot, 4, _SUB_GROUP_SIZE),
        "mma": Form(name, abilities.dot, 4, _LANES, abilities.has_mma),
        "baseline": Form(name, "plain", 1, 1),
    }[name]


Constants = dict[str, object]


def form_constants(form: Form, dtype: str) -> Constants:
    return {
        "WIDTH": form.width, "LANES": form.lanes, f"DOT_{form.dot.upper()}": 1,
        "SRC_IS_SIGNED": int(dtype == "s8"), "HAS_MMA": int(form.has_mma),
        **({"SUB_GROUP_READS": 1} if form.name == "subgroup" else {}),
    }  # fmt: skip


@cache
def _source_text(name: str) -> str:
    """With its includes in place, each once. Runtimes differ in how they search for them."""
    seen = set()

    def expanded(file: str) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = (KERNELS / "opencl" / file).read_text()
        return _INCLUDE.sub(lambda match: expanded(match[1]), text)

    return expanded(name)


def program_text(name: str, constants: Mapping[str, object]) -> str:
    lines = (f"#define {key} {value}\n" for key, value in constants.items())
    return "".join(lines) + _source_text(name)
