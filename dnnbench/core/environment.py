"""What environment variables ask for."""

import os
import shlex

from dnnbench.core.dtypes import FPMATH_MODES
from dnnbench.core.errors import SetupError, unknown, warn
from dnnbench.core.isa import ONEDNN_CAPS

# Of two names for one thing, oneDNN takes the first that is set.
ISA_CAP = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
DEFAULT_FPMATH = ("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE")


def words_from_environment(name: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(name, "")))
    except ValueError as error:
        raise SetupError(f"cannot read {name}: {error}") from None


def _onednn_setting(names: tuple[str, ...], known: tuple[str, ...]) -> str | None:
    """oneDNN passes over a value that it does not know, so that is only a warning."""
    for name in names:
        if typed := os.environ.get(name, "").strip():
            found = next((each for each in known if each.lower() == typed.lower()), None)
            if found is None:
                warn(f"{name} is ignored: {unknown('value', typed, known)}")
            return found
    return None


def isa_cap() -> str | None:
    cap = _onednn_setting(ISA_CAP, (*ONEDNN_CAPS, "ALL", "DEFAULT"))
    return cap if cap in ONEDNN_CAPS else None


def option_defaults() -> dict[str, str]:
    """Driver options, for the problems that do not give them."""
    mode = _onednn_setting(DEFAULT_FPMATH, FPMATH_MODES)
    return {"attr-fpmath": mode} if mode else {}
