"""oneDNN's verbose lines, from MKL-DNN 0.x to oneDNN 3, among an application's other output."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.core.postops import split_terms
from dnnbench.sets.importing.verbose_lines import Event, read_events
from dnnbench.sets.importing.verbose_options import Line, Options, read_tensors
from dnnbench.sets.importing.workload import Workload
from dnnbench.spec import (
    DRIVERS,
    NO_DRIVER,
    UNKNOWN_SCALE,
    UNKNOWN_ZERO_POINT,
    class_of,
    find_driver,
)
from dnnbench.spec.layer import ProductProblem
from dnnbench.spec.problem import Driver, Problem

_DIRECTIONS = {
    "forward_training": "FWD_D", "forward_inference": "FWD_I", "forward_scoring": "FWD_I",
    "backward_data": "BWD_D", "backward_weights": "BWD_W", "backward": "BWD_DW",
    "undef": "",
}  # fmt: skip
_OLDER_ATTRIBUTES = re.compile(r"(\w+):(?:'([^']*)'|([^;]*));")
# The post-ops that OpenVINO's build of oneDNN adds. Their operands are not in the log.
_OPENVINO_POST_OPS = {
    "depthwise_scale_shift": "scale_shift", "depthwise_prelu": "prelu:per_oc",
    "eltwise_round_half_to_even": "round", "eltwise_round_half_away_from_zero": "round",
    "eltwise_hsigmoid": "hardsigmoid:0.166667:0.5",
    "quantization_quantize": "clip:0:255+scale_shift+round",
    "quantization_quantize_dequantize": "clip:0:255+scale_shift+round+scale_shift",
}  # fmt: skip
_LEGACY_ZERO_POINTS = {
    "attr-legacy-input-zero-points": "src:per_dim_1",
    "attr-legacy-weights-zero-points": f"wei:common:{UNKNOWN_ZERO_POINT}",
}
_WITHOUT_EFFECT = ("attr-scratchpad", "attr-legacy-output-compensations")
_INT8_KERNEL = re.compile(r"int8|[xsu]8s8")
_STRIDED_OPERAND = re.compile(r"(\w+:\w+:[0-9]+:[A-Za-z]\w*):[0-9]+(?:x[0-9]+)+")
_GARBLED = "the line is cut short or garbled"


@cache
def _kinds() -> dict[str, tuple[Driver, Any]]:
    """The driver and the Primitive for each of a log's names."""
    pairs = ((find_driver(name), class_of(name, "onednn", "Primitive")) for name in DRIVERS)
    return {kind: pair for pair in pairs if pair[1] for kind in pair[1].kinds}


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


def _post_op(term: str, remarks: set[str]) -> str:
    name, *fields = term.split(":")
    if name == "binary_prelu":
        return ":".join(["prelu", *fields[1:2]])
    if name.startswith("binary_") and (strided := _STRIDED_OPERAND.fullmatch(term)):
        remarks.add("the strides of a post-op's operand are left out; it keeps its order")
        return strided[1]
    return _OPENVINO_POST_OPS.get(name, term)


def _attributes(text: str, driver: Driver, keeps_masks: bool, remarks: set[str]) -> Options:
    options: Options = {}
    for name, value in _attribute_pairs(text):
        if name in _LEGACY_ZERO_POINTS:
            terms = (options.get("attr-zero-points"), _LEGACY_ZERO_POINTS[name])
            name, value = "attr-zero-points", "+".join(filter(None, terms))
        elif name == "attr-post-ops":
            value = "+".join(_post_op(term, remarks) for term in split_terms(value))
        elif name == "attr-scales":
            value = _quantizers(value, UNKNOWN_SCALE, None if keeps_masks else "per_oc")
        elif name == "attr-zero-points":
            value = _quantizers(value, UNKNOWN_ZERO_POINT, None if keeps_masks else "per_dim_1")
        elif name == "attr-oscale":
            value = _quantizers(f"wei:{value}", UNKNOWN_SCALE, "per_oc").removeprefix("wei:")
            if issubclass(driver, ProductProblem) and not driver.find_option(name):
                name, value = "attr-scales", f"wei:{value}"
        if name in ("attr-scales", "attr-zero-points", "attr-oscale"):
            remarks.add(
                f"where the log lacks their values, scales are {UNKNOWN_SCALE} "
                f"and zero points {UNKNOWN_ZERO_POINT}"
            )
        name = "attr-acc-mode" if name == "attr-acc" else name
        if name in _WITHOUT_EFFECT:
            continue
        if all(name != option.name for option in ATTRIBUTE_OPTIONS) and name != "attr-oscale":
            remarks.add(f"the attribute {shorten(name)} is not known, and is left out")
        else:
            options[name] = value
    return options


