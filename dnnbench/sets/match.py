"""--match takes a POSIX basic regular expression, as in benchdnn."""

import re
import warnings

from dnnbench.core.errors import InputError

_CLASSES = {
    "alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z",
    "space": r"\s", "blank": r" \t", "xdigit": "0-9a-fA-F", "punct": r"!-/:-@\[-`{-~",
}  # fmt: skip
_SPECIAL_ONLY_IF_ESCAPED = "|+?(){}"
_TOKEN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|\*+|.", re.DOTALL)


def _translate(token: str, starts_branch: bool) -> str:
    if token[0] == "*":
        return r"\*" if starts_branch else "*"
    if token[0] == "[" and len(token) > 1:
        inside = token[1:-1].replace("\\", r"\\")
        return "[" + re.sub(r"\[:(\w+):\]", lambda m: _CLASSES.get(m[1], m[0]), inside) + "]"
    if token[-1] in _SPECIAL_ONLY_IF_ESCAPED:
        return token[-1] if len(token) == 2 else re.escape(token)
    return r"\b" if token in (r"\<", r"\>") else token


def compile_match(pattern: str) -> re.Pattern[str] | None:
    if not pattern:
        return None
    parts: list[str] = []
    for token in _TOKEN.findall(pattern):
        parts.append(_translate(token, not parts or parts[-1] in ("^", "(", "|")))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return re.compile("".join(parts))
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"bad --match pattern {pattern!r}: {error}") from None
