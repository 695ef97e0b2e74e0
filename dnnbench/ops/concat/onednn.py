from typing import Any, TypeVar

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.concat.inputs import ManyInputsProblem
from dnnbench.ops.concat.spec import ConcatProblem
from dnnbench.sets.importing.verbose_options import Line, Options

P = TypeVar("P", bound=ManyInputsProblem)
_FIRST_INPUT = 1024


class ManyInputsPrimitive(Primitive[P]):
    @staticmethod
    def read(line: Line) -> Options:
        """With the type of each input."""
        options = line.ends()
        inputs = [tensor for name, tensor in line.tensors.items() if name.startswith("src")]
        types, tags = (":".join(getattr(each, f) for each in inputs) for f in ("dtype", "tag"))
        return options | {"sdt": types, "stag": tags}

    def argument(self, name: str) -> int | None:
        number = name.removeprefix("m").removeprefix("src")
        return _FIRST_INPUT + int(number) if number.isdigit() else super().argument(name)

    def joined(self, parameter: Any) -> Any:
        """Its descriptor. `parameter` follows the number of inputs."""
        inputs = [self.setup.describe(spec) for spec in self.problem.sources]
        array = self.setup.library.ffi.new("void *[]", inputs)
        return self.create("", *self.described("dst"), len(inputs), parameter, array)


class ConcatPrimitive(ManyInputsPrimitive[ConcatProblem]):
    kinds = ("concat",)

    @staticmethod
    def read(line: Line) -> Options:
        line.shape = line.shape.partition(" ")[0]  # Older lines end with dst.
        return ManyInputsPrimitive.read(line) | {"sdt": line.ends()["sdt"]}

    def descriptor(self) -> Any:
        return self.joined(self.problem.axis)
