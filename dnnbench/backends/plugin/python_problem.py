"""A problem as a Python plug-in sees it. docs/plugins.md describes each field."""

from types import SimpleNamespace
from typing import Any

from dnnbench.core.options import Option
from dnnbench.spec.problem import Problem


def _plain(option: Option, value: Any) -> Any:
    return value if isinstance(value, int | float) else option.show(value)


def described(problem: Problem, threads: int) -> SimpleNamespace:
    values, specs = problem.values(), problem.tensors
    options = {
        o.name.replace("-", "_"): _plain(o, values[o.name])
        for o in problem.options
        if o.name in values
    }
    fields = {
        "driver": problem.driver,
        "dir": problem.direction,
        "text": str(problem),
        "threads": threads,
        "dims": problem.named_dims(),
        "shapes": {name: spec.dump_dims or spec.dims for name, spec in specs.items()},
        "types": {name: spec.dtype for name, spec in specs.items()},
        "outputs": [name for name, spec in specs.items() if spec.is_written],
        "post_ops": [(op.kind, op.alpha, op.beta) for op in problem.attributes.post_ops],
    }
    return SimpleNamespace(**problem.parameters() | options | fields)
