import re
from typing import Any

from dnnbench.backends.onednn.families import NormPrimitive
from dnnbench.ops.bnorm.spec import BnormProblem
from dnnbench.sets.importing.verbose_options import Line, Options

_NUMBERED_FLAGS = ("G", "CH", "R")


class BnormPrimitive(NormPrimitive[BnormProblem]):
    kinds = ("batch_normalization",)
    forward_only = ("shift", "src_add")
    unused = {"diff_scale": "C", "diff_shift": "H"}

    @staticmethod
    def read(line: Line) -> Options:
        (data,), flags = line.needed("src"), line.extra.removeprefix("flags:")
        if re.fullmatch(r"[0-9]{1,3}", flags):
            flags = "".join(each for n, each in enumerate(_NUMBERED_FLAGS) if int(flags) >> n & 1)
        strides = f"{data.strides}:{data.strides}"
        layout = {"strides": strides} if data.strides else {"tag": data.tag}
        return {"dir": line.direction, "dt": data.dtype, "flags": flags, **layout}

    def descriptor(self) -> Any:
        return self.normalization()
