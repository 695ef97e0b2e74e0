"""The grammar of benchdnn's --perf-template."""

import re
from dataclasses import dataclass

from dnnbench.core.errors import InputError, unknown

NUMBERS = (
    "time", "ops", "flops", "ibytes", "obytes", "iobytes", "bw", "ctime", "cptime", "cpdtime",
    "clocks", "freq", "idx", "mb",
)  # fmt: skip
_TEXTS = ("prb", "desc", "DESC", "name", "impl", "engine", "driver", "dir", "attr")
_DRIVER_TEXTS = {
    "conv": ("sdt", "stag", "wtag", "dtag", "alg"),
    "deconv": ("sdt", "stag", "wtag", "dtag", "alg"),
    "ip": ("sdt", "stag", "wtag", "dtag"),
    "matmul": ("sdt", "stag", "wtag", "dtag"),
    "bnorm": ("dt", "tag", "flags"),
    "prelu": ("sdt", "stag"),
    "pool": ("sdt", "tag", "alg"),
    "softmax": ("sdt", "ddt", "stag", "dtag", "alg", "axis"),
    "lnorm": ("dt", "tag", "stat_tag", "flags"),
    "gnorm": ("dt", "tag", "flags"),
    "eltwise": ("dt", "tag", "alg"),
    "binary": ("sdt", "ddt", "stag", "dtag", "alg"),
    "reorder": ("sdt", "ddt", "stag", "dtag", "flags"),
    "reduction": ("sdt", "ddt", "stag", "dtag", "alg"),
    "resampling": ("sdt", "ddt", "tag", "alg"),
}
# These are not columns of `csv`.
_OTHER_TEXTS = {"lnorm": ("sdt", "stag"), "gnorm": ("sdt", "stag")}
_WITHOUT_DIRECTION = ("matmul", "binary", "reorder", "reduction")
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


def parse_template(typed: str, driver: str) -> Template:
    own = _DRIVER_TEXTS.get(driver, ())
    direction = () if driver in _WITHOUT_DIRECTION else ("dir",)
    columns = "".join(f"%{name}%," for name in (*direction, *own, "attr"))
    named = {"": _DEFAULT, "def": _DEFAULT, "csv": _DEFAULT.replace("%prb%", f"{columns}%desc%")}
    text = named.get(typed, typed)
    own += _OTHER_TEXTS.get(driver, ())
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
