"""Inputs for attention. The real fill finds a kernel that does not rescale, subtracts no
maximum, misplaces a diagonal or window, sums in 16 bits, or scales the mask. The hard one has
scores near 3,000, masks with the lowest finite value, and NaN in some queries."""

import math

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import TYPES
from dnnbench.ops.sdpa.positions import seen_ranges
from dnnbench.ops.sdpa.spec import SdpaProblem
from dnnbench.reference.data import Source

# What is added to all scores of a row. Their exponentials would overflow, or vanish.
_OFFSETS = {"real": (100, -100, 0, 0, 0), "hard": (3000, -3000, 0, 100, -100)}
# Where a row's largest score lies among the keys that it sees; and just outside them.
_PEAKS = ("last", "none", "middle", "after", "first", "none", "before")
_MASK_KINDS, _LARGEST_QUERY, _ROWS_PER_NAN = 6, 3e4, 50


def _in_turn(choices: int, dims: tuple[int, ...]) -> Array:
    return np.arange(math.prod(dims)).reshape(dims) % choices


def _with_peaks(problem: SdpaProblem, q: Array, keys: Array) -> None:
    """One key of a row gets about as much weight as all the others."""
    sizes, (first, end) = problem.sizes, seen_ranges(problem)
    places = {"first": first, "middle": (first + end) // 2, "last": end - 1, "after": end}
    places |= {"before": first - 1, "none": np.full_like(first, -1)}
    kinds = _in_turn(len(_PEAKS), q.shape[:-1])
    chosen = np.stack([places[name] for name in _PEAKS])[kinds, np.arange(sizes.queries)]
    heights = (2 + np.log1p(end - first)) * ((chosen >= 0) & (chosen < sizes.keys))
    batch, heads = np.arange(sizes.batch)[:, None, None], np.arange(sizes.heads)[:, None]
    own = keys[batch, heads // sizes.group, chosen.clip(0, sizes.keys - 1)]
    own[..., 0] = 0
    lengths = np.maximum(np.square(own).sum(-1), 1)
    q += own * (heights / problem.scale / lengths)[..., None].astype(np.float32)


def _queries_and_keys(problem: SdpaProblem, sources: dict[str, Source], kind: str) -> Tensors:
    """The first element is 1 in every key, so that of a query adds to all its scores."""
    q, k = (sources[name].gaussian().astype(np.float32) for name in "qk")
    q /= problem.scale * math.sqrt(problem.sizes.head_size)
    if problem.sizes.head_size > 1:
        k[:, :, 0] = 1
        _with_peaks(problem, q, k.swapaxes(-1, -2))
        offsets = np.array(_OFFSETS[kind]) * (not problem.softcap)
        q[..., 0] += offsets[_in_turn(len(offsets), q.shape[:-1])] / problem.scale
    q = q.clip(-_LARGEST_QUERY, _LARGEST_QUERY)
    if kind == "hard" and problem.is_forward:
        q.reshape(-1, q.shape[-1])[_ROWS_PER_NAN // 2 :: _ROWS_PER_NAN, -1] = np.nan
    return {"q": sources["q"].typed(q), "k": sources["k"].typed(k)}


def _values(source: Source) -> Array:
    """Every other element has one sign, so that its sums grow."""
    values = source.gaussian().astype(np.float32)
    values[..., ::2] = 1 + values[..., ::2] / 4
    return source.typed(values)


def _mask(source: Source, kind: str) -> Array:
    """Rows lose some keys, their start, all keys, or their end."""
    *rows, keys = source.spec.dims
    mask = (source.small_integers(2) if kind == "exact" else source.gaussian()).astype(np.float32)
    kinds, places = _in_turn(_MASK_KINDS, (*rows, 1)), np.arange(keys)
    is_hidden = source.random.random(mask.shape, np.float32) < 0.25
    is_hidden |= (kinds % 3 == 0) & (places < keys * 2 // 3) | (kinds == 4) & (places > keys // 2)
    is_hidden[..., -1] &= kinds[..., 0] != 0
    hiding = np.where((kinds == 4) & (kind == "hard"), TYPES[source.spec.dtype].lowest, -np.inf)
    np.copyto(mask, hiding.astype(np.float32), where=is_hidden | (kinds == 1))
    return source.typed(mask)


def fill(problem: SdpaProblem, kind: str, seed: int) -> Tensors:
    sources = {name: Source(spec, seed) for name, spec in problem.tensors.items() if spec.is_read}
    if kind == "exact" or problem.is_empty:
        inputs = {n: each.small_integers(2 if n in "qk" else 8) for n, each in sources.items()}
    else:
        inputs = _queries_and_keys(problem, sources, kind) | {"v": _values(sources["v"])}
        inputs |= {} if problem.is_forward else {"diff_dst": sources["diff_dst"].gaussian()}
    has_mask = "mask" in sources and not problem.is_empty
    return inputs | ({"mask": _mask(sources["mask"], kind)} if has_mask else {})
