"""Has a worker run a definition, before any problem is made of it."""

from dataclasses import replace
from pathlib import Path
from select import select
from typing import Any

from dnnbench.core.errors import Crashed, SetupError
from dnnbench.definitions.problem import Signature
from dnnbench.runner.process import keep_spare, take_worker


def _ask(seconds: float, *call: Any) -> Any:
    worker = take_worker()
    try:
        worker.send("on_definition", *call)
        if not select([worker.channel], [], [], min(seconds, 1 << 30))[0]:
            raise TimeoutError(f"was still running after {seconds:g} s (--timeout)")
        answer = worker.receive()
    except BaseException:
        worker.close()
        raise
    keep_spare(worker)
    return answer


def survey(path: Path, seconds: float) -> tuple[dict[str, int | None], str]:
    """Its sizes with their defaults, and a mark of its text."""
    try:
        sizes, digest = _ask(seconds, "survey", path)
    except (Crashed, TimeoutError) as error:
        raise SetupError(f"cannot import {path}: it {error}") from None
    return sizes, digest


def described(signature: Signature, seed: int, seconds: float, seconds_to_load: float) -> Signature:
    """Of one that has only its file and its sizes."""
    try:
        _ask(seconds_to_load, "preload", signature.path)
        found: Signature = _ask(seconds, "described", signature, seed)
    except TimeoutError as error:
        return replace(signature, failure=("TIMEOUT", f"the definition {error}"))
    except Crashed as death:
        return replace(signature, failure=("CRASHED", f"the definition {death}"))
    return found
