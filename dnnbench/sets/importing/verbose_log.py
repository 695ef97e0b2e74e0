"""oneDNN's verbose lines, from MKL-DNN 0.x to oneDNN 3, among an application's other output."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.verbose_options import KINDS, Options, read_tensors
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
_SHAPE_FIELD = 4
_DIRECTIONS = {
    "forward_training": "FWD_D", "forward_inference": "FWD_I", "forward_scoring": "FWD_I",
    "backward_data": "BWD_D", "backward_weights": "BWD_W", "backward": "BWD_DW",
    "undef": "",
}  # fmt: skip
_OLDER_ATTRIBUTES = re.compile(r"(\w+):(?:'([^']*)'|([^;]*));")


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
    options, keeps_masks = {}, driver in ("matmul", "reorder")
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


def _problem(kind: str, fields: Sequence[str], remarks: set[str]) -> Problem:
    """`fields` run from the direction to the shape. The oldest lines have no attributes."""
    if kind not in KINDS:
        raise Unsupported("dnnbench has no such driver")
    if len(fields) not in (4, 5) or fields[0] not in _DIRECTIONS:
        raise InputError("the line is cut short or garbled")
    direction, tensors, *attributes, extra, shape = fields
    driver, read_options = KINDS[kind]
    options = read_options(_DIRECTIONS[direction], read_tensors(tensors), extra)
    if not attributes and driver != "gnorm":
        shape = re.sub(r"(?<![a-z])g1(?![0-9])", "", shape)  # They print it without groups too.
    if "*" in shape:
        raise Unsupported("the log does not give its run-time dimensions")
    if driver in ("matmul", "binary"):
        shape = ":".join(shape.split(":")[:2])  # Older lines have dst too, and select has a third.
    return build_problem(driver, options | _attributes("".join(attributes), driver, remarks), shape)


def _events(lines: Iterable[str]) -> Iterator[tuple[bool, str, tuple[str, ...]]]:
    """Whether it ran, its kind, and the fields between the kernel's name and the time."""
    for line in lines:
        for piece in MARK.split(line)[1:]:
            if match := _EVENT.match(piece):
                fields = [field.strip() for field in match["rest"].split(",")[1:]]
                times = (n for n, f in enumerate(fields) if n > 3 and _TIME.match(f))
                end = next(times, 0)
                # The shape of a tensor of one dimension looks like a time.
                end += end == _SHAPE_FIELD and fields[end].isdigit() and len(fields) > end + 1
                own = fields[:end] if match["kind"] in KINDS else ()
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
