from typing import Any

from dnnbench.backends.onednn.families import with_runtime_dims
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.core.errors import Unsupported
from dnnbench.core.tags import ANY
from dnnbench.ops.reorder.spec import ReorderProblem
from dnnbench.sets.importing.verbose_options import Line, Options

# The Compute Library's weights: a few outputs, and for bf16 some inputs, lie innermost.
_PACKED_ON_ARM = {
    form.format(outputs, inputs)
    for form in ("Ab{}a", "Ba{}b", "aCb{}c", "AB{}a{}b", "BA{}b{}a", "aCB{}c{}b", "AcdB{}a{}b")
    for outputs in (4, 8)
    for inputs in (2, 4)
}


class ReorderPrimitive(Primitive[ReorderProblem]):
    kinds = ("reorder",)
    takes_any_mask = True

    @staticmethod
    def read(line: Line) -> Options:
        src, dst = ends = line.needed("src", "dst")
        if any(each.tag == ANY or each.was_open or each.tag in _PACKED_ON_ARM for each in ends):
            raise Unsupported("it packs weights into a form that is oneDNN's own")
        tags = {"stag": "" if src.strides else src.tag, "dtag": "" if dst.strides else dst.tag}
        return line.ends() | tags | {"strides": f"{src.strides}:{dst.strides}"}

    def descriptor(self) -> Any:
        specs = (self.problem.tensors[name] for name in self.problem.ends)
        src, dst = (with_runtime_dims(spec, self.problem.runtime_mask) for spec in specs)
        return self.setup.reorder(
            self.setup.describe(src), self.setup.describe(dst), self.attributes
        )
