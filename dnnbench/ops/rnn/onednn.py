from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.tags import ANY
from dnnbench.ops.rnn.options import DIRECTIONS, LSTM, RNN, TYPES, Types
from dnnbench.ops.rnn.spec import QUANTIZATION, RnnProblem
from dnnbench.sets.importing.verbose_options import Line, Options

# In the order in which a descriptor takes them.
_ARGUMENTS = {
    "src": 1, "src_iter": 2, "src_iter_c": 3, "attention": 4, "wei": 33, "iter_wei": 34,
    "peephole": 35, "projection_wei": 36, "bias": 41, "dst": 17, "dst_iter": 18, "dst_iter_c": 19,
}  # fmt: skip
_OF_AN_LSTM = ("src_iter_c", "dst_iter_c", "peephole", "projection_wei")
_OF_A_GRADIENT, _OVERWRITES, _BY_GATE_AND_CHANNEL = 128, 1, 24
_LOGGED_DIRECTIONS = (
    "unidirectional_left2right",
    "unidirectional_right2left",
    "bidirectional_concat",
    "bidirectional_sum",
)


class RnnPrimitive(Primitive[RnnProblem]):
    kinds = ("rnn",)

    @staticmethod
    def read(line: Line) -> Options:
        src, dst, weights = line.needed("src_layer", "dst_layer", "wei_layer")
        named = dict(word.partition(":")[::2] for word in line.extra.split())
        if named.get("direction") not in _LOGGED_DIRECTIONS:
            raise InputError("the line has no direction")
        states, cell = (line.tensors.get(name, src).dtype for name in ("src_iter", "bia"))
        types = Types(
            src.dtype, states, dst.dtype, weights.dtype, "f32" if weights.dtype == "s8" else cell
        )
        if types not in TYPES.values():
            raise Unsupported(f"no --cfg has these types: {' '.join(types)}")
        activation = named.get("activation", "undef").removeprefix("eltwise_").upper()
        return {
            "dir": line.direction, "dt": next(n for n, each in TYPES.items() if each == types),
            "tag": f"{src.tag}:{ANY}:{dst.tag}", "alg": named.get("alg", "").upper(),
            "direction": DIRECTIONS[_LOGGED_DIRECTIONS.index(named["direction"])],
            "activation": activation.replace("UNDEF", "RELU"), "flags": named.get("flags", ""),
            "with-peephole": str("wei_peephole" in line.tensors),
            "with-projection": str("wei_proj" in line.tensors),
        }  # fmt: skip

    @staticmethod
    def explain_failure(problem: RnnProblem) -> str | None:
        if "AUGRU" in problem.algorithm and not problem.is_forward:
            return "oneDNN's backward AUGRU is the gradient only where the attention is 0"
        if problem.types.src == "s8" and problem.types.dst == "f32":
            return "without AMX, oneDNN makes zeros of the negative results of s8"
        return None

    def argument(self, name: str) -> int | None:
        return _ARGUMENTS[name.removeprefix("diff_")] + _OF_A_GRADIENT * name.startswith("diff_")

    def add_attributes(self) -> None:
        if self.problem.is_int8:
            library, scales = self.setup.library, self.problem.weight_scales()
            count, mask = library.int64(len(scales)), _BY_GATE_AND_CHANNEL * (len(scales) > 1)
            self.builder.set("rnn_data_qparams", *QUANTIZATION[self.problem.types.src])
            self.builder.set("rnn_weights_qparams", count, mask, library.ffi.new("float[]", scales))

    def _specs(self) -> Any:
        """A backward pass also takes the forward one's results."""
        return {**self.problem.forward_pass.tensors, **self.problem.tensors}

    def descriptor(self) -> Any:
        problem, specs, algorithm = self.problem, self._specs(), self.problem.algorithm
        optional = ("attention",) if algorithm == LSTM else ("attention", *_OF_AN_LSTM)
        names = [name for name in _ARGUMENTS if name in specs or name not in optional]
        names += [f"diff_{name}" for name in names] * (not problem.is_forward)
        head = [self.kind]
        tail: list[Any] = [_OVERWRITES * ("O" in problem.flags and not problem.is_forward)]
        if algorithm == RNN:
            head.append(api.ELTWISE[problem.activation.lower()])
            tail += [problem.slope, 0.0]
        tensors = [self.setup.describe(specs.get(name)) for name in names]
        tail += [self.attributes] if problem.is_forward else [self._hint, self.attributes]
        name = algorithm.lower() if algorithm == RNN else algorithm.lower().removeprefix("vanilla_")
        return self.setup.descriptor(
            f"{name}_{'forward' if problem.is_forward else 'backward'}", *head,
            1 + DIRECTIONS.index(problem.order), *tensors, *tail,
        )  # fmt: skip

    def _fill_workspace(self) -> None:
        """The forward pass wants its weights in another layout, and its results are kept."""
        setup, specs = self.setup, self.problem.forward_pass.tensors
        backward = dict(setup.arguments)
        for name, spec in specs.items():
            if spec.is_written or (name.endswith("wei") and spec.is_any):
                setup.bind(self._hint, _ARGUMENTS[name], spec)
        setup.bind_opaque(self._hint, "scratchpad")
        setup.launcher(self._hint, setup.arguments)[0].call()
        setup.arguments |= backward
