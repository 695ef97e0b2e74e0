"""Convolution and deconvolution in oneDNN."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.attributes import AttributeBuilder
from dnnbench.backends.onednn.layer import bind_all, layer_descriptor
from dnnbench.backends.onednn.primitive import Setup, type_code
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.conv.problem import ConvProblem


def _add_stage(
    builder: AttributeBuilder, stage: ConvProblem, specs: Mapping[str, TensorSpec], base: int
) -> None:
    for name, each in stage.attributes.quantizers():
        if spec := specs.get(name):
            per_oc = 3 if stage.shape.has_groups else 1
            mask = 0 if each.is_single else per_oc if each.argument == "wei" else 2
            builder.quantize(base | api.ARGUMENTS[each.argument], mask, spec)
    builder.add_chain(stage.attributes.post_ops, specs)


def _attributes(problem: ConvProblem, setup: Setup) -> AttributeBuilder:
    builder, fusion = AttributeBuilder(setup, problem.attributes), problem.fusion
    _add_stage(builder, fusion.first if fusion else problem, problem.tensors, 0)
    if fusion:
        second, axis = fusion.second, fusion.second.shape.axes[0]
        types = map(type_code, (second.types[1], second.bias_type, second.types[2]))
        builder.append("dw", *types, axis.kernel, axis.stride, axis.padding)
        specs = {
            own: problem.tensors[name]
            for own, name in fusion.names.items()
            if name.startswith("dw_")
        }
        _add_stage(builder, second, specs, api.FUSED_DEPTHWISE)
        for name in specs.keys() & {"wei", "bias"}:
            builder.bindings[api.FUSED_DEPTHWISE | api.ARGUMENTS[name]] = specs[name]
    return builder


def _descriptor(problem: ConvProblem, setup: Setup, attributes: Any) -> Any:
    own = problem.tensors
    if problem.fusion:
        own = {**own, "dst": replace(problem.fusion.first.tensors["dst"], tag=problem.tags[2])}
    is_deconv = problem.driver == "deconv"
    axes = (problem.shape.mirrored if is_deconv else problem.shape).axes
    fields = ("stride", "dilation", "padding", "right_padding")
    window = [[getattr(axis, field) for axis in axes] for field in fields]
    name = "deconvolution" if is_deconv else "convolution"
    algorithm = api.ALGORITHMS[problem.driver][problem.algorithm]
    return layer_descriptor(name, problem, own, setup, attributes, [algorithm], window)


def prepare(problem: ConvProblem, setup: Setup) -> Run:
    builder = _attributes(problem, setup)
    descriptor = _descriptor(problem, setup, builder.finish())
    impl = setup.choose_impl(descriptor)
    bind_all(problem, builder, setup, descriptor)
    is_winograd = (
        setup.query(descriptor, "algorithm", "int") == api.ALGORITHMS[problem.driver]["wino"]
    )
    return setup.run(
        replace(problem, algorithm="wino" if is_winograd else "direct"), impl, descriptor
    )
