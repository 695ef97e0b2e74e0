"""Commands and flags that environment variables give."""

import os
import shlex

from dnnbench.core.errors import SetupError


def words_from_environment(name: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(name, "")))
    except ValueError as error:
        raise SetupError(f"cannot read {name}: {error}") from None
