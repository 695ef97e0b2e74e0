"""A GGUF file as llama.cpp runs it, with its defaults and through its C API."""

import ctypes
import struct
import weakref
from functools import cache
from typing import Any

import numpy as np

from dnnbench.backends.ggml.library import Library, call
from dnnbench.backends.timer import Executable
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import KernelError, Unsupported, shorten
from dnnbench.models.problem import ModelProblem

NodeCallback = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_bool, ctypes.c_void_p)
# The fields of llama_context_params move between releases, but the callback and its data have
# always come just before the types of the keys and the values, which are f16 by default.
_AROUND_THE_CALLBACK = struct.pack("PPii", 0, 0, 1, 1)
_SIZES = struct.Struct("II")
_NO_DEVICES = ctypes.c_void_p()


class _Parameters(ctypes.Structure):
    """Either struct of parameters, with room to grow."""

    _fields_ = (("words", ctypes.c_uint64 * 128),)


class _Batch(ctypes.Structure):
    _fields_ = (("tokens", ctypes.c_int32), ("pointers", ctypes.c_void_p * 6))


@cache
def _functions(library: Library) -> Any:
    try:
        functions = ctypes.CDLL(str(library.folder / "libllama.so"))
    except OSError as error:
        raise Unsupported(f"a whole model needs libllama.so beside ggml: {error}") from None
    call(functions.llama_log_set, library.logger, None)
    call(functions.llama_backend_init)
    return functions


class LlamaModel:
    """Calling it calls the function of that name, after the prefix llama_."""

    def __init__(self, library: Library, problem: ModelProblem) -> None:
        self._library, self._functions, self.problem = library, _functions(library), problem
        library.errors.clear()
        parameters = self.defaults("model")
        # Its first field lists the devices to offload to, which would otherwise be all GPUs.
        parameters.words[0] = ctypes.addressof(_NO_DEVICES)
        self.handle = self.checked(self("model_load_from_file", bytes(problem.path), parameters))
        weakref.finalize(self, call, self._functions.llama_model_free, self.handle).atexit = False
        self.vocabulary = ctypes.c_int32(
            self("vocab_n_tokens", self("model_get_vocab", self.handle))
        ).value
        # The cache after the tokens of --context, which take long to compute.
        self.cached: Any = None

    def __call__(self, name: str, *arguments: Any) -> int:
        return call(getattr(self._functions, f"llama_{name}"), *arguments)

    def checked(self, result: int) -> int:
        if not result:
            cause = next(iter(self._library.errors), "it gave no reason")
            raise Unsupported(f"llama.cpp: {shorten(cause, 300)}")
        return result

    def defaults(self, kind: str) -> Any:
        function = getattr(self._functions, f"llama_{kind}_default_params")
        function.restype = _Parameters
        return function()


class LlamaRun(Executable):
    """Each call takes the same new tokens, after the same cached ones."""

    def __init__(self, model: LlamaModel, threads: int, seed: int, callback: Any = None) -> None:
        sizes = model.problem.named_dims()
        self._model, self._cached, self._callback = model, sizes["context"], callback
        count, parameters = self._cached + sizes["tokens"], model.defaults("context")
        raw = memoryview(parameters).cast("B")
        _SIZES.pack_into(raw, 0, count, max(count, _SIZES.unpack_from(raw)[1]))
        if callback:
            if bytes(raw).count(_AROUND_THE_CALLBACK) != 1:
                raise Unsupported(
                    "this llama.cpp's parameters have no callback where it used to be"
                )
            address = ctypes.cast(callback, ctypes.c_void_p).value
            struct.pack_into("P", raw, bytes(raw).index(_AROUND_THE_CALLBACK), address)
        self._context = model.checked(model("init_from_model", model.handle, parameters))
        weakref.finalize(self, model, "free", self._context).atexit = False
        model("set_n_threads", self._context, threads, threads)
        self._memory = model("get_memory", self._context)
        tokens = np.random.default_rng(seed).integers(0, max(1, model.vocabulary), count, np.int32)
        self._new = tokens[self._cached :]
        if self._cached:
            self._fill_cache(tokens[: self._cached])

    def _decode(self, tokens: Array) -> None:
        status = self._model("decode", self._context, _Batch(len(tokens), (tokens.ctypes.data,)))
        self._model.checked(not ctypes.c_int32(status).value)
        self._model("synchronize", self._context)

    def _fill_cache(self, tokens: Array) -> None:
        model, context = self._model, self._context
        if model.cached:
            model.checked(model("state_seq_set_data", context, model.cached, len(model.cached), 0))
            return
        self._decode(tokens)
        model.cached = ctypes.create_string_buffer(model("state_seq_get_size", context, 0))
        model("state_seq_get_data", context, model.cached, len(model.cached), 0)

    def run(self) -> None:
        is_dropped = self._model("memory_seq_rm", self._memory, 0, self._cached, -1) & 0xFF
        if not is_dropped:
            raise Unsupported("llama.cpp cannot take this model's state back; try --context 0")
        self._decode(self._new)

    def outputs(self) -> Tensors:
        """The last token's logits."""
        address = self._model.checked(self._model("get_logits_ith", self._context, -1))
        logits = np.array((ctypes.c_float * self._model.vocabulary).from_address(address))
        if np.isnan(logits).any():
            raise KernelError("its logits hold NaN")
        return {"logits": logits}
