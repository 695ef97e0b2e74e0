"""What conv, deconv and ip share in oneDNN: three kinds of primitive, on the same tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.primitive import Setup
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.base import Problem


def layer_descriptor(
    name: str,
    problem: Problem,
    specs: Mapping[str, TensorSpec],
    setup: Setup,
    attributes: Any,
    algorithm: Sequence[int] = (),
    window: Sequence[Sequence[int]] = (),
) -> Any:
    src, wei, bias, dst = (
        setup.describe(specs.get(own) or specs.get(f"diff_{own}"))
        for own in ("src", "wei", "bias", "dst")
    )
    if problem.is_forward:
        kind = api.INFERENCE if problem.direction == "FWD_I" else api.TRAINING
        tensors = (src, wei, bias, dst)
        return setup.descriptor(f"{name}_forward", kind, *algorithm, *tensors, *window, attributes)
    if problem.direction == "BWD_D":
        name, arguments = f"{name}_backward_data", [src, wei, dst]
    else:
        name, arguments = f"{name}_backward_weights", [src, wei, bias, dst]
    return setup.descriptor(name, *algorithm, *arguments, *window, None, attributes)


def bind_all(problem: Problem, builder: AttributeBuilder, setup: Setup, descriptor: Any) -> None:
    plain = {api.ARGUMENTS[n]: spec for n, spec in problem.tensors.items() if n in api.ARGUMENTS}
    for argument, spec in (plain | builder.bindings).items():
        setup.bind(descriptor, argument, spec)
