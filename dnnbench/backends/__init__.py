"""The implementations that can run a problem. Each is imported only when asked for."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from dnnbench.core.errors import InputError
from dnnbench.core.host import Target
from dnnbench.core.values import parse_word

if TYPE_CHECKING:
    from dnnbench.backends.base import Backend

BACKENDS = ("onednn", "onnxruntime", "torch", "openvino", "ggml", "opencl", "native", "plugin")
# They run the function of a definition, for `dnnbench op`.
OF_A_DEFINITION = ("reference", "torch.compile")
# Those that run model files, with the format that each reads. Each is the name of its extra.
RUNTIMES = {"openvino": "onnx", "onnxruntime": "onnx", "ggml": "gguf"}
_PACKAGES = {"ggml": "llama_cpp"}


@dataclass(frozen=True)
class BackendSpec:
    """`flags` are a plug-in's, and `folder` is where its paths start."""

    typed: str
    kind: str
    argument: str
    takes_tuning: bool = True
    flags: tuple[str, ...] = ()
    folder: str = ""
    seconds_to_load: float = 0

    @property
    def is_peer(self) -> bool:
        """Whether it is another's library, with threads and an ISA of its own."""
        return self.kind not in ("native", "plugin", *OF_A_DEFINITION)

    @property
    def runs_models(self) -> bool:
        return self.kind in RUNTIMES

    @property
    def model_format(self) -> str:
        return RUNTIMES.get(self.kind, "")

    @property
    def is_python(self) -> bool:
        is_file = self.kind == "plugin" and self.argument.endswith(".py")
        return is_file or self.kind in OF_A_DEFINITION

    def open(self, target: Target) -> "Backend":
        """A peer's library is loaded before numpy: conda-forge's libdnnl needs its own
        libstdc++."""
        if self.kind in ("plugin", *OF_A_DEFINITION):
            from dnnbench.backends.plugin import open_plugin

            return open_plugin(self, target)
        if self.is_peer:
            import_module(f"{__name__}.{self.kind}").preload(self.argument, target)
        module = import_module(f"{__name__}.{self.kind}.backend")
        backend: Backend = module.open_backend(self.argument, target)
        return backend


def installed_runtimes(formats: Collection[str] = ("onnx", "gguf")) -> tuple[BackendSpec, ...]:
    kinds = (kind for kind, own in RUNTIMES.items() if own in formats)
    return tuple(
        BackendSpec(kind, kind, "") for kind in kinds if find_spec(_PACKAGES.get(kind, kind))
    )


def parse_backends(text: str) -> tuple[BackendSpec, ...]:
    specs = []
    for typed in map(str.strip, text.split(",")):
        kind, colon, argument = typed.partition(":")
        if colon and not argument:
            raise InputError(f"backend {typed!r} has nothing after its colon")
        specs.append(
            BackendSpec(typed, parse_word("backend", kind, (*BACKENDS, *OF_A_DEFINITION)), argument)
        )
    return tuple(specs)
