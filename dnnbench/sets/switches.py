"""benchdnn's global options that are neither a setting nor a filter here."""

from collections.abc import Callable
from functools import partial

from dnnbench.core.errors import InputError
from dnnbench.core.values import parse_boolean, parse_integer, parse_word


def _boolean(text: str) -> str:
    return str(parse_boolean(text)).lower()


def _engine(text: str) -> str:
    kind, colon, index = text.partition(":")
    kind, number = parse_word("engine", kind, ("cpu", "gpu")), parse_integer(index) if colon else 0
    if kind == "cpu" and number:
        raise InputError("there is one cpu engine, with index 0")
    return f"{kind}:{number}" if number else kind


def _refuse_buffers(text: str) -> str:
    raise InputError("benchdnn's buffer files are not read; give .npy files with --load DIR")


def _word(*words: str) -> Callable[[str], str]:
    return partial(parse_word, "value", words=words)


# Each has its default and its parser. Most steer benchdnn's own workings and change nothing here.
SWITCHES: dict[str, tuple[str, Callable[[str], str]]] = {
    "mode-modifier": ("", _word("P", "M", "PM", "MP")),
    "execution-mode": ("direct", _word("direct", "graph")),
    "canonical": ("false", _boolean),
    "engine": ("cpu", _engine),
    "fast-ref": ("true", _boolean),
    "mem-check": ("true", _boolean),
    "allow-enum-tags-only": ("true", _boolean),
    "cpu-isa-hints": ("none", _word("none", "no_hints", "prefer_ymm")),
    "attr-same-pd-check": ("false", _boolean),
    "check-ref-impl": ("false", _boolean),
    "buffer-prefix": ("", _refuse_buffers),
    "verbose": ("0", lambda text: str(parse_integer(text))),
    "summary": ("", str.lower),
    "num-streams": ("1", lambda text: str(parse_integer(text, 1))),
    "repeats-per-prb": ("1", lambda text: str(parse_integer(text, 1))),
    "perf-template": ("def", str),
}
