"""A problem and its result in benchdnn's spelling."""

from collections.abc import Mapping, Sequence

from dnnbench.core.perf_template import NUMBERS, Template, Token
from dnnbench.core.result import Result
from dnnbench.core.settings import BENCHDNN_SETTINGS, Settings
from dnnbench.report.cells import printable
from dnnbench.sets.entry import Entry
from dnnbench.sets.switches import SWITCHES

_BEFORE_DRIVER = ("mode", "mode-modifier", "max-ms-per-prb", "fix-times-per-prb", "execution-mode")
_AFTER_DRIVER = (
    "canonical", "engine", "fast-ref", "mem-check", "allow-enum-tags-only", "cpu-isa-hints",
    "attr-same-pd-check", "check-ref-impl", "cold-cache", "buffer-prefix",
)  # fmt: skip
_DIVISORS = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9}


def _globals(settings: Settings, switches: Mapping[str, str]) -> dict[str, str]:
    return {
        **{name: default for name, (default, _) in SWITCHES.items()},
        **switches,
        "mode": settings.mode,
        "max-ms-per-prb": f"{settings.max_ms:g}",
        "fix-times-per-prb": str(settings.fix_times),
        "cold-cache": settings.cold_cache.removeprefix("none"),
    }


_DEFAULTS = _globals(BENCHDNN_SETTINGS, {})


def repro_line(entry: Entry, settings: Settings, result: Result, own_options: Sequence[str]) -> str:
    """`own_options` are names. Each is repeated with the value that this result had."""
    values, problem = _globals(settings, dict(entry.switches)), entry.problem
    canonical = values["canonical"] == "true"

    def words(names: Sequence[str]) -> list[str]:
        return [f"--{n}={values[n]}" for n in names if canonical or values[n] != _DEFAULTS[n]]

    own = {
        "backend": result.backend, "isa": result.isa, "threads": result.threads,
        "fill": ",".join(settings.fills), "seed": result.seed, "load": settings.load,
        "timeout": f"{settings.timeout:g}",
    }  # fmt: skip
    return " ".join(
        [
            *words(_BEFORE_DRIVER),
            f"--{problem.driver}",
            *words(_AFTER_DRIVER),
            *(f"--{name}={own[name]}" for name in own if name in own_options),
            *problem.words(canonical),
            *([str(entry.impl_filter)] if entry.impl_filter else []),
            problem.descriptor(entry.typed_name, canonical),
        ]
    )


def _number(token: Token, entry: Entry, result: Result) -> float:
    times = {"0": result.time_mean_ms, "+": result.time_max_ms}
    milliseconds = times.get(token.statistic, result.time_min_ms) or 0
    per_second = 1000 / milliseconds if milliseconds else 0
    written = sum(spec.bytes for spec in entry.problem.tensors.values() if spec.is_written)
    return {
        "time": milliseconds,
        "ops": result.ops,
        "flops": result.ops * per_second,
        "ibytes": result.bytes - written,
        "obytes": written,
        "iobytes": result.bytes,
        "bw": result.bytes * per_second,
        "ctime": result.setup_ms or 0,
        "cptime": result.setup_ms or 0,
        "idx": result.index + 1,
        "mb": entry.minibatch_option,
    }.get(token.name, 0) / _DIVISORS[token.unit]


def _texts(entry: Entry, result: Result, repro: str) -> dict[str, str]:
    problem = entry.problem
    fields = problem.template_fields()
    used = dict(pair.split(":") for pair in (result.layouts or "").split())

    def tag(tensor: str, typed: str) -> str:
        return used.get(tensor) or used.get(f"diff_{tensor}") or typed

    for option, tensor in (("tag", "src"), ("wtag", "wei"), ("dtag", "dst")):
        if option in fields:
            fields[option] = tag(tensor, fields[option])
    if "stag" in fields:
        sources = ("src0", "src1") if "src0" in problem.tensors else ("src", "wei")
        fields["stag"] = ":".join(map(tag, sources, fields["stag"].split(":")))
    return fields | {
        "prb": repro,
        "desc": problem.descriptor(entry.typed_name),
        "name": entry.typed_name,
        "impl": result.impl or "",
        # An OpenCL device that has threads is the CPU.
        "engine": "gpu" if result.device and not result.threads_used else "cpu",
        "driver": result.driver,
        "attr": "".join(f"{word} " for word in problem.words() if word.startswith("--attr-")),
    }


def perf_row(template: Template, entry: Entry, result: Result, repro: str) -> str:
    texts = _texts(entry, result, repro)

    def render(token: Token) -> str:
        if token.name in NUMBERS:
            return f"{_number(token, entry, result):g}"
        return printable(texts[token.name])

    return "".join(part if isinstance(part, str) else render(part) for part in template.parts)
