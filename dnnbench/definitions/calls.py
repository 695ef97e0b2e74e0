"""Calls a definition on a problem's tensors, and holds it to its signature."""

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import BadDefinition
from dnnbench.definitions.file import definition_of
from dnnbench.definitions.problem import Signature


def outputs_of(signature: Signature, inputs: Tensors, float_type: str = "float32") -> Tensors:
    """`inputs` stay as they are, and are not among the outputs."""
    typed = {
        each.name: inputs[each.name]
        .astype(float_type if each.is_float else each.kind, copy=each.name in signature.mutated)
        .reshape(each.shape)
        for each in signature.inputs
    }
    outputs = definition_of(signature).call(typed, float_type)
    shapes = {name: each.shape for name, each in outputs.items()}
    if shapes != (known := {each.name: each.shape for each in signature.outputs}):
        raise BadDefinition(
            f"the definition returns another shape each time: {known}, and then {shapes}. Pad a "
            "result whose size depends on the values"
        )
    return {
        name: np.array(each, order="C", ndmin=1)
        if any(np.may_share_memory(each, e) for e in inputs.values()) or not each.flags.writeable
        else np.atleast_1d(np.ascontiguousarray(each))
        for name, each in outputs.items()
    }
