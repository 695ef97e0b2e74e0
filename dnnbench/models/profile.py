"""What a runtime's own profiler says of a model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dnnbench.core.layout import Dims
from dnnbench.models.kinds import PRODUCTS

_NARROWEST_FIRST = ("int8", "f8", "bf16", "f16", "f32", "f64")
# A few tiny products, such as those for rotary angles, do not name a model's precision.
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Step:
    """One kernel of the graph that a runtime executes, and its time in one call of the model.

    `name` and `op` are the runtime's, and `nodes` are the file's nodes whose work it does. It has
    none if the runtime added it. `readers` are the steps that take its results.
    """

    name: str
    op: str
    kind: str
    nodes: tuple[str, ...]
    milliseconds: float
    precision: str | None = None
    readers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Observation:
    """One run of the file's own nodes. `outputs` has the type and shape of each one's results, and
    `elements` counts all results, in every turn of a loop."""

    outputs: Mapping[str, Sequence[tuple[int, Dims]]]
    elements: int
    product_elements: int
    has_empty_product: bool


def total_ms(steps: Iterable[Step]) -> float:
    return sum(step.milliseconds for step in steps)


def precision_of(steps: Sequence[Step]) -> str | None:
    """The types that their products are computed in, such as int8+f32."""
    typed = [step for step in steps if step.precision in _NARROWEST_FIRST]
    counted = [step for step in typed if step.kind in PRODUCTS] or typed
    least = _NOTABLE_SHARE * total_ms(counted)
    by_type = {t: [step for step in counted if step.precision == t] for t in _NARROWEST_FIRST}
    return "+".join(t for t, own in by_type.items() if own and total_ms(own) >= least) or None


def shares_by_kind(steps: Sequence[Step]) -> dict[str, float]:
    """The largest first."""
    whole, shares = total_ms(steps), Counter[str]()
    for step in steps if whole else ():
        shares[step.kind] += step.milliseconds / whole  # type: ignore[assignment]
    return {kind: round(share, 5) for kind, share in shares.most_common() if share}


def as_records(steps: Sequence[Step]) -> list[Any]:
    whole = total_ms(steps) or 1
    return [
        {
            "nodes": list(step.nodes), "kernel": step.op, "kind": step.kind,
            "ms": round(step.milliseconds, 5), "share": round(step.milliseconds / whole, 6),
        }
        for step in steps
    ]  # fmt: skip


def node_name(name: str, batch: int) -> str:
    """llama.cpp runs the same node once for each batch of a long prompt."""
    return f"{name}@{batch}" if batch else name
