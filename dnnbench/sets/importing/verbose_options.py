"""The tensors of a verbose line, and the options that they give most drivers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.core.tags import ANY, parse_tag

_NEWER_NAMES = {"data": "src", "weights": "wei", "bias": "bia"}
Options = dict[str, str]


@dataclass(frozen=True)
class LoggedTensor:
    dtype: str
    tag: str
    strides: str = ""
    was_open: bool = False
    mask: str = ""

    @property
    def wanted_tag(self) -> str:
        return ANY if self.was_open or self.strides else self.tag


def _tag_or_any(text: str) -> str:
    try:
        return parse_tag(text)
    except InputError:
        return ANY


def read_tensors(text: str) -> dict[str, LoggedTensor]:
    """Those that are present, by their forward names."""
    found: dict[str, LoggedTensor] = {}
    for word in text.split():
        name, *fields = re.sub(r"^([a-z_]+?)_(b?[fsu][0-9]\w*|undef):", r"\1:\2:", word).split(":")
        if len(fields) == 1:
            # The oldest lines have a layout alone, and were nearly always of f32.
            name = name.removeprefix("f")
            tensor = LoggedTensor(
                "undef" if fields[0] == "undef" else "f32", _tag_or_any(fields[0])
            )
        elif len(fields) >= 4:
            dtype, properties, form, tag, *rest = fields
            if form == "sparse":
                raise Unsupported("sparse tensors are not implemented")
            strides = rest[0] if rest and rest[0][:1].isdigit() else ""
            # Flags mark weights that are packed with more than their values.
            is_packed = any(re.fullmatch(r"f0*[1-9a-f][0-9a-f]*", each) for each in rest)
            mask = word.partition("_mask")[2]
            tensor = LoggedTensor(
                dtype, _tag_or_any(tag), strides, "a" in properties or is_packed, mask
            )
        else:
            raise InputError(f"cannot read the tensor {shorten(word)!r}")
        name = name.removeprefix("diff_")
        name = f"src{len(found)}" if word.startswith("src") and "src" in found else name
        if tensor.dtype != "undef":
            found.setdefault(_NEWER_NAMES.get(name, name), tensor)
    return found


@dataclass
class Line:
    """`extra` is the field before the shape, such as `alg:eltwise_relu alpha:0 beta:0`."""

    direction: str
    tensors: Mapping[str, LoggedTensor]
    extra: str
    shape: str

    def needed(self, *names: str) -> list[LoggedTensor]:
        if missing := [name for name in names if name not in self.tensors]:
            raise InputError(f"the line has no {missing[0]} tensor")
        return [self.tensors[name] for name in names]

    def ends(self) -> Options:
        """Under every name that some driver has for them. A line may describe only one."""
        src = self.tensors.get("src") or self.needed("dst")[0]
        dst = self.tensors.get("dst", src)
        types = {"sdt": src.dtype, "ddt": dst.dtype, "dt": f"{src.dtype}:{dst.dtype}"}
        tags = {"tag": src.tag, "stag": src.tag, "dtag": dst.wanted_tag}
        named = dict(word.partition(":")[::2] for word in self.extra.split())
        return {"dir": self.direction, **types, **tags, **named}

    def weighted(self) -> Options:
        three, bias = self.needed("src", "wei", "dst"), self.tensors.get("bia")
        options = {
            "dir": self.direction,
            "dt": ":".join(each.dtype for each in three),
            **dict(zip(("stag", "wtag", "dtag"), (each.wanted_tag for each in three), strict=True)),
            "strides": ":".join("" if each.was_open else each.strides for each in three),
            "alg": self.extra.removeprefix("alg:").replace("winograd", "wino"),
        }
        if bias and bias.dtype == "f32" and self.direction in ("FWD_D", "BWD_W"):
            options["dir"] = "FWD_B" if self.direction == "FWD_D" else "BWD_WB"
        elif bias and self.direction != "BWD_D":
            options["bia-dt"] = bias.dtype
        return options
