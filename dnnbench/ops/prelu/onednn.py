from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.prelu.spec import PreluProblem
from dnnbench.sets.importing.verbose_options import Line, Options


class PreluPrimitive(Primitive[PreluProblem]):
    kinds = ("prelu",)

    @staticmethod
    def read(line: Line) -> Options:
        data, slopes = line.needed("src", "wei")
        types, tags = f"{data.dtype}:{slopes.dtype}", f"{data.tag}:{slopes.wanted_tag}"
        return {"dir": line.direction, "sdt": types, "stag": tags}

    def descriptor(self) -> Any:
        data, slopes = self.described("src", "wei")
        if self.problem.is_forward:
            return self.create("_forward", self.kind, data, slopes, data)
        return self.create("_backward", data, slopes, data, slopes, data)
