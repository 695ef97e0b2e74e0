"""The grammar and tensors of rnn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import parse_sizes, split_descriptor
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.ops.rnn import options as own
from dnnbench.ops.rnn.options import GATES, LSTM, RNN, TYPES, Types
from dnnbench.spec import options as common
from dnnbench.spec.problem import Problem, attribute_options, numbered_dims, option
from dnnbench.spec.sampler import CHANNELS, Sampler
from dnnbench.spec.shrinking import smaller_dims, smaller_sizes

# A byte stands for (byte - shift) / scale.
QUANTIZATION = {"u8": (63.5, 28.0), "s8": (32.0, 0.0)}
WEIGHT_SCALE = 64
_GAP = 2


class Shape(NamedTuple):
    """Layers, time steps and the minibatch. Then the channels of the first state, of src, of the
    gates and of the results."""

    l: int  # noqa: E741
    t: int
    mb: int
    sic: int
    slc: int
    dhc: int
    dic: int


def _line(sampler: Sampler, layers: int, steps: int, rows: int, inputs: int, hidden: int) -> str:
    algorithm, is_backward = sampler.pick(*GATES, LSTM, LSTM), sampler.random() < 0.3
    has_attention, is_projected = "AUGRU" in algorithm, algorithm == LSTM and sampler.random() < 0.3
    layers, results = 1 if has_attention else layers, max(1, hidden // (1 + is_projected))
    types = ["f32"] * 4 + ["bf16", "bf16f32"] + ["f16"] * (not is_backward)
    if algorithm in (LSTM, "VANILLA_GRU") and not (is_backward or is_projected):
        types += ["u8u8u8u8", "f32s8f32f32"]
    return (
        f"--prop={'BWD_DW' if is_backward else 'FWD_I'} --cfg={sampler.choice(types)} "
        f"--alg={algorithm} --activation={sampler.pick('RELU', 'TANH', 'LOGISTIC')} "
        f"--direction={sampler.choice(own.DIRECTIONS[: 1 if has_attention else None])} "
        f"--tag={sampler.pick('any', 'abc', 'bac:any:abc')} --flags={sampler.pick('', 'O')} "
        f"--with-peephole={algorithm == LSTM and sampler.random() < 0.3} "
        f"--with-projection={is_projected} "
        f"l{layers}t{steps}mb{rows}sic{results}slc{inputs if layers == 1 else results}dhc{hidden}"
        f"dic{results}"
    )


@dataclass(frozen=True)
class RnnProblem(Problem):
    """Each direction is a stack of layers of its own, and they are joined only at the top."""

    summary = "Check and time recurrent layers: RNN, LSTM and GRU."
    details = """
    A descriptor has l layers [1], t steps [1], mb [2], and the channels sic of the first state,
    slc of src [sic], dhc of the gates [sic] and dic of the results [dhc]. Each direction is a
    stack of layers, and they are joined only at the top. Sizes that do not fit together are
    SKIPPED, as is --skip-nonlinear=true.

    An LSTM's gates are i, f, c and o, and a GRU's u, r and o. LBR_GRU is PyTorch's GRU. The
    tensors are src, dst, src_iter, dst_iter, src_iter_c, dst_iter_c, attention, wei, iter_wei,
    peephole, projection_wei and bias. bf16f32 and f16f32 keep the bias and the cell state in
    f32. Gradients are always f32.

    An int8 --dt joins the types of src_iter, src, dst_iter and dst. It is for inference with
    VANILLA_GRU, or an LSTM without a projection. A u8 stands for (byte - 28) / 63.5, an s8 for
    byte / 32, and weight i of n scales is multiplied by 64 (1 + i / n).
    """
    example = "--alg=VANILLA_LSTM --direction=concat t50mb1sic256"
    keys = Shape._fields
    template_tokens = ("alg", "activation", "cfg", "direction", "prop")
    first_uncut_dim = 0

    shape: Shape
    direction: str = option(own.PROPAGATION)
    configuration: str = option(own.CONFIGURATION)
    tags: tuple[str, str, str] = option(own.TAGS)
    algorithm: str = option(own.ALGORITHM)
    has_peephole: bool = option(own.PEEPHOLE)
    has_projection: bool = option(own.PROJECTION)
    scalings: tuple[str, str] = option(own.SCALING, own.PROJECTION_SCALING)
    order: str = option(own.DIRECTION)
    activation: str = option(own.ACTIVATION)
    slope: float = option(own.SLOPE)
    skips_nonlinear: bool = option(own.SKIPS_NONLINEAR)
    is_dense: bool = option(own.IS_DENSE)
    flags: str = option(own.FLAGS)
    given_sizes: tuple[int, int] = option(*own.SIZES)
    minibatch: int = option(common.MINIBATCH)
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Shape, str]:
        fields, name = split_descriptor(text, cls.keys)
        sizes = {"l": 1, "t": 1} | parse_sizes(fields, ["sic"], "l2t10mb4sic64")
        sizes = {"slc": sizes["sic"], "dhc": sizes["sic"]} | sizes
        return Shape(**{"dic": sizes["dhc"]} | sizes), name

    def show_shape(self, canonical: bool) -> str:
        return "".join(f"{key}{size}" for key, size in self.shape._asdict().items())

    @staticmethod
    def with_minibatch(shape: Shape, size: int) -> Shape:
        return shape._replace(mb=size)

    def normalized(self, values: Mapping[str, Any]) -> "RnnProblem":
        given = {key: size for key, size in zip("lt", self.given_sizes, strict=True) if size}
        return self.but(shape=self.shape._replace(**given), given_sizes=(0, 0))

    def words(self, canonical: bool = False) -> list[str]:
        """Under benchdnn's names."""
        words = super().words(canonical)
        return [each.replace("--dir=", "--prop=").replace("--dt=", "--cfg=") for each in words]

    def template_fields(self) -> dict[str, str]:
        return super().template_fields() | {"cfg": self.configuration, "prop": self.direction}

    def smaller_shapes(self) -> Iterator[Shape]:
        """Channels that must be equal are also cut together."""
        shape = self.shape
        yield from (Shape(*each) for each in smaller_dims(shape))
        for old in dict.fromkeys(shape[3:]):
            for size in smaller_sizes(old):
                yield Shape(*shape[:3], *(size if each == old else each for each in shape[3:]))

    @staticmethod
    def random(sampler: Sampler) -> str:
        sizes = sampler.size(3), sampler.size(9), sampler.size(15)
        return _line(sampler, *sizes, sampler.choice(CHANNELS), sampler.choice(CHANNELS))

    @staticmethod
    def model_sized(sampler: Sampler) -> str:
        sizes = sampler.size(2), 9 + sampler.size(60), sampler.pick(1, 1, 4, 16, 32)
        return _line(
            sampler, *sizes, sampler.pick(80, 128, 256, 512), sampler.pick(128, 256, 320, 512)
        )

    def parameters(self) -> dict[str, Any]:
        return {"reverses": self.order == "right2left", "sums": self.order == "sum"}

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        name, rank = tensor.removeprefix("diff_"), len(self.tensors[tensor].dims)
        if rank == 3:
            return "step", "sequence", "channel"
        rest = ("sequence", "channel") if name[:3] in ("src", "dst") else numbered_dims(rank)[2:]
        return "layer", "direction", *rest

    @property
    def types(self) -> Types:
        return TYPES[self.configuration]

    @property
    def is_int8(self) -> bool:
        return self.types.weights == "s8"

    @property
    def gates(self) -> int:
        return GATES[self.algorithm]

    @property
    def resets_after(self) -> bool:
        """Whether a GRU's reset gate multiplies the product of the state, and not the state."""
        return self.algorithm.startswith("LBR")

    @property
    def is_gru(self) -> bool:
        return self.algorithm.endswith("GRU")

    @property
    def reversals(self) -> tuple[bool, ...]:
        """For each direction, whether it runs from the last step to the first."""
        return {"left2right": (False,), "right2left": (True,)}.get(self.order, (False, True))

    def weight_scales(self) -> list[float]:
        """Of int8 weights, for each gate and channel or for all."""
        count = self.gates * self.shape.dhc if self.scalings[0] == "per_oc" else 1
        return [WEIGHT_SCALE * (1 + each / count) for each in range(count)]

    def _activation(self, name: str, dims: Dims, dtype: str, tag: str) -> TensorSpec:
        spec = TensorSpec.data(name, dims, dtype, tag)
        if not self.is_dense and name != "attention":
            wider = Layout.from_tag((*dims[:-1], dims[-1] + _GAP), tag.replace(ANY, "abx"))
            spec = replace(spec, tag=ANY, strides=wider.strides)
        return replace(spec, role="output") if name.startswith("dst") else spec

    def _forward_tensors(self) -> Iterator[TensorSpec]:
        layers, steps, rows, states, inputs, hidden, results = self.shape
        types, stacks, gates = self.types, (layers, len(self.reversals)), self.gates
        yield self._activation("src", (steps, rows, inputs), types.src, self.tags[0])
        if "AUGRU" in self.algorithm:
            yield self._activation("attention", (steps, rows, 1), types.src, "abx")
        width = results * (2 if self.order == "concat" else 1)
        yield self._activation("dst", (steps, rows, width), types.dst, self.tags[2])
        for end, channels in (("src", states), ("dst", results)):
            yield self._activation(f"{end}_iter", (*stacks, rows, channels), types.states, "abx")
            if self.algorithm == LSTM:
                yield self._activation(f"{end}_iter_c", (*stacks, rows, hidden), types.cell, "abx")
        for name, channels in (("wei", inputs), ("iter_wei", states)):
            yield TensorSpec(
                name, (*stacks, channels, gates, hidden), types.weights, tag=self.tags[1]
            )
        if self.has_peephole:
            yield TensorSpec("peephole", (*stacks, 3, hidden), "f32")
        if self.has_projection:
            yield TensorSpec("projection_wei", (*stacks, hidden, results), types.weights, tag=ANY)
        yield TensorSpec("bias", (*stacks, gates + self.resets_after, hidden), types.cell)

    def declare_tensors(self) -> Iterator[TensorSpec]:
        if self.is_forward:
            yield from self._forward_tensors()
            return
        for spec in self._forward_tensors():
            gradient = replace(spec, name=f"diff_{spec.name}", dtype="f32")
            if spec.is_written:
                yield replace(gradient, role="activation")
                continue
            # A backend may keep what its own forward pass, run beforehand, made of them.
            yield replace(spec, role="constant")
            if spec.is_data:
                yield replace(gradient, role="output")
            else:
                yield replace(
                    gradient, role="gradient" if "O" in self.flags else "state", tag="abx"
                )

    @property
    def ops(self) -> int:
        layers, steps, rows, states, inputs, hidden, results = self.shape
        per_channel = self.gates * (states + inputs) + results * self.has_projection
        cells = layers * len(self.reversals) * steps * rows
        return 2 * cells * hidden * per_channel * (1 if self.is_forward else 2)

    @property
    def unit(self) -> str:
        return "GOPS" if self.is_int8 else "GFLOPS"

    @property
    def factor_type(self) -> str:
        is_narrow = self.types.weights == "bf16" or self.attributes.fpmath != "strict"
        return "int8" if self.is_int8 else "bf16" if is_narrow else "f32"

    def _why_invalid(self) -> str | None:
        shape, has_attention = self.shape, "AUGRU" in self.algorithm
        if shape.dic != shape.dhc and not self.has_projection:
            return "dic differs from dhc without a projection"
        if shape.l > 1 and shape.slc != shape.dic:
            return "slc differs from dic in several layers"
        if shape.sic != shape.dic and (shape.t > 1 or self.is_gru):
            return "sic differs from dic in a GRU, or over several steps"
        if has_attention and (shape.l > 1 or self.order != "left2right"):
            return "an AUGRU has one layer, and runs left2right"
        if self.algorithm != LSTM and (self.has_peephole or self.has_projection):
            return "only an LSTM has peepholes or a projection"
        if self.algorithm == RNN and self.activation == "UNDEF":
            return "VANILLA_RNN needs an --activation"
        if not self.is_dense and ANY in self.tags[::2]:
            return "gaps between rows need a --tag for src and dst"
        return None

    def validate(self) -> None:
        if self.direction not in ("FWD_I", "FWD_D", "BWD_DW"):
            raise InputError(f"rnn has no {self.direction}; use FWD_I, FWD_D or BWD_DW")
        if not all(self.shape):
            raise InputError("every size must be at least 1")
        if reason := self._why_invalid():
            raise Unsupported(f"Invalid case: {reason}")
        self.validate_tensors()
        attributes = self.attributes
        if attributes.post_ops or attributes.scales or attributes.zero_points:
            raise Unsupported("rnn takes no post-ops, scales or zero points")
        if self.skips_nonlinear:
            raise Unsupported("--skip-nonlinear is not implemented")
        takes_int8 = self.algorithm in (LSTM, "VANILLA_GRU") and not self.has_projection
        if self.is_int8 and not (takes_int8 and self.direction == "FWD_I"):
            raise Unsupported(
                "int8 is for FWD_I of VANILLA_GRU, or of an LSTM without a projection"
            )
