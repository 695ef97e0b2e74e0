"""The grammar and tensors of sdpa."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from dnnbench.core.attributes import Attributes
from dnnbench.core.descriptor import show_dims, split_tensors
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.tags import ANY
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import parse_f32, to_f32
from dnnbench.ops.sdpa import options as own
from dnnbench.ops.sdpa.options import BOTTOM_RIGHT, BUFFERS, TOP_LEFT, USUAL_SCALES
from dnnbench.ops.sdpa.random import line, model_sized
from dnnbench.spec.problem import Problem, attribute_options, option
from dnnbench.spec.shrinking import smaller_dims

Shape = tuple[Dims, Dims, Dims]
INPUTS = ("q", "k", "v")
_FORM = "BxHxSxD:BxGxDxL:BxGxLxE for q, k and v, as in 1x8x16x64:1x2x64x128:1x2x128x64"
_RANK, _MOST_TOKENS = 4, 2**29


class Sizes(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_size: int
    value_size: int

    @property
    def group(self) -> int:
        """The heads of q that share one of k and v."""
        return self.heads // self.kv_heads

    @property
    def shape(self) -> Shape:
        return (
            (self.batch, self.heads, self.queries, self.head_size),
            (self.batch, self.kv_heads, self.head_size, self.keys),
            (self.batch, self.kv_heads, self.keys, self.value_size),
        )


def _clipped_sum(start: int, count: int, highest: int) -> int:
    """Of `count` whole numbers from `start` on, each held between 0 and `highest`."""

    def below(end: int) -> int:
        rising = min(max(end, 0), highest)
        return rising * (rising - 1) // 2 + highest * max(0, end - highest)

    return below(start + count) - below(start)


@dataclass(frozen=True)
class SdpaProblem(Problem):
    """dst = softmax(q k * scale + mask) v. The dimensions of k are those of its transpose."""

    summary = "Check and time attention."
    details = """
    It computes softmax(q * k * scale + mask) * v, in f32, bf16 or f16. A descriptor is q:k:v, as
    BxHxSxD:BxGxDxL:BxGxLxE: B sequences, H heads with S queries, and G heads with L keys. So k
    is written transposed. Query head h reads head h / (H / G). With a token's heads side by side
    the tag is acbd, and for k adbc.

    Query i sees keys 0 to i under causal_top_left, and to i + L - S under causal_bottom_right.
    The three buffers are BxHxSxL, 1x1xSxL and 1x1x1xL. For a window without a causal mask, the
    last query stands at the last key. The softcap comes after the scale and before the mask. A
    query that sees no key gives zeros.

    Going backward, a backend first runs its own forward pass, untimed. ops is 2 * B * H * S *
    L * (D + E): half under a causal mask, the share that is seen under a window, and 2.5 times
    going backward.
    """
    example = "--ktag=abdc --mask=causal_top_left 1x8x128x64:1x2x64x128:1x2x128x64"
    template_tokens = ("dir", "sdt", "stag", "dtag")
    unit_follows_bound = True
    random = staticmethod(line)
    model_sized = staticmethod(model_sized)

    shape: Shape
    direction: str = option(own.DIRECTION)
    types: tuple[str, str, str, str] = option(own.TYPES)
    tags: tuple[str, str, str, str] = option(*own.TAGS)
    mask_type: str = option(own.MASK_TYPE)
    mask: str = option(own.MASK)
    scale_option: str = option(own.SCALE)
    window: int = option(own.WINDOW)
    softcap: float = option(own.SOFTCAP)
    attributes: Attributes = attribute_options(skips="scales zero-points post-ops")

    @classmethod
    def parse_shape(cls, text: str) -> tuple[Shape, str]:
        (q, k, v), name = split_tensors(text, _FORM, len(INPUTS))
        return (q, k, v), name

    def show_shape(self, canonical: bool) -> str:
        return show_dims(*self.shape)

    @cached_property
    def sizes(self) -> Sizes:
        """A shape of another rank is listed too, before it is refused."""
        q, k, v = ((1, 1, 1, *dims)[-_RANK:] for dims in self.shape)
        return Sizes(q[0], q[1], k[1], q[2], k[3], q[3], v[3])

    def named_dims(self) -> dict[str, int]:
        return self.sizes._asdict()

    def descriptor_with(self, name: str, size: int) -> str:
        return show_dims(*Sizes(**self.named_dims() | {name: size}).shape)

    def smaller_shapes(self) -> Iterator[Shape]:
        batch, _, *rest = sizes = self.sizes
        for fewer, group, shared, *others in smaller_dims((batch, sizes.group, *rest)):
            yield Sizes(fewer, group * shared, shared, *others).shape

    def dim_names(self, tensor: str) -> tuple[str, ...]:
        last = {"k": ("element", "key"), "v": ("key", "element"), "mask": ("query", "key")}
        return "sequence", "head", *last.get(tensor.removeprefix("diff_"), ("query", "element"))

    def template_fields(self) -> dict[str, str]:
        own = {"sdt": ":".join(self.types[:3]), "stag": ":".join(self.tags[:3])}
        return super().template_fields() | own

    def parameters(self) -> dict[str, Any]:
        behind, ahead = self.reach
        return {"gain": self.scale, "cap": self.softcap, "first_key": behind, "end_key": ahead}

    @property
    def has_usual_scale(self) -> bool:
        return self.scale_option in USUAL_SCALES

    @property
    def scale(self) -> float:
        usual = to_f32(1 / math.sqrt(max(1, self.sizes.head_size)))
        return usual if self.has_usual_scale else parse_f32(self.scale_option)

    @property
    def is_causal(self) -> bool:
        return self.mask in (TOP_LEFT, BOTTOM_RIGHT)

    @property
    def is_top_left(self) -> bool:
        """Whether query i sees keys 0 to i, which is the causal mask that all libraries have."""
        first, end = self.reach
        return end == 1 and first + self.sizes.queries <= 1

    @property
    def reach(self) -> tuple[int, int]:
        """Query i sees those of the keys from i + the first number up to i + the second that exist.
        Unless the mask is TOP_LEFT, the last query stands at the last key."""
        queries, keys = self.sizes.queries, self.sizes.keys
        place, far = (keys - queries) * (self.mask != TOP_LEFT), queries + keys
        distance = min(self.window or far, far)
        return place - distance + 1, place + (1 if self.is_causal else distance)

    @property
    def seen_pairs(self) -> int:
        """Of queries and keys, in one head."""
        first, end = (_clipped_sum(n, self.sizes.queries, self.sizes.keys) for n in self.reach)
        return end - first

    @property
    def sees_all(self) -> bool:
        """But for what a buffer hides."""
        return self.seen_pairs == self.sizes.queries * self.sizes.keys

    @property
    def seen_keys(self) -> range:
        first, end = self.reach
        return range(max(0, first), min(self.sizes.keys, end + self.sizes.queries - 1))

    @property
    def _counted_pairs(self) -> float:
        """benchdnn counts half of them under a causal mask, whatever the shape."""
        every = self.sizes.queries * self.sizes.keys
        return self.seen_pairs if self.window else every / (1 + self.is_causal)

    def _ops_of(self, pairs: float) -> int:
        sizes = self.sizes
        per_pair = (sizes.head_size + sizes.value_size) * (2 if self.is_forward else 5)
        return int(sizes.batch * sizes.heads * per_pair * pairs)

    @property
    def ops(self) -> int:
        return self._ops_of(self._counted_pairs)

    @property
    def needed_ops(self) -> int:
        return self._ops_of(self.seen_pairs)

    @property
    def ops_are_effective(self) -> bool:
        return self._counted_pairs > self.seen_pairs

    @property
    def bytes(self) -> int:
        """Without the keys that no query sees."""
        unseen = 1 - len(self.seen_keys) / max(1, self.sizes.keys)
        return super().bytes - int(unseen * (self.tensors["k"].bytes + self.tensors["v"].bytes))

    @property
    def unit(self) -> str:
        return "GFLOPS"

    @property
    def factor_type(self) -> str:
        return "bf16" if "bf16" in self.types[:3] or self.attributes.fpmath != "strict" else "f32"

    @property
    def result_dims(self) -> Dims:
        return (*self.shape[0][:-1], self.shape[2][-1])

    def declare_tensors(self) -> Iterator[TensorSpec]:
        sizes, tags = self.sizes, (tag.replace(ANY, "abx") for tag in self.tags)
        *inputs, dst = map(
            TensorSpec.data, (*INPUTS, "dst"), (*self.shape, self.result_dims), self.types, tags
        )
        if sizes.queries < sizes.keys:
            inputs[1:] = (replace(each, is_cache=True) for each in inputs[1:])
        if self.mask in BUFFERS:
            rows = {"buffer": self.shape[0][:-1], "buffer_2d": (1, 1, sizes.queries)}
            dims = (*rows.get(self.mask, (1, 1, 1)), sizes.keys)
            inputs.append(TensorSpec("mask", dims, self.mask_type, "activation"))
        if self.is_forward:
            yield from (*inputs, replace(dst, role="output"))
            return
        # A backend may keep what its own forward pass, run beforehand, made of them.
        yield from (replace(each, role="constant") for each in inputs)
        yield replace(dst, name="diff_dst")
        yield from (replace(e, name=f"diff_{e.name}", role="output") for e in inputs[: len(INPUTS)])

    def _validate_shape(self) -> None:
        """The reasons that start with `Invalid case` are benchdnn's."""
        q, k, v = self.shape
        if any(len(dims) != _RANK for dims in self.shape):
            raise Unsupported(f"Invalid case: expected {_FORM}")
        if q[3] != k[2]:
            hint = "; k is written as BxGxDxL, also with --ktag=abdc" * (q[3] == k[3])
            raise Unsupported(f"Invalid case: the heads of q have {q[3]} values, of k {k[2]}{hint}")
        if k[3] != v[2]:
            raise Unsupported(f"Invalid case: k has {k[3]} keys, but v has {v[2]}")
        if not q[0] == k[0] == v[0]:
            raise InputError(f"q, k and v need one batch size, and have {q[0]}, {k[0]} and {v[0]}")
        if k[1] != v[1]:
            raise InputError(f"k has {k[1]} heads, but v has {v[1]}")
        if not k[1] or q[1] % k[1]:
            raise InputError(f"the {k[1]} heads of k and v do not divide the {q[1]} of q")
        if not q[3] or max(q[2], k[3]) >= _MOST_TOKENS:
            raise InputError(f"heads need values, and sequences under {_MOST_TOKENS:,} tokens")

    def validate(self) -> None:
        self._validate_shape()
        if self.direction not in ("FWD_I", "FWD_D", "BWD_D"):
            raise InputError(f"sdpa has no {self.direction}; use FWD_I, FWD_D or BWD_D")
        self.validate_tensors()
        attributes = self.attributes
        if attributes.post_ops or attributes.scales or attributes.zero_points:
            raise Unsupported("sdpa takes no post-ops, scales or zero points")
        if any(spec.dtype not in FLOATS for spec in self.tensors.values()):
            raise Unsupported("sdpa runs on f32, bf16 and f16")
