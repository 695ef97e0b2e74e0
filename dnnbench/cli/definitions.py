"""Makes problems of a definition, for the commands that take one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dnnbench.backends import OF_A_DEFINITION, BackendSpec, parse_backends
from dnnbench.cli import completion, options
from dnnbench.core.errors import InputError, at, unknown
from dnnbench.core.settings import Settings
from dnnbench.definitions.problem import OpProblem, Signature
from dnnbench.models.problem import escaped, unescaped_path
from dnnbench.runner import definition_probe
from dnnbench.sets.entry import Family
from dnnbench.sets.models import shape_sweep
from dnnbench.sets.overrides import Listed, Overrides, Source
from dnnbench.spec.sampler import Sampler

NOT_FOR_DEFINITIONS = ("tuned", "no_tuned")
_TRIES_PER_PROBLEM = 20


def size_option() -> click.Option:
    return click.Option(
        ["--size", "named_sizes"], multiple=True, metavar="NAME=SIZE",
        help="A size of a definition, as rows=8 or 'rows={1..512*2},width=768'. Repeatable.",
    )  # fmt: skip


def check_backends(specs: Sequence[BackendSpec]) -> tuple[BackendSpec, ...]:
    for spec in (each for each in specs if each.kind not in ("plugin", *OF_A_DEFINITION)):
        raise InputError(
            f"{spec.typed} does not know your operation; give plugin:FILE, reference or "
            "torch.compile"
        )
    return tuple(specs)


def op_options(run_options: Sequence[click.Parameter], *unused: str) -> list[click.Parameter]:
    backends = options.option(
        "--backend", "backends", "LIST", lambda text: check_backends(parse_backends(text)),
        "plugin:FILE, reference or torch.compile. Several are timed in turns, against the last. "
        "[reference]", completion.backends,
    )  # fmt: skip
    return [
        click.Argument(["file"], type=click.Path(), metavar="FILE.py"),
        size_option(),
        *options.driver_options(OpProblem.options, show_defaults=True),
        backends,
        *options.without(run_options, "backends", *NOT_FOR_DEFINITIONS, *unused),
    ]


def completed(given: Mapping[str, Any]) -> dict[str, Any]:
    """With the options that `op_options` leaves out."""
    backends = given["backends"] or parse_backends("reference")
    return {**dict.fromkeys(NOT_FOR_DEFINITIONS), **given, "backends": backends}


class DefinitionFile:
    def __init__(self, typed: str, given: Mapping[str, Any]) -> None:
        name = unescaped_path(typed)
        if not (path := Path(name).absolute()).is_file() or path.suffix != ".py":
            raise InputError(f"{name} is no Python file; name a definition, such as add_rmsnorm.py")
        self._seed, self._seconds = (
            given.get("seed") or 0,
            given.get("timeout") or Settings().timeout,
        )
        self._seconds_to_load = options.seconds_to_load(given)
        self._defaults, digest = definition_probe.survey(path, self._seconds_to_load)
        self._blank = Signature("./" * name.startswith("-") + escaped(name), path, digest, ())
        self._sweep, self._swept = shape_sweep(given["named_sizes"], "--size")
        with at("--size"):
            for size, dims in (pair for shapes in self._sweep for pair in shapes):
                if size not in self._defaults:
                    raise (
                        unknown("size", size, self._defaults)
                        if self._defaults
                        else InputError(f"{name} has no sizes")
                    )
                if len(dims) != 1:
                    raise InputError(f"give {size} one number, or a sweep such as '{size}={{1,8}}'")

    def _chosen(self) -> list[dict[str, int]]:
        return [{name: size for name, (size,) in shapes} for shapes in self._sweep]

    def at_sizes(self, chosen: Mapping[str, int]) -> Signature:
        sizes = {**self._defaults, **chosen}
        for name in (name for name, size in sizes.items() if size is None):
            raise InputError(f"the size {name} has no default; give --size {name}=N")
        blank = replace(self._blank, sizes=tuple((n, size or 0) for n, size in sizes.items()))
        return definition_probe.described(blank, self._seed, self._seconds, self._seconds_to_load)

    def signatures(self) -> list[Signature]:
        return [self.at_sizes(chosen) for chosen in self._chosen()]

    def random_signatures(self, count: int) -> list[Signature]:
        """Each size is up to its default, unless --size fixes it. Those that the definition refuses
        are drawn again."""
        sampler, found, choices = Sampler(self._seed), list[Signature](), self._chosen()
        for _ in range(count * _TRIES_PER_PROBLEM):
            drawn = {
                n: sampler.size(size) for n, size in self._defaults.items() if size and size > 0
            }
            signature = self.at_sizes(drawn | sampler.choice(choices))
            is_refused = signature.failure and signature.failure[0] == "INVALID_ARGUMENTS"
            found += [] if is_refused else [signature]
            if len(found) == count:
                break
        return found or [signature]

    def smaller(self, problem: OpProblem) -> Iterator[OpProblem]:
        sizes = dict(problem.shape.sizes)
        for name, size in sizes.items():
            for each in dict.fromkeys((1, size // 8, size // 2, size * 3 // 4, size - 1)):
                if 0 < each < size and not (found := self.at_sizes(sizes | {name: each})).failure:
                    yield problem.but(shape=found)

    def source(self, signatures: Sequence[Signature]) -> Callable[[Overrides], Source]:
        same = set.intersection(*(set(each.sizes) for each in signatures))
        families = [
            Family(
                OpProblem, each, each.path.stem.replace("*", "_"), {}, swept=self._swept,
                variant=" ".join(f"{n}={size}" for n, size in each.sizes if (n, size) not in same),
            )
            for each in signatures
        ]  # fmt: skip
        return lambda overrides: Listed(families, [self._blank.path], overrides)


def source_of_definition(typed: str, given: Mapping[str, Any]) -> Callable[[Overrides], Source]:
    file = DefinitionFile(typed, given)
    return file.source(file.signatures())
