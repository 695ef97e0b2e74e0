"""Help that can be scanned: a command's options in sections, and then its examples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

_OWN = "Options"
_SECTIONS = {
    "Which problems run": (
        "--match", "--start", "--size", "--shape", "--inputs", "--input", "--tokens", "--context",
        "--no-profile",
    ),
    "Where they run": (
        "--backend", "--plugin-flags", "--isa", "--threads", "--impl", "--skip-impl", "--tuned",
        "--no-tuned",
    ),
    "Checking": ("--mode", "--fill", "--seed", "--fresh-seed", "--load", "--dump", "--timeout"),
    "Timing": ("--max-ms-per-prb", "--fix-times-per-prb", "--cold-cache"),
    "Output": ("--format", "--output", "--verbose", "--label"),
    "Big batches": ("--jobs", "--resume", "--shard", "--scheduler"),
}  # fmt: skip
_OF_THE_DRIVER = "The problem (comma lists are crossed)"
_MOST_IN_ONE_LIST = 10


def _section_of(option: click.Parameter) -> str:
    if str(option.name).startswith("driver_"):
        return _OF_THE_DRIVER
    return next((title for title, flags in _SECTIONS.items() if option.opts[-1] in flags), _OWN)


class _WithExamples(click.Command):
    """`examples` are what follows `dnnbench` in each."""

    def __init__(self, *arguments: Any, examples: Sequence[str], **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.examples = examples

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            for example in self.examples:
                formatter.write(f"  dnnbench {example}\n")  # Unwrapped, so that it can be copied.


class Command(_WithExamples):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = defaultdict(list)
        for option in options:
            if row := option.get_help_record(ctx):
                rows[_section_of(option) if len(options) > _MOST_IN_ONE_LIST else _OWN].append(row)
        for title in filter(rows.get, (_OWN, _OF_THE_DRIVER, *_SECTIONS)):
            with formatter.section(title):
                formatter.write_dl(rows[title])


class Group(_WithExamples, click.Group):
    pass
