"""What a driver's onednn.py derives from: a problem as a primitive, and a log's line as options."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar, cast

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.setup import OneDnnRun, Setup
from dnnbench.core.postops import mask_bits
from dnnbench.core.quantization import Quantizer
from dnnbench.sets.importing.verbose_options import Line, Options
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Launcher

P = TypeVar("P", bound=Problem)


class Primitive(ABC, Generic[P]):
    # Its names in a verbose log. The first is also that in the C API.
    kinds: ClassVar[tuple[str, ...]]
    # oneDNN's number for each value of --alg.
    algorithms: ClassVar[Mapping[str, int]] = {}
    # Whether a backward pass is created with the descriptor of the forward one.
    takes_hint: ClassVar[bool] = True
    # The tensors that only the forward pass takes, where that fills a workspace beforehand.
    forward_only: ClassVar[tuple[str, ...]] = ()
    # Whether scales and zero points may have any mask, and not only one for the channels.
    takes_any_mask: ClassVar[bool] = False

    def __init__(self, problem: P, setup: Setup) -> None:
        self.problem, self.setup, self._hint = problem, setup, None
        self.builder = AttributeBuilder(setup, problem.attributes)
        self.add_attributes()
        self.attributes = self.builder.finish()
        if self.takes_hint and not problem.is_forward:
            self._hint = type(self)(cast(P, problem.forward_pass), setup).descriptor()

    @abstractmethod
    def descriptor(self) -> Any: ...

    @staticmethod
    def read(line: Line) -> Options:
        """Of a line in a verbose log. It may change the line's shape."""
        return line.ends()

    @staticmethod
    def explain_failure(problem: Any) -> str | None:
        return None

    def argument(self, name: str) -> int | None:
        """oneDNN's number for a tensor. Those of the attributes have none."""
        return api.ARGUMENTS.get(name)

    def mask(self, name: str, each: Quantizer) -> int:
        return mask_bits(each.mask) & (1 << len(self.problem.tensors["dst"].dims)) - 1

    def add_attributes(self) -> None:
        attributes, specs = self.problem.attributes, self.problem.tensors
        for name, each in attributes.quantizers():
            argument = self.argument(each.argument) or 0
            self.builder.quantize(argument, self.mask(name, each), specs[name], each.groups)
        self.builder.add_chain(attributes.post_ops, specs)

    @property
    def algorithm(self) -> int:
        return self.algorithms[self.problem.values()["alg"]]

    @property
    def kind(self) -> int:
        kinds = {"FWD_I": api.INFERENCE, "BWD_D": api.BACKWARD_DATA}
        usual = api.TRAINING if self.problem.is_forward else api.BACKWARD
        return kinds.get(self.problem.direction, usual)

    def described(self, *names: str) -> list[Any]:
        return [self.setup.describe(self.problem.tensors.get(name)) for name in names]

    def create(self, suffix: str, *arguments: Any, version: str = "") -> Any:
        """From the arguments between the engine and the hint."""
        last = [self.attributes] if self.problem.is_forward else [self._hint, self.attributes]
        return self.setup.descriptor(self.kinds[0] + suffix, *arguments, *last, version=version)

    def layer(self, *parameters: Any, reads: str = "", head: Sequence[Any] = ()) -> Any:
        """Of one with two directions. Its backward pass also `reads` this tensor."""
        head = [self.algorithm, *head] if self.algorithms else head
        if self.problem.is_forward:
            tensors = self.described("src", "dst")
            return self.create("_forward", self.kind, *head, *tensors, *parameters)
        tensors = self.described("diff_src", "diff_dst", *filter(None, [reads]))
        return self.create("_backward", *head, *tensors, *parameters)

    def bind(self, descriptor: Any) -> None:
        plain = {
            n: spec for name, spec in self.problem.tensors.items() if (n := self.argument(name))
        }
        for argument, spec in (plain | self.builder.bindings).items():
            self.setup.bind(descriptor, argument, spec)
        self.setup.bind_opaque(descriptor, "workspace")

    def _fill_workspace(self) -> None:
        """By the forward pass, outside the timed region."""
        setup = self.setup
        setup.bind(self._hint, api.ARGUMENTS["dst"], self.problem.forward_pass.tensors["dst"])
        setup.bind_opaque(self._hint, "scratchpad")
        setup.launcher(self._hint, setup.arguments)[0].call()
        for name in (*self.forward_only, "dst", "scratchpad"):
            setup.arguments.pop(api.ARGUMENTS[name], None)

    def resolved(self, descriptor: Any) -> Problem:
        """With oneDNN's choices, where they bear on the check."""
        return self.problem

    def prepared(self) -> tuple[Problem, str, Launcher, Any]:
        """What it solves, its kernel's name, and its launcher with the call."""
        descriptor = self.descriptor()
        impl = self.setup.choose_impl(descriptor)
        self.bind(descriptor)
        if self._hint and api.ARGUMENTS["workspace"] in self.setup.arguments:
            self._fill_workspace()
        self.setup.bind_opaque(descriptor, "scratchpad")
        return (
            self.resolved(descriptor),
            impl,
            *self.setup.launcher(descriptor, self.setup.arguments),
        )

    def run(self) -> Run:
        problem, impl, launcher, call = self.prepared()
        return OneDnnRun(problem, impl, self.setup, launcher, [call])
