"""What the programs in f64 share; see doubles/doubles_api.h."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dnnbench.core.arrays import even_cuts
from dnnbench.core.layout import Layout
from dnnbench.native.implementation import Implementation, NativeDriver
from dnnbench.native.loops.map import add_map
from dnnbench.native.loops.results import MemoryBound, P, as_f32
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.program import Fields, Place, Program


def add_flat_step(program: Program, kernel: str, elements: int, fields: Fields) -> None:
    tasks, unit = task_count(elements, program.target), program.unit(f"doubles/{kernel}.c")
    fields = {**fields, "cuts": even_cuts(elements, tasks)}
    name = f"doubles_{kernel}"
    program.launch(unit, name, f"{name}_args", fields, tasks)


def _convert(program: Program, doubles: Place, floats: Place, widens: bool) -> None:
    fields = {"doubles": doubles.address, "floats": floats.address, "widens": widens}
    add_flat_step(program, "convert", doubles.layout.size, fields)


class InDoubles(MemoryBound[P]):
    """For a problem with a tensor in f64. Its other tensors are converted by way of f32."""

    @property
    def layout(self) -> Layout:
        return self.spec(0).layout()

    def why_not(self) -> str | None:
        attributes, layout = self.problem.attributes, self.layout
        if attributes.post_ops or attributes.scales:
            return "f64 is implemented without post-ops and scales"
        layouts = (spec.layout(layout) for spec in self.problem.tensors.values())
        is_whole = layout.is_dense and layout.padded_dims == layout.dims
        if not (is_whole and all(map(layout.coincides_with, layouts))):
            return "f64 is implemented for tensors of one layout, without padding or gaps"
        return None

    def read(self, program: Program, name: str) -> int:
        given = program.place(self.problem.tensors[name], self.layout)
        if given.dtype == "f64":
            return given.address
        copy = program.temporary(f"{name} as f64", given.layout, "f64")
        _convert(program, copy, as_f32(program, name, given), widens=True)
        program.notes.append(f"The time includes converting {name} to f64.")
        return copy.address

    @contextmanager
    def written(self, program: Program) -> Iterator[int]:
        """Where the steps that are added inside should write the result."""
        given = program.place(self.spec(1), self.layout)
        if given.dtype == "f64":
            yield given.address
            return
        copy = program.temporary("the results as f64", given.layout, "f64")
        yield copy.address
        if given.dtype == "f32":
            _convert(program, copy, given, widens=False)
        else:
            floats = program.temporary("the results as f32", given.layout, "f32")
            _convert(program, copy, floats, widens=False)
            add_map(program, floats, (), given)
        program.notes.append("The time includes converting the results from f64.")


class DriverWithDoubles(NativeDriver[P]):
    def __init__(self, usual: type[MemoryBound[P]], in_doubles: type[InDoubles[P]]) -> None:
        super().__init__(usual)
        self._in_doubles = in_doubles

    def implementations(self, problem: P) -> Sequence[type[Implementation[P]]]:
        return [self._in_doubles] if problem.has_f64 else super().implementations(problem)
