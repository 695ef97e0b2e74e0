"""oneDNN's verbose lines, from MKL-DNN 0.x to oneDNN 3, among an application's other output."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.workload import (
    UNKNOWN_SCALE,
    UNKNOWN_ZERO_POINT,
    Workload,
    build_problem,
)

MARK = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,", re.IGNORECASE)
_EVENT = re.compile(
    r"(?:v[0-9]+,)?(?:[0-9.]+,)?(?:primitive,)?(?P<event>exec|create(?::\w*cache\w*)?),"
    r"(?:(?:cpu|gpu)[:0-9]*,)?"
    r"(?P<kind>\w+),(?P<rest>.*)"
)
# Unlike a prelu's shape, and whatever the application prints right after it.
_TIME = re.compile(r"[0-9.]+(?![0-9.]*[x:])")
_DIRECTIONS = {
    "forward_training": "FWD_D", "forward_inference": "FWD_I", "forward_scoring": "FWD_I",
    "backward_data": "BWD_D", "backward_weights": "BWD_W", "backward": "BWD_DW",
    "undef": "",
}  # fmt: skip
_NUMBERED_FLAGS = ("G", "CH", "R")
_NEWER_NAMES = {"data": "src", "weights": "wei", "bias": "bia"}
_OLDER_ATTRIBUTES = re.compile(r"(\w+):(?:'([^']*)'|([^;]*));")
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


def _tensors(text: str) -> dict[str, _Tensor]:
    """Those that are present, by their forward names."""
    found: dict[str, _Tensor] = {}
    for word in text.split():
        name, *fields = re.sub(r"^([a-z_]+?)_(b?[fsu][0-9]\w*|undef):", r"\1:\2:", word).split(":")
        if len(fields) == 1:
            # The oldest lines have a layout alone, and were nearly always of f32.
            name = name.removeprefix("f")
            tensor = _Tensor("undef" if fields[0] == "undef" else "f32", _tag_or_any(fields[0]))
        elif len(fields) >= 4:
            dtype, properties, _, tag, *rest = fields
            strides = rest[0] if rest and rest[0][:1].isdigit() else ""
            # Flags mark weights that are packed with more than their values.
            is_packed = any(re.fullmatch(r"f0*[1-9a-f][0-9a-f]*", each) for each in rest)
            mask = word.partition("_mask")[2]
            tensor = _Tensor(dtype, _tag_or_any(tag), strides, "a" in properties or is_packed, mask)
        else:
            raise InputError(f"cannot read the tensor {shorten(word)!r}")
        name = name.removeprefix("diff_")
        if tensor.dtype != "undef":
            found.setdefault(_NEWER_NAMES.get(name, name), tensor)
    return found


def _quantizers(text: str, unknown: str, many: str | None) -> str:
    """`many` is the policy for any mask but 0. Without it, masks, types and groups are kept."""
    terms = []
    for term in re.split(r"\+(?=[a-z])|_(?=src|dst|wei)(?<!_dw_)", text):
        argument, mask, *rest = f"{term}:".split(":")
        value = rest[0] if rest and re.fullmatch(r"-?[0-9.][0-9.e+-]*", rest[0]) else unknown
        kept = [each for each in rest if each in TYPES or re.fullmatch("[0-9]+x[0-9]+", each)]
        policy = f"common:{value}" if mask == "0" else many or mask
        terms.append(":".join([argument, policy, *([] if many else kept)]))
    return "+".join(terms)


def _attribute_pairs(text: str) -> Iterator[tuple[str, str]]:
    if "attr-" in text:
        yield from (word.partition(":")[::2] for word in text.split())
        return
    for name, quoted, bare in _OLDER_ATTRIBUTES.findall(text):
        value = "+".join(filter(None, (quoted or bare).split(";")))
        yield f"attr-{name.replace('_', '-').removesuffix('-mode')}", value


def _attributes(text: str, driver: str, remarks: set[str]) -> Options:
    options, keeps_masks = {}, driver == "matmul"
    for name, value in _attribute_pairs(text):
        if name == "attr-scales":
            value = _quantizers(value, UNKNOWN_SCALE, None if keeps_masks else "per_oc")
        elif name == "attr-zero-points":
            value = _quantizers(value, UNKNOWN_ZERO_POINT, None if keeps_masks else "per_dim_1")
        elif name == "attr-oscale":
            value = _quantizers(f"wei:{value}", UNKNOWN_SCALE, "per_oc").removeprefix("wei:")
            if driver in ("deconv", "ip", "matmul"):
                name, value = "attr-scales", f"wei:{value}"
        if name in ("attr-scales", "attr-zero-points", "attr-oscale"):
            remarks.add(
                f"where the log lacks their values, scales are {UNKNOWN_SCALE} "
                f"and zero points {UNKNOWN_ZERO_POINT}"
            )
        name = "attr-acc-mode" if name == "attr-acc" else name
        if all(name != option.name for option in ATTRIBUTE_OPTIONS) and name != "attr-oscale":
            remarks.add(f"the attribute {shorten(name)} is not known, and is left out")
        elif name != "attr-scratchpad":
            options[name] = value
    return options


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


_KINDS = {
    "convolution": ("conv", _layer), "deconvolution": ("deconv", _layer),
    "inner_product": ("ip", _layer), "matmul": ("matmul", _matmul),
    "batch_normalization": ("bnorm", _bnorm), "prelu": ("prelu", _prelu),
}  # fmt: skip


def _problem(kind: str, fields: Sequence[str], remarks: set[str]) -> Problem:
    """`fields` run from the direction to the shape. The oldest lines have no attributes."""
    if kind not in _KINDS:
        raise Unsupported("dnnbench has no such driver")
    if len(fields) not in (4, 5) or fields[0] not in _DIRECTIONS:
        raise InputError("the line is cut short or garbled")
    direction, tensors, *attributes, extra, shape = fields
    driver, read_options = _KINDS[kind]
    options = read_options(_DIRECTIONS[direction], _tensors(tensors), extra)
    if not attributes:
        shape = re.sub(r"(?<![a-z])g1(?![0-9])", "", shape)  # They print it without groups too.
    if "*" in shape:
        raise Unsupported("the log does not give its run-time dimensions")
    if driver == "matmul":
        shape = ":".join(shape.split(":")[:2])  # Older lines have dst too.
    return build_problem(driver, options | _attributes("".join(attributes), driver, remarks), shape)


def _events(lines: Iterable[str]) -> Iterator[tuple[bool, str, tuple[str, ...]]]:
    """Whether it ran, its kind, and the fields between the kernel's name and the time."""
    for line in lines:
        for piece in MARK.split(line)[1:]:
            if match := _EVENT.match(piece):
                fields = [field.strip() for field in match["rest"].split(",")[1:]]
                times = (n for n, f in enumerate(fields) if n > 3 and _TIME.match(f))
                own = fields[: next(times, 0)] if match["kind"] in _KINDS else ()
                yield match["event"] == "exec", match["kind"], tuple(own)


def import_log(lines: Iterable[str]) -> Workload:
    """Executions count. A primitive that was only created counts once."""
    workload, events = Workload(), Counter(_events(lines))
    has_run = {(kind, fields) for ran, kind, fields in events if ran}
    for (ran, kind, fields), count in events.items():
        if not ran and (kind, fields) in has_run:
            continue
        try:
            problem = _problem(kind, fields, workload.remarks)
        except (InputError, Unsupported) as error:
            workload.omit(kind, str(error), count)
        else:
            workload.add(problem, count=count if ran else 1)
    return workload
