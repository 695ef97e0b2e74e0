"""A model at one shape as problems: its whole run, and its layers."""

from collections.abc import Iterator
from pathlib import Path

import click

from dnnbench.cli.workloads import say_what_is_left_out
from dnnbench.core.errors import InputError
from dnnbench.core.settings import FULL_PROFILE_SECONDS
from dnnbench.models.layers import InModel
from dnnbench.models.problem import ModelProblem
from dnnbench.report.cells import printable
from dnnbench.sets.entry import Family
from dnnbench.sets.importing.workload import Workload

# The defaults of --max-ms-per-prb. A model's time is the answer, and its layers are many.
_WHOLE_MS, _LAYER_MS = 1000, 150


def whole_family(
    problem: ModelProblem,
    in_rounds: bool,
    profiles: bool | None,
    variant: str,
    swept: str | None = None,
) -> Family:
    """`profiles` says whether its layers need a full profile, or none. Otherwise it is brief."""
    settings: dict[str, float] = {} if in_rounds else {"max_ms": _WHOLE_MS}
    if profiles is not None:
        settings["profile_seconds"] = FULL_PROFILE_SECONDS * profiles
    name = Path(problem.file).name
    return Family(
        ModelProblem,
        problem,
        name,
        {},
        settings=tuple(settings.items()),
        variant=variant,
        swept=swept,
    )


def layer_families(
    workload: Workload,
    problem: ModelProblem,
    variant: str,
    whole: bool,
    in_rounds: bool,
    is_placed: bool,
) -> Iterator[Family]:
    """If it `is_placed`, each layer is looked up in a runtime's profile."""
    say_what_is_left_out(workload)
    click.echo(printable(f"imported {workload.summary()} {variant}".rstrip()), err=True)
    if not workload and not whole:
        raise InputError(f"{problem.file} has no usable layer of any driver")
    nodes = workload.layer_nodes() if is_placed else ()
    layer = InModel(problem.file, problem.touched_bytes, problem, nodes, 0, workload.left_out_nodes)
    return workload.families(layer, () if in_rounds else (("max_ms", _LAYER_MS),))
