"""Binary convolution; kernels_c/binconv/binconv_api.h has the method."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import BITS_PER_WORD
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.gemm import Feed, pack_weights, packed_layout
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import writable
from dnnbench.ops.conv.native.brgemm import ConvBrgemm, plan_gemm
from dnnbench.ops.conv.native.direct import Stage
from dnnbench.ops.conv.native.fused import prepare_fused
from dnnbench.ops.conv.native.operands import weights_by_output
from dnnbench.ops.conv.native.packing import Route
from dnnbench.ops.conv.native.plan import PlanInput, Source
from dnnbench.toolchain.tensors import pack_bits

_BITS_PER_NIBBLE, _BYTES_PER_LANE = 4, 4


def _move_bits(
    program: Program, kernel: str, ends: tuple[Place, Place], groups: int, channels: int
) -> None:
    source, result = ends
    pixels = math.prod(source.layout.dims) // source.layout.dims[1]
    at_once = ceil_div(cpus.BITS_PER_TASK, groups * channels)
    fields = {
        "from": source.address,
        "to": result.address,
        "from_stride": source.layout.strides[-1] * item_bytes(source.dtype),
        "to_stride": result.layout.strides[-1] * item_bytes(result.dtype),
        "pixels": pixels,
        "pixels_per_task": at_once,
        "groups": groups,
        "channels": channels,
    }
    program.launch("binconv/bits.c", kernel, "bits_args", fields, ceil_div(pixels, at_once))


@lru_cache(maxsize=64)
def _route(given: PlanInput) -> Route:
    geometry, dims, kernel = given.geometry, given.geometry.input_dims, given.kernel
    if kernel.a_type == "bin":
        words = geometry.shape.groups * ceil_div(geometry.inputs, BITS_PER_WORD)
        source = Source(Layout.from_tag((dims[0], words, *dims[2:]), "axb"), "bin")
    else:
        tables = geometry.shape.groups * ceil_div(geometry.inputs, _BITS_PER_NIBBLE)
        source = Source(packed_layout(dims, tables * kernel.a_bytes, "u8"), "u8")
    is_ready = kernel.a_type == "bin" and geometry.inputs % BITS_PER_WORD == 0
    plan = plan_gemm(replace(given, source=source), "any")
    return Route(source, "no" if is_ready else "whole", plan)


class BinconvBrgemm(ConvBrgemm):
    """For any binary convolution."""

    name = "binconv_brgemm"

    def why_not(self) -> None:
        return None

    @cached_property
    def stage(self) -> Stage:
        return Stage(self.problem, self.problem.tensors["src"].layout("axb"))

    @cached_property
    def route(self) -> Route:
        return _route(self.given)

    @property
    def detail(self) -> str:
        return f"{self.kernel.arithmetic}:{self.route.plan.tile}"

    def feed(self, program: Program, given: Place) -> Feed:
        source, geometry = self.route.source, self.given.geometry
        if self.route.packed != "no":
            packed = program.temporary("the packed source", source.layout, source.dtype)
            kernel = "bits_align" if source.dtype == "bin" else "bits_to_tables"
            _move_bits(program, kernel, (given, packed), geometry.shape.groups, geometry.inputs)
            given = packed
        bases = geometry.pixel_bases(source.byte_strides)
        return Feed(given.buffer, bases[self.route.plan.tiling.order])

    def packed_weights(self, inputs: Tensors) -> Array:
        signs, plan = weights_by_output(self.problem, inputs), self.route.plan
        words = pack_bits(signs.reshape(-1, *signs.shape[2:]))
        word, tap = plan.reduction.words, plan.reduction.taps
        if self.kernel.a_type == "bin":
            return pack_weights(plan.panels, words[:, word, tap])
        word, nibble = divmod(word, BITS_PER_WORD // _BITS_PER_NIBBLE)
        nibbles = words[:, word, tap] >> (nibble * _BITS_PER_NIBBLE).astype(np.uint32) & 15
        packed = pack_weights(plan.panels, nibbles.astype(np.uint8))
        # Widening takes byte b of every lane together, so neighbouring channels go a lane apart.
        return packed.reshape(-1, _BYTES_PER_LANE, self.target.isa.lanes).swapaxes(1, 2)

    def initial_sums(self, inputs: Tensors) -> Array:
        """For each class, the sum if no bit differed, with the padding's products."""
        signs, uses = weights_by_output(self.problem, inputs), self.given.geometry.uses
        by_tap = signs.sum(axis=2, dtype=np.int64).reshape(-1, signs.shape[3]).T
        padded = self.problem.padding * ((~uses).astype(np.int64) @ by_tap)
        return np.asarray(uses.sum(axis=1)[:, None] * signs.shape[2] + padded, np.int32)

    def prepare(self, program: Program) -> str:
        if fusion := self.problem.fusion:
            return prepare_fused(self.problem, fusion, [BinconvBrgemm], program)
        given, spec = program.place(self.problem.tensors["src"], "axb"), self.problem.tensors["dst"]
        if spec.dtype == "bin":
            # Tasks may share a word of the output, so they write bytes, which a later step packs.
            signs = program.temporary("the signs", Layout.from_tag(spec.dims, "axb"), "s8")
            self.add_step(program, given, signs)
            packed = program.place(replace(spec, tag="axb"))
            _move_bits(program, "bits_pack", (signs, packed), 1, spec.dims[1])
        else:
            with writable(program, spec, "axb") as dst:
                self.add_step(program, given, dst)
        return self.detail


DRIVER = NativeDriver(BinconvBrgemm)
