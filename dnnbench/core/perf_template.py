"""The grammar of benchdnn's --perf-template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dnnbench.core.errors import InputError, unknown

NUMBERS = (
    "time", "ops", "flops", "ibytes", "obytes", "iobytes", "bw", "ctime", "cptime", "cpdtime",
    "clocks", "freq", "idx", "mb",
)  # fmt: skip
_TEXTS = ("prb", "desc", "DESC", "name", "impl", "engine", "driver", "dir", "attr", "sdt", "stag")
_DEFAULT = "perf,%engine%,%impl%,%name%,%prb%,%Gops%,%+ctime%,%-time%,%-Gflops%,%0time%,%0Gflops%"
_STATISTICS = {"": "", "-": "min_", "0": "avg_", "+": "max_"}


@dataclass(frozen=True)
class Token:
    """`statistic` is -, 0 or + for the least, mean or greatest time, and `unit` K, M or G."""

    statistic: str
    unit: str
    name: str

    @property
    def heading(self) -> str:
        return _STATISTICS[self.statistic] + self.unit + self.name


@dataclass(frozen=True)
class Template:
    text: str
    parts: tuple[str | Token, ...]


def parse_template(typed: str, own: Sequence[str]) -> Template:
    """`own` are the driver's tokens, in the order of the template csv."""
    columns = "".join(f"%{name}%," for name in (*own, "attr"))
    named = {"": _DEFAULT, "def": _DEFAULT, "csv": _DEFAULT.replace("%prb%", f"{columns}%desc%")}
    text = named.get(typed, typed)
    pieces = text.split("%")
    if len(pieces) % 2 == 0:
        raise InputError("a % is left open")
    parts: list[str | Token] = []
    for position, piece in enumerate(pieces):
        match = re.fullmatch(r"([-0+]?)([KMG]?)(.*)", piece, re.DOTALL)
        if position % 2 == 0 or match is None:
            parts.append(piece)
        elif match[3] in (*NUMBERS, *_TEXTS, *own):
            parts.append(Token(*match.groups()))
        else:
            raise unknown("template token", piece, (*NUMBERS, *_TEXTS, *own))
    return Template(text, tuple(parts))
