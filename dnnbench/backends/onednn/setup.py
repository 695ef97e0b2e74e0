"""From a primitive descriptor to a run, with oneDNN's preferred layouts in our guarded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dnnbench.backends.base import FILTERED_OUT, Facts, Schedule
from dnnbench.backends.memory import HostRun, Memory
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.library import Library
from dnnbench.backends.onednn.threads import Stream
from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import NARROW
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.paths import KERNELS
from dnnbench.core.tags import resolve_tag, spell_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import round_up
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import TIMER, Launcher, runtime_function
from dnnbench.toolchain.tensors import Tensor
from dnnbench.toolchain.tree import kernel_tree

_PAGE = 4096


def type_code(dtype: str | None) -> int:
    if dtype and dtype not in api.TYPES:
        raise Unsupported(f"oneDNN has no data type {dtype}")
    return api.TYPES[dtype] if dtype else 0


class OneDnnRun(HostRun):
    """Each of the `calls` has a status."""

    def __init__(
        self, problem: Problem, impl: str, setup: "Setup", launcher: Launcher, calls: Sequence[Any]
    ) -> None:
        self._library, self._calls = setup.library, calls
        notes = ["oneDNN fell back on a reference kernel; ONEDNN_VERBOSE=dispatch says why."]
        facts = Facts(impl, notes=notes * ("ref" in impl), backend_isa=self._library.isa)
        super().__init__(problem, facts, launcher, setup.memory)

    def execute(self, schedule: Schedule = "usual") -> None:
        super().execute()
        for status in (call.status for call in self._calls if call.status != api.SUCCESS):
            raise KernelError(f"oneDNN failed with '{self._library.status_name(status)}'")


class Setup:
    """Collects the memory of one primitive, by the numbers of its arguments."""

    def __init__(
        self, library: Library, stream: Stream, inputs: Tensors, wanted: ImplFilter
    ) -> None:
        self.library, self.stream, self.inputs, self._wanted = library, stream, inputs, wanted
        self.memory = Memory(inputs)
        self.arguments: dict[int, Any] = {}
        # Of tensors that are parts of another problem's.
        self.addresses: dict[str, int] = {}
        # A descriptor reads its hint and its other arguments again for each next implementation.
        self._described: list[Any] = []

    def for_part(self, inputs: Tensors) -> "Setup":
        return Setup(self.library, self.stream, inputs, self._wanted)

    def describe(self, spec: TensorSpec | None) -> Any:
        if spec is None:
            return None
        library, head = self.library, (len(spec.dims), list(spec.dims), type_code(spec.dtype))
        if spec.strides:
            strides = list(spec.strides)
            return library.create(
                "memory_desc_create_with_strides", *head, strides, kind="memory_desc"
            )
        tag = "any" if spec.is_any else spell_tag(*resolve_tag(spec.tag, len(spec.dims)))
        if tag not in library.tags:
            raise Unsupported(f"oneDNN has no format tag {tag}")
        return library.create(
            "memory_desc_create_with_tag", *head, library.tags[tag], kind="memory_desc"
        )

    def descriptor(self, name: str, *arguments: Any, version: str = "") -> Any:
        """The first implementation's, whatever the user's filter says."""
        name = f"{name}_primitive_desc_create{version}"
        self._described.append(arguments)
        return self.library.create(name, self.library.engine, *arguments, kind="primitive_desc")

    def reorder(self, src: Any, dst: Any, attributes: Any = None) -> Any:
        """Its descriptor, which unlike the others takes an engine for each side."""
        arguments = src, self.library.engine, dst, self.library.engine, attributes
        return self.library.create(
            "reorder_primitive_desc_create", *arguments, kind="primitive_desc"
        )

    def query(self, descriptor: Any, what: str, ctype: str) -> Any:
        answer = self.library.ffi.new(f"{ctype} *")
        self.library.call("primitive_desc_query", descriptor, api.QUERIES[what], 0, answer)
        return answer[0]

    def choose_impl(self, descriptor: Any) -> str:
        """Moves the descriptor on to the first implementation that the user's filter takes."""
        while True:
            impl = str(self.library.ffi.string(self.query(descriptor, "impl", "char *")).decode())
            if self._wanted.accepts(impl):
                return impl
            if self.library.functions.dnnl_primitive_desc_next_impl(descriptor) != api.SUCCESS:
                raise Unsupported(FILTERED_OUT)

    def _chosen(self, descriptor: Any, argument: int) -> Any:
        query = self.library.functions.dnnl_primitive_desc_query_md
        return query(descriptor, api.QUERIES["argument"], argument)

    def _size(self, described: Any) -> int:
        return int(self.library.functions.dnnl_memory_desc_get_size(described))

    def _layout(self, described: Any, dims: Dims) -> Layout:
        def ask(what: str, ctype: str) -> Any:
            answer = self.library.ffi.new(f"{ctype} *")
            self.library.call("memory_desc_query", described, api.QUERIES[what], answer)
            return answer[0]

        count = ask("block_count", "int")
        strides, sizes, blocked = (
            ask(what, "int64_t *") for what in ("strides", "block_sizes", "block_dims")
        )
        blocks = tuple((blocked[level], sizes[level]) for level in range(count))
        return Layout(dims, tuple(strides[dim] for dim in range(len(dims))), blocks)

    def _wrap(self, described: Any, address: int) -> Any:
        library = self.library
        handle = library.ffi.cast("void *", address)
        return library.create("memory_create", described, library.engine, handle, kind="memory")

    def bind(self, descriptor: Any, argument: int, spec: TensorSpec) -> None:
        """Gives the primitive a tensor, in the layout that it chose if the user left that open."""
        is_chosen = spec.is_any and spec.elements
        described = self._chosen(descriptor, argument) if is_chosen else None
        if described is None or not self._size(described):
            spec = replace(spec, tag="abx") if spec.is_any else spec
            described, layout = self.describe(spec), spec.layout()
        elif not spec.is_written and spec.name.endswith("wei") and spec.dtype not in NARROW:
            self._bind_weights(described, argument, spec)
            return
        else:
            layout = self._layout(described, spec.dims)
        address = self.addresses.get(spec.name) or self.memory.tensor(spec, layout).address
        self.arguments[argument] = self._wrap(described, address)

    def _bind_weights(self, described: Any, argument: int, spec: TensorSpec) -> None:
        """oneDNN packs them itself, since its packed form may hold more than a layout tells.
        That of a narrow type does not, and oneDNN lacks reorders to it."""
        plain, values = self.describe(replace(spec, tag="abx")), Tensor(spec, spec.layout())
        values.write(self.inputs[spec.name])
        buffer = self.memory.allocate(spec.name, self._size(described), is_weights=True)
        packed = self.arguments[argument] = self._wrap(described, buffer.address)
        ends = {
            api.ARGUMENTS["src"]: self._wrap(plain, values.address),
            api.ARGUMENTS["dst"]: packed,
        }
        self.launcher(self.reorder(plain, described), ends)[0].call()
        buffer.seal()

    def bind_unchecked(self, argument: int, spec: TensorSpec) -> None:
        """Room for an output that the problem does not have."""
        buffer = self.memory.allocate(spec.name, spec.bytes)
        self.arguments[argument] = self._wrap(self.describe(spec), buffer.address)

    def bind_opaque(self, descriptor: Any, name: str) -> None:
        """The scratchpad or workspace, if the primitive has one."""
        described = self._chosen(descriptor, api.ARGUMENTS[name])
        if not described or not self._size(described):
            return
        allocate = self.memory.scratch if name == "scratchpad" else self.memory.allocate
        buffer = allocate(name, round_up(self._size(described), _PAGE))
        self.arguments[api.ARGUMENTS[name]] = self._wrap(described, buffer.address)

    def launcher(self, descriptor: Any, arguments: Mapping[int, Any]) -> tuple[Launcher, Any]:
        library, ffi = self.library, kernel_tree(KERNELS).ffi
        primitive = library.create("primitive_create", descriptor, kind="primitive")
        array = library.ffi.new("argument[]", list(arguments.items()))
        pointers = {
            "execute": library.functions.dnnl_primitive_execute,
            "wait": library.functions.dnnl_stream_wait,
            "primitive": primitive,
            "stream": self.stream.handle,
            "arguments": array,
        }
        call = ffi.new(
            "dnnb_onednn_call *", {k: ffi.cast("void *", v) for k, v in pointers.items()}
        )
        call.argument_count = len(array)
        owned = (primitive, array, dict(arguments), self.memory, self._described)
        function = runtime_function(TIMER, "dnnb_run_onednn")
        return Launcher(function, call, owned, self.stream.team), call
