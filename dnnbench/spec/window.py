"""A convolution's dimensions, and benchdnn's descriptor for them."""

import math
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

from dnnbench.core.descriptor import (
    DEFAULT_MINIBATCH,
    present_axes,
    show_minibatch,
    split_descriptor,
)
from dnnbench.core.errors import InputError, at, shorten, warn
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import Piece
from dnnbench.core.values import LARGEST_INTEGER, ceil_div, parse_integer

KEYS = ("g", "mb", "ic", "oc", *(size + axis for size in "iokspd" for axis in "dhw"))
POOL_KEYS = tuple(key for key in KEYS if key not in ("g", "oc"))
_DEFAULTS = {"i": 0, "o": 0, "k": 0, "s": 1, "p": 0, "d": 0}
# Counting the taps inside the input takes time for each tap of an axis.
_LARGEST_KERNEL = 2**20


@dataclass(frozen=True)
class Axis:
    """Output x reads, for tap t, input x * stride - padding + t * (dilation + 1)."""

    input: int
    output: int
    kernel: int
    stride: int = 1
    padding: int = 0
    dilation: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * (self.dilation + 1) + 1

    @property
    def right_padding(self) -> int:
        return (self.output - 1) * self.stride - self.input + self.span - self.padding

    def tap_slices(self, tap: int) -> tuple[slice, slice]:
        """The outputs for which a tap lies inside the input, and the inputs that they read."""
        shift = tap * (self.dilation + 1) - self.padding
        first = max(0, ceil_div(-shift, self.stride))
        end = min(self.output, ceil_div(self.input - shift, self.stride))
        if end <= first:
            return slice(0, 0), slice(0, 0)
        start = first * self.stride + shift
        return slice(first, end), slice(start, (end - 1) * self.stride + shift + 1, self.stride)

    def cropped(self, written: slice, forward: bool, margin: int) -> tuple["Axis", slice]:
        """The axis that gives just these outputs, or going backward these inputs. Also what it
        reads of the other side, with a margin."""
        first, count = written.start, written.stop - written.start
        if forward:
            size, low = self.input, first * self.stride - self.padding
            high = low + (count - 1) * self.stride + self.span
        else:
            size, low = self.output, ceil_div(first + self.padding - self.span + 1, self.stride)
            high = (written.stop - 1 + self.padding) // self.stride + 1
        low = min(max(low - margin, 0), size - 1)
        high = min(max(high + margin, low + 1), size)
        if forward:
            padding = self.padding - first * self.stride + low
            return replace(self, input=high - low, output=count, padding=padding), slice(low, high)
        padding = self.padding + first - low * self.stride
        return replace(self, input=count, output=high - low, padding=padding), slice(low, high)

    @property
    def taps_inside(self) -> int:
        outputs = (self.tap_slices(tap)[0] for tap in range(self.kernel))
        return sum(each.stop - each.start for each in outputs)


@dataclass(frozen=True)
class ConvShape:
    """`ic` and `oc` are totals over all groups. With `has_groups`, weights have a group axis."""

    mb: int
    ic: int
    oc: int
    axes: tuple[Axis, ...]
    groups: int = 1
    has_groups: bool = False

    @property
    def src_dims(self) -> Dims:
        return (self.mb, self.ic, *(axis.input for axis in self.axes))

    @property
    def dst_dims(self) -> Dims:
        return (self.mb, self.oc, *(axis.output for axis in self.axes))

    @property
    def kernel(self) -> Dims:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def group_ic(self) -> int:
        return self.ic // self.groups

    @property
    def group_oc(self) -> int:
        return self.oc // self.groups

    @property
    def wei_dims(self) -> Dims:
        groups = (self.groups,) if self.has_groups else ()
        return (*groups, self.group_oc, self.group_ic, *self.kernel)

    @property
    def is_pointwise(self) -> bool:
        return all(a == Axis(a.input, a.input, 1, dilation=a.dilation) for a in self.axes)

    @property
    def is_depthwise(self) -> bool:
        return self.has_groups and self.groups == self.ic == self.oc

    @property
    def ops(self) -> int:
        inside = math.prod(axis.taps_inside for axis in self.axes)
        return 2 * self.mb * self.oc * self.ic // self.groups * inside

    @property
    def mirrored(self) -> "ConvShape":
        """With inputs and outputs exchanged."""
        axes = tuple(replace(axis, input=axis.output, output=axis.input) for axis in self.axes)
        return replace(self, ic=self.oc, oc=self.ic, axes=axes)

    def cropped(self, written: Piece, forward: bool, margin: int = 0) -> tuple["ConvShape", Piece]:
        """The shape that gives this piece of dst, or of diff_src; and the piece that it reads."""
        images, _, *parts = written
        pairs = [a.cropped(p, forward, margin) for a, p in zip(self.axes, parts, strict=True)]
        shape = replace(self, mb=images.stop - images.start, axes=tuple(axis for axis, _ in pairs))
        return shape, (images, slice(None), *(read for _, read in pairs))

    def named_axes(self) -> dict[str, Any]:
        """As d, h and w. Those that it lacks have sizes of 1."""
        axes = (*[Axis(1, 1, 1)] * 2, *self.axes)[-3:]
        return dict(zip("dhw", map(asdict, axes), strict=True))

    def validate_groups(self) -> None:
        if self.ic % self.groups or self.oc % self.groups:
            raise InputError(f"g{self.groups} does not divide both ic{self.ic} and oc{self.oc}")

    def validate(self) -> None:
        self.validate_groups()
        for letter, axis in zip("dhw"[-len(self.axes) :], self.axes, strict=True):
            if axis.padding < 0 or axis.right_padding <= -axis.stride:
                raise InputError(
                    f"o{letter}{axis.output} is too small for i{letter}{axis.input}; "
                    "leave it out to have it derived"
                )

    def __str__(self) -> str:
        return self.descriptor()

    def descriptor(self, canonical: bool = False) -> str:
        letters = "dhw"[-len(self.axes) :]
        shown = self.axes[:1] if len(set(self.axes)) == 1 and not canonical else self.axes

        def sizes(key: str, field: str) -> str:
            pairs = zip(letters, shown, strict=False)
            return "".join(f"{key}{letter}{getattr(axis, field)}" for letter, axis in pairs)

        return "".join(
            [
                f"g{self.groups}" if self.has_groups or canonical else "",
                show_minibatch(self.mb, canonical),
                f"ic{self.ic}{sizes('i', 'input')}oc{self.oc}{sizes('o', 'output')}",
                sizes("k", "kernel"),
                sizes("s", "stride")
                if canonical or any(axis.stride != 1 for axis in shown)
                else "",
                sizes("p", "padding"),
                sizes("d", "dilation") if canonical or any(axis.dilation for axis in shown) else "",
            ]
        )


