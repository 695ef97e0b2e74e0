"""How much of a model or a log an imported set stands for."""

from dataclasses import dataclass


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


@dataclass(frozen=True)
class Omission:
    """`share` is of the whole time, if that is known."""

    operator: str
    count: int
    reason: str
    share: float | None = None

    def __str__(self) -> str:
        share = "" if self.share is None else f" ({percent(self.share)})"
        return f"{self.count} {self.operator}{share}"


@dataclass(frozen=True)
class Coverage:
    """`share` is the set's part of the time, and `measured` says whose time that is."""

    left_out: tuple[Omission, ...] = ()
    share: float | None = None
    measured: str = ""

    def by_reason(self) -> list[str]:
        kinds: dict[str, list[str]] = {}
        for each in self.left_out:
            kinds.setdefault(each.reason, []).append(str(each))
        return [f"{', '.join(own)}: {reason}" for reason, own in kinds.items()]
