"""Models as sources of problems: each at each of its shapes, whole and then layer by layer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.layout import Dims
from dnnbench.models.given import parse_sizes
from dnnbench.models.problem import FPMATH
from dnnbench.sets.braces import parse_braces
from dnnbench.sets.entry import Family
from dnnbench.sets.overrides import Listed

_MOST_SHAPES = 1000
_OUTSIDE_BRACES = r"(?![^{}]*\})"
Shapes = tuple[tuple[str, Dims], ...]


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """`a=1,b=2` is two, and `a=1,3,8,8` is one."""
    for part in re.split(rf",(?=[^,{{}}]*=){_OUTSIDE_BRACES}", text):
        *name, sizes = re.split(f"={_OUTSIDE_BRACES}", part)
        yield "=".join(name).strip(), sizes


def shape_sweep(texts: Sequence[str], flag: str = "--shape") -> tuple[list[Shapes], str | None]:
    """Each choice of sizes that the --shape options give, and their text if it is a sweep."""
    pairs = [pair for text in texts for pair in _settings(text)]
    typed, values = " ".join(texts), ";".join(sizes for _, sizes in pairs)
    with at(f"{flag} {shorten(typed)}"):
        braces = parse_braces(values, flag)
        if braces and braces.size > _MOST_SHAPES:
            raise InputError(f"this is more than {_MOST_SHAPES:,} shapes; take longer steps")
        choices = [text for text, _ in braces.descriptors()] if braces else [values]
        sweep = [
            tuple(
                (name, parse_sizes(n)) for (name, _), n in zip(pairs, text.split(";"), strict=False)
            )
            for text in choices
        ]
    return sweep, typed if braces else None


class ModelSource(Listed):
    def families(self) -> Iterator[Family]:
        texts = {**self.overrides.defaults, **self.overrides.texts}
        *_, fpmath = FPMATH.parse_list(texts.get(FPMATH.name, ""))
        for family in super().families():
            if (layer := family.in_model) and layer.whole:
                # It belongs to the last whole run before it.
                layer = replace(layer, whole=layer.whole.but(fpmath=fpmath))
                yield replace(family, in_model=layer)
            else:
                yield replace(family, impl_filter=None)