def _problem(kind: str, fields: Sequence[str], remarks: set[str]) -> Problem:
    """The oldest lines have no attributes."""
    if kind not in _kinds():
        raise Unsupported(NO_DRIVER)
    if len(fields) not in (5, 6) or fields[1] not in _DIRECTIONS:
        raise InputError(_GARBLED)
    kernel, direction, tensors, *attributes, extra, shape = fields
    driver, primitive = _kinds()[kind]
    line = Line(_DIRECTIONS[direction], read_tensors(tensors), extra, shape)
    options, shape = primitive.read(line), line.shape
    if not attributes and "f32" not in tensors and _INT8_KERNEL.search(kernel):
        remarks.add("MKL-DNN 0.x logs no types; its int8 kernels stand as u8:s8:u8 or s8:s8:u8")
        # Weights that meet s8 data carry sums, which their format's name tells.
        source = "s8" if "s8s8" in tensors else "u8"
        options["dt"] = f"{source}:s8:u8" if issubclass(driver, ProductProblem) else source
    if not attributes:
        shape = re.sub(r"(?<![a-z])g1(?![0-9])", "", shape)  # They print it without groups too.
    if not driver.keys and shape.startswith("mb"):
        # They name these dimensions too, and may give a matrix an image of one pixel.
        sizes = re.findall("[0-9]+", shape)
        shape = "x".join(sizes[:2] if options.get("tag") == "nc" else sizes)
    if "*" in shape:
        raise Unsupported("the log does not give its run-time dimensions")
    options |= _attributes("".join(attributes), driver, primitive.takes_any_mask, remarks)
    return driver.from_texts(shape, options)


def _is_whole_without_a_time(event: Event) -> bool:
    """A line that was cut inside its shape must not pass for a smaller problem."""
    if event.kind not in _kinds() or not event.fields:
        return True
    has_windows = "pw" in _kinds()[event.kind][0].keys
    return bool(re.search(r"pw-?[0-9]+$" if has_windows else r"[0-9]$", event.fields[-1]))


def import_log(lines: Iterable[str]) -> Workload:
    """Executions count. A primitive that was only created counts once."""
    workload = Workload()
    workload.measured = "the log"

    @cache
    def read(kind: str, fields: tuple[str, ...]) -> Problem | str:
        """The problem, or why there is none."""
        try:
            return _problem(kind, fields, workload.remarks)
        except (InputError, Unsupported) as error:
            return str(error)

    def is_whole(event: Event) -> bool:
        return event.milliseconds is not None or _is_whole_without_a_time(event)

    def is_valid(event: Event) -> bool:
        return is_whole(event) and isinstance(read(event.kind, event.fields), Problem)

    calls = Counter[tuple[str, tuple[str, ...]]]()
    times = defaultdict[tuple[str, tuple[str, ...]], list[float]](list)
    for event in read_events(lines, is_valid):
        key = event.kind, event.fields if is_whole(event) else ()
        calls[key] += event.has_run
        if event.has_run and event.milliseconds is not None:
            times[key].append(event.milliseconds)
    for key, count in calls.items():
        if isinstance(problem := read(*key), str):
            workload.omit(key[0], problem, count or 1, sum(times[key]))
        else:
            workload.add(problem, count=count or 1, logged=times[key])
    return workload
