"""Binary convolution programs."""

import math
from dataclasses import replace

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.backends.native import units
from dnnbench.backends.native.conv.direct import Feed, Pass
from dnnbench.backends.native.conv.fused import prepare_fused
from dnnbench.backends.native.conv.operands import weights_by_output
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import empty_run, writable
from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.primitives.binconv.route import BITS_PER_NIBBLE, find_bit_route
from dnnbench.primitives.conv.geometry import geometry_of
from dnnbench.primitives.conv.panels import pack_weights
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.route import Route
from dnnbench.primitives.conv.tiling import Bands
from dnnbench.toolchain.tensors import pack_bits
from dnnbench.toolchain.tree import Unit

_CHANNELS_PER_TASK = 1 << 14
_BYTES_PER_LANE = 4


def _move_bits(
    program: Program, kernel: str, ends: tuple[Place, Place], groups: int, channels: int
) -> None:
    source, result = ends
    pixels = math.prod(source.layout.dims) // source.layout.dims[1]
    at_once = ceil_div(_CHANNELS_PER_TASK, groups * channels)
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
    call = program.call(units.bits(program.isa), kernel, "bits_args", fields)
    program.step([call], ceil_div(pixels, at_once))


class BitPass(Pass):
    @staticmethod
    def find_route(
        program: Program, problem: ConvProblem, given: Place, bands: Bands | None
    ) -> Route:
        geometry = geometry_of(problem.shape, True)
        return find_bit_route(geometry, problem.arithmetic(program.isa), program.target, bands)

    @property
    def name(self) -> str:
        return "binconv"

    @property
    def detail(self) -> str:
        return f"{self.route.arithmetic}:{self.route.plan.tile}"

    def kernel(self) -> tuple[Unit, str]:
        arithmetic = self.route.arithmetic
        unit = units.bit_tiles(self.program.isa, arithmetic)
        return unit, "binconv_nibbles" if arithmetic == "nibbles" else "conv_gemm"

    def can_be_short(self, dst: Place, is_folded: bool) -> bool:
        if self.route.arithmetic == "nibbles":
            return dst.dtype == "f32" and not self.problem.attributes.post_ops
        return is_folded

    def feed(self, given: Place) -> Feed:
        route, geometry = self.route, self.route.geometry
        if route.staged != "no":
            staged = self.program.temporary(
                "the staged source", route.source.layout, route.source.dtype
            )
            kernel = "bits_to_tables" if route.arithmetic == "nibbles" else "bits_align"
            _move_bits(
                self.program, kernel, (given, staged), geometry.shape.groups, geometry.inputs
            )
            given = staged
        bases = geometry.pixel_bases(route.source.byte_strides)
        return Feed(given.buffer, bases[route.plan.tiling.order])

    def packed_weights(self) -> Array:
        signs, plan = weights_by_output(self.problem, self.inputs), self.route.plan
        words = pack_bits(signs.reshape(-1, *signs.shape[2:]))
        word, tap = plan.reduction.words, plan.reduction.taps
        if self.route.arithmetic == "bits":
            return pack_weights(plan.panels, words[:, word, tap])
        word, nibble = divmod(word, 32 // BITS_PER_NIBBLE)
        nibbles = words[:, word, tap] >> (nibble * BITS_PER_NIBBLE).astype(np.uint32) & 15
        packed = pack_weights(plan.panels, nibbles.astype(np.uint8))
        # Widening takes byte b of every lane together, so neighbouring channels go a lane apart.
        return packed.reshape(-1, _BYTES_PER_LANE, self.program.isa.lanes).swapaxes(1, 2)

    def initial_sums(self) -> Array:
        """For each class, the sum if no bit differed, with the padding's products."""
        signs, uses = weights_by_output(self.problem, self.inputs), self.route.geometry.uses
        by_tap = signs.sum(axis=2, dtype=np.int64).reshape(-1, signs.shape[3]).T
        padded = self.problem.padding * ((~uses).astype(np.int64) @ by_tap)
        return np.asarray(uses.sum(axis=1)[:, None] * signs.shape[2] + padded, np.int32)


def prepare(problem: ConvProblem, program: Program) -> Run:
    if problem.shape.mb == 0:
        return empty_run(program, problem)
    isa, spec = program.isa, problem.tensors["dst"]
    tiles = units.bit_tiles(isa, problem.arithmetic(isa))
    program.tree.load(tiles, units.bits(isa), units.epilogue(isa), units.reorder(isa))
    if problem.fusion:
        return prepare_fused(problem, problem.fusion, program, BitPass)
    given = program.place(problem.tensors["src"], "axb")
    each = BitPass.reading(program, problem, given)
    if spec.dtype == "bin":
        # Tasks may share a word of the output, so they write bytes, and a later step packs them.
        signs = program.temporary("the signs", Layout.from_tag(spec.dims, "axb"), "s8")
        each.add_step(given, signs)
        packed = program.place(replace(spec, tag="axb"))
        _move_bits(program, "bits_pack", (signs, packed), 1, spec.dims[1])
    else:
        with writable(program, spec, "axb") as dst:
            each.add_step(given, dst)
    return program.run(problem, each.name, each.detail)
