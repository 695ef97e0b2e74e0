"""Pooling, softmax, the normalizations and the elementwise layers in oneDNN."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.layer import bind_all
from dnnbench.backends.onednn.primitive import Setup, type_code
from dnnbench.core.postops import mask_bits
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.memory_bound.problem import MemoryBoundProblem


class _Creation:
    """Of one problem's descriptor. `hint` is that of its forward pass."""

    def __init__(self, problem: Any, setup: Setup) -> None:
        self.problem, self.setup, self.hint = problem, setup, None
        self.builder = AttributeBuilder(setup, problem.attributes)
        specs, rank = problem.tensors, len(problem.tensors[problem.ends[1]].dims)
        for name, each in problem.attributes.quantizers():
            mask = mask_bits(each.mask) & (1 << rank) - 1
            self.builder.quantize(api.ARGUMENTS[each.argument], mask, specs[name], each.groups)
        self.builder.add_chain(problem.attributes.post_ops, specs)
        self.attributes = self.builder.finish()

    @property
    def algorithm(self) -> int:
        return api.ALGORITHMS[self.problem.driver][self.problem["alg"]]

    @property
    def kind(self) -> int:
        kinds = {"FWD_I": api.INFERENCE, "BWD_D": api.BACKWARD_DATA}
        return kinds.get(
            self.problem.direction, api.TRAINING if self.problem.is_forward else api.BACKWARD
        )

    def described(self, *names: str) -> list[Any]:
        return [self.setup.describe(self.problem.tensors.get(name)) for name in names]

    def create(self, name: str, *arguments: Any, version: str = "") -> Any:
        hint = [] if self.problem.is_forward else [self.hint]
        return self.setup.descriptor(name, *arguments, *hint, self.attributes, version=version)

    def layer(self, name: str, *parameters: Any, reads: str = "", factors: bool = False) -> Any:
        """One with an algorithm and two directions. Its backward pass also `reads` this tensor."""
        head = self.algorithm, *[None] * factors
        if self.problem.is_forward:
            return self.create(
                f"{name}_forward", self.kind, *head, *self.described("src", "dst"), *parameters
            )
        tensors = self.described("diff_src", "diff_dst", *filter(None, [reads]))
        return self.create(f"{name}_backward", *head, *tensors, *parameters)

    def normalization(self, name: str, *parameters: Any, version: str = "") -> Any:
        problem = self.problem
        names = ("src", "dst") if problem.is_forward else ("diff_src", "diff_dst", "src")
        flags = sum(api.NORMALIZATION_FLAGS[flag] for flag in problem["flags"])
        arguments = self.kind, *self.described(*names), *parameters, problem.epsilon, flags
        return self.create(
            f"{name}_{'forward' if problem.is_forward else 'backward'}", *arguments, version=version
        )


def _pool(new: _Creation) -> Any:
    fields = ("stride", "kernel", "dilation", "padding", "right_padding")
    return new.layer(
        "pooling", *([getattr(a, field) for a in new.problem.shape.axes] for field in fields)
    )


def _lnorm(new: _Creation) -> Any:
    problem = new.problem
    (statistics,) = [None] if problem["stat_tag"] == "undef" else new.described("variance")
    if problem["ss_dt"] == "f32":  # Older releases lack the call that takes other types.
        return new.normalization("layer_normalization", statistics)
    types = [type_code(problem["ss_dt"])] * (1 if problem.is_forward else 2)
    return new.normalization("layer_normalization", statistics, *types, version="_v2")


def _binary(new: _Creation) -> Any:
    if new.problem["alg"] == "select":
        return new.create(
            "binary", new.algorithm, *new.described("src0", "src1", "src2", "dst"), version="_v2"
        )
    return new.create("binary", new.algorithm, *new.described("src0", "src1", "dst"))


def _reorder(new: _Creation) -> Any:
    problem, library = new.problem, new.setup.library
    mask = problem["runtime-dim-mask"]
    dims = tuple(api.RUNTIME_DIM if mask >> dim & 1 else n for dim, n in enumerate(problem.shape))
    src, dst = (
        new.setup.describe(replace(problem.tensors[name], dims=dims)) for name in problem.ends
    )
    return library.create(
        "reorder_primitive_desc_create", src, library.engine, dst, library.engine, new.attributes,
        kind="primitive_desc",
    )  # fmt: skip


_DESCRIPTORS: dict[str, Callable[[_Creation], Any]] = {
    "pool": _pool,
    "softmax": lambda new: new.layer("softmax", new.problem["axis"], reads="dst"),
    "lnorm": _lnorm,
    "gnorm": lambda new: new.normalization("group_normalization", new.problem.groups),
    "eltwise": lambda new: new.layer(
        "eltwise", new.problem["alpha"], new.problem["beta"], reads=new.problem.argument
    ),
    "binary": _binary,
    "reorder": _reorder,
    "reduction": lambda new: new.create(
        "reduction",
        new.algorithm,
        *new.described("src", "dst"),
        new.problem["p"],
        new.problem["eps"],
    ),
    "resampling": lambda new: new.layer("resampling", factors=True),
}


def _bind_unused_parameters(problem: Any, setup: Setup) -> None:
    """oneDNN asks for these even where a backward pass neither reads nor gives them."""
    channels = (problem.tensors["src"].dims[problem.channel_dim],)
    dtype = problem.values().get("ss_dt", "f32")
    for flag, name in (("C", "diff_scale"), ("H", "diff_shift"), ("H", "shift")):
        if flag in problem["flags"] and name not in problem.tensors:
            setup.bind_unchecked(api.ARGUMENTS[name], TensorSpec(name, channels, dtype, "output"))


def prepare(problem: MemoryBoundProblem[Any], setup: Setup) -> Run:
    new, describe = _Creation(problem, setup), _DESCRIPTORS[problem.driver]
    if not problem.is_forward:
        choices = tuple((name, value) for name, value in problem.choices if name != "inplace")
        forward = replace(problem, direction="FWD_D", choices=choices)
        new.hint = describe(_Creation(forward, setup))
    descriptor = describe(new)
    impl = setup.choose_impl(descriptor)
    bind_all(problem, new.builder, setup, descriptor)
    setup.bind_opaque(descriptor, "workspace")
    if problem.driver in ("lnorm", "gnorm") and not problem.is_forward:
        _bind_unused_parameters(problem, setup)
    if problem.driver == "pool" and not problem.is_forward and "src" in problem.tensors:
        # The forward pass fills the workspace, outside the timed region.
        setup.bind(new.hint, api.ARGUMENTS["dst"], forward.tensors["dst"])
        setup.bind_opaque(new.hint, "scratchpad")
        setup.subject(new.hint, setup.arguments)[0].call()
        for name in ("src", "dst", "scratchpad"):
            setup.arguments.pop(api.ARGUMENTS[name], None)
    return setup.run(problem, impl, descriptor)
