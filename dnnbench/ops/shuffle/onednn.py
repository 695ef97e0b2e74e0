from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.shuffle.spec import ShuffleProblem
from dnnbench.sets.importing.verbose_options import Line, Options


class ShufflePrimitive(Primitive[ShuffleProblem]):
    kinds = ("shuffle",)

    @staticmethod
    def read(line: Line) -> Options:
        options = line.ends()
        return options | {"dt": options["sdt"]}

    def descriptor(self) -> Any:
        return self.layer(self.problem.axis, self.setup.library.int64(self.problem.group))
