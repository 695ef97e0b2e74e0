"""The tensors of a verbose line, and the options that they give each driver."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.core.tags import ANY, parse_tag

_NUMBERED_FLAGS = ("G", "CH", "R")
_NEWER_NAMES = {"data": "src", "weights": "wei", "bias": "bia"}
# The Compute Library's weights: a few outputs, and for bf16 some inputs, lie innermost.
_PACKED_ON_ARM = {
    form.format(outputs, inputs)
    for form in ("Ab{}a", "Ba{}b", "aCb{}c", "AB{}a{}b", "BA{}b{}a", "aCB{}c{}b", "AcdB{}a{}b")
    for outputs in (4, 8)
    for inputs in (2, 4)
}
Options = dict[str, str]


@dataclass(frozen=True)
class _Tensor:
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


def read_tensors(text: str) -> dict[str, _Tensor]:
    """Those that are present, by their forward names."""
    found: dict[str, _Tensor] = {}
    for word in text.split():
        name, *fields = re.sub(r"^([a-z_]+?)_(b?[fsu][0-9]\w*|undef):", r"\1:\2:", word).split(":")
        if len(fields) == 1:
            # The oldest lines have a layout alone, and were nearly always of f32.
            name = name.removeprefix("f")
            tensor = _Tensor("undef" if fields[0] == "undef" else "f32", _tag_or_any(fields[0]))
        elif len(fields) >= 4:
            dtype, properties, form, tag, *rest = fields
            if form == "sparse":
                raise Unsupported("sparse tensors are not implemented")
            strides = rest[0] if rest and rest[0][:1].isdigit() else ""
            # Flags mark weights that are packed with more than their values.
            is_packed = any(re.fullmatch(r"f0*[1-9a-f][0-9a-f]*", each) for each in rest)
            mask = word.partition("_mask")[2]
            tensor = _Tensor(dtype, _tag_or_any(tag), strides, "a" in properties or is_packed, mask)
        else:
            raise InputError(f"cannot read the tensor {shorten(word)!r}")
        name = name.removeprefix("diff_")
        name = "src1" if word.startswith("src") and "src" in found else name
        if tensor.dtype != "undef":
            found.setdefault(_NEWER_NAMES.get(name, name), tensor)
    return found


def _needed(tensors: Mapping[str, _Tensor], *names: str) -> list[_Tensor]:
    if missing := [name for name in names if name not in tensors]:
        raise InputError(f"the line has no {missing[0]} tensor")
    return [tensors[name] for name in names]


def _layer(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    three, bias = _needed(tensors, "src", "wei", "dst"), tensors.get("bia")
    options = {
        "dir": direction,
        "dt": ":".join(each.dtype for each in three),
        **dict(zip(("stag", "wtag", "dtag"), (each.wanted_tag for each in three), strict=True)),
        "strides": ":".join("" if each.was_open else each.strides for each in three),
        "alg": extra.removeprefix("alg:").replace("winograd", "wino"),
    }
    if bias and bias.dtype == "f32" and direction in ("FWD_D", "BWD_W"):
        options["dir"] = "FWD_B" if direction == "FWD_D" else "BWD_WB"
    elif bias and direction != "BWD_D":
        options["bia-dt"] = bias.dtype
    return options


def _matmul(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    options = _layer("FWD_I", tensors, "")
    masks = extra.removeprefix("runtime_dims_masks:")
    return options | {
        "bia_mask": tensors["bia"].mask if "bia" in tensors else "",
        "runtime_dims_masks": masks,
    }


def _bnorm(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    (data,), flags = _needed(tensors, "src"), extra.removeprefix("flags:")
    if re.fullmatch(r"[0-9]{1,3}", flags):
        flags = "".join(each for bit, each in enumerate(_NUMBERED_FLAGS) if int(flags) >> bit & 1)
    layout = {"strides": f"{data.strides}:{data.strides}"} if data.strides else {"tag": data.tag}
    return {"dir": direction, "dt": data.dtype, "flags": flags, **layout}


def _prelu(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    data, slopes = _needed(tensors, "src", "wei")
    types, tags = f"{data.dtype}:{slopes.dtype}", f"{data.tag}:{slopes.wanted_tag}"
    return {"dir": direction, "sdt": types, "stag": tags}


def _named(extra: str) -> Options:
    """Of a field such as `alg:eltwise_relu alpha:0 beta:0`."""
    return dict(word.partition(":")[::2] for word in extra.split())


def _ends(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    """Under every name that some driver has for them. A line may describe only one of the two."""
    src = tensors.get("src") or _needed(tensors, "dst")[0]
    dst = tensors.get("dst", src)
    return {
        "dir": direction, "sdt": src.dtype, "ddt": dst.dtype, "dt": f"{src.dtype}:{dst.dtype}",
        "tag": src.tag, "stag": src.tag, "dtag": dst.wanted_tag, **_named(extra),
    }  # fmt: skip


def _eltwise(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    options = _ends(direction, tensors, extra)
    return options | {"dt": options["sdt"]}


def _normalization(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    options, parameter = (
        _ends(direction, tensors, extra),
        tensors.get("scale") or tensors.get("shift"),
    )
    return options | {
        "tag": f"{options['stag']}:{options['dtag']}",
        "ss_dt": parameter.dtype if parameter else "",
    }


def _binary(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    first, second = _needed(tensors, "src", "src1")
    both = {"sdt": f"{first.dtype}:{second.dtype}", "stag": f"{first.tag}:{second.wanted_tag}"}
    return _ends(direction, tensors, extra) | both


def _reorder(direction: str, tensors: Mapping[str, _Tensor], extra: str) -> Options:
    src, dst = _needed(tensors, "src", "dst")
    if any(each.tag == ANY or each.was_open or each.tag in _PACKED_ON_ARM for each in (src, dst)):
        raise Unsupported("it packs weights into a form that is oneDNN's own")
    tags = {name: "" if each.strides else each.tag for name, each in (("stag", src), ("dtag", dst))}
    return _ends(direction, tensors, extra) | tags | {"strides": f"{src.strides}:{dst.strides}"}


KINDS = {
    "convolution": ("conv", _layer), "deconvolution": ("deconv", _layer),
    "inner_product": ("ip", _layer), "matmul": ("matmul", _matmul),
    "batch_normalization": ("bnorm", _bnorm), "prelu": ("prelu", _prelu),
    "pooling": ("pool", _ends), "pooling_v2": ("pool", _ends), "softmax": ("softmax", _ends),
    "softmax_v2": ("softmax", _ends), "layer_normalization": ("lnorm", _normalization),
    "group_normalization": ("gnorm", _normalization), "eltwise": ("eltwise", _eltwise),
    "binary": ("binary", _binary), "reorder": ("reorder", _reorder),
    "reduction": ("reduction", _ends), "resampling": ("resampling", _ends),
}  # fmt: skip