def _truncated(numerator: int, denominator: int) -> int:
    return numerator // denominator if numerator >= 0 else -(-numerator // denominator)


def _resolve_axis(text: str, letter: str, numbers: dict[str, int], transposed: bool) -> Axis:
    i, o, k, s, p, d = (numbers.get(size + letter, unset) for size, unset in _DEFAULTS.items())
    for size, value in (("i", i), ("k", k)):
        if not value:
            raise InputError(f"{size}{letter} is missing: each axis that is named needs i and k")
    if k > _LARGEST_KERNEL:
        raise InputError(f"k{letter}{k} is out of range; use at most {_LARGEST_KERNEL}")
    span = (k - 1) * (d + 1) + 1
    if not o and transposed:
        o = (i - 1) * s + span - 2 * p
        if o <= 0:
            raise InputError(f"p{letter}{p} leaves no output")
    elif not o:
        o = _truncated(i - span + 2 * p, s) + 1
        if o <= 0:
            raise InputError(f"the kernel spans {span}, more than i{letter}{i} with its padding")
        if span > i + 2 * p:
            warn(f"{shorten(text)}: the kernel is larger than the padded input; o{letter} is 1")
    elif "p" + letter not in numbers:
        few, many = (i, o) if transposed else (o, i)
        p = _truncated((few - 1) * s - many + span, 2)
        if p < 0:
            warn(f"{shorten(text)}: o{letter}{o} implies the negative padding {p}")
    return Axis(i, o, k, s, p, d)


def _warn_of_surprises(text: str, numbers: dict[str, int], sources: str) -> None:
    """benchdnn's rules hold, but two of them rarely give what was meant."""
    first = sources[0]
    for letter in "dhw"[-len(sources) :][1:]:
        for size in "spd":
            key, leading = size + letter, numbers.get(size + first, _DEFAULTS[size])
            if letter not in sources and numbers.get(key, leading) != leading:
                warn(
                    f"{shorten(text)}: {key}{numbers[key]} is overwritten by {size}{first}; "
                    f"give i{letter} and k{letter} too to keep it"
                )
            is_given = key in numbers or (size == "p" and numbers.get("o" + letter))
            if letter in sources and not is_given and leading != _DEFAULTS[size]:
                warn(f"{shorten(text)}: {key} stays {_DEFAULTS[size]}; it is not {size}{first}")


@lru_cache(maxsize=4096)
def parse_shape(text: str, transposed: bool = False, pools: bool = False) -> tuple[ConvShape, str]:
    """`transposed` derives what is missing as a deconvolution does. One that `pools` has no g or
    oc."""
    fields, name = split_descriptor(text, POOL_KEYS if pools else KEYS)
    example = "ic64ih56kh3sh2" if pools else "ic64ih56oc256kh1"
    numbers = {}
    for key, value in fields.items():
        with at(key):
            positive = key in ("g", "ic", "oc") or key[0] == "s"
            # A derived padding may be negative, and its repro line must parse.
            is_derived = key[0] == "p" and "o" + key[1] in fields
            numbers[key] = parse_integer(value, -LARGEST_INTEGER if is_derived else int(positive))
    for key in ("ic",) if pools else ("ic", "oc"):
        if key not in numbers:
            raise InputError(f"{key} is missing, as in {example}")
    naming = {size: unset for size, unset in _DEFAULTS.items() if not (pools and size == "d")}
    present = "".join(
        letter
        for letter in "dhw"
        if any(numbers.get(size + letter, unset) != unset for size, unset in naming.items())
    )
    if not present:
        raise InputError(f"the image and kernel sizes are missing, as in {example}")
    axes = {letter: _resolve_axis(text, letter, numbers, transposed) for letter in present}
    sources = present_axes(present)
    _warn_of_surprises(text, numbers, sources)
    shape = ConvShape(
        mb=numbers.get("mb", DEFAULT_MINIBATCH),
        ic=numbers["ic"],
        oc=numbers.get("oc", numbers["ic"]),
        axes=tuple(axes[letter] for letter in sources),
        groups=numbers.get("g", 1),
        has_groups="g" in numbers,
    )
    return shape, name
