"""Help that can be scanned: a command's options in sections, and then its examples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

OWN = "Options"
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
OF_THE_DRIVER = "The problem (comma lists are crossed)"
_MOST_IN_ONE_LIST = 10


def _section_of(option: click.Parameter) -> str:
    if str(option.name).startswith("driver_"):
        return OF_THE_DRIVER
    return next((title for title, flags in _SECTIONS.items() if option.opts[-1] in flags), OWN)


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


def sections(command: click.Command, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
    """Each option's spelling and help, under the title of its section."""
    options = [each for each in command.get_params(ctx) if isinstance(each, click.Option)]
    rows = defaultdict(list)
    for option in options:
        if row := option.get_help_record(ctx):
            rows[_section_of(option) if len(options) > _MOST_IN_ONE_LIST else OWN].append(row)
    return {title: rows[title] for title in (OWN, OF_THE_DRIVER, *_SECTIONS) if title in rows}


class Command(_WithExamples):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in sections(self, ctx).items():
            with formatter.section(title):
                formatter.write_dl(rows)


class Group(_WithExamples, click.Group):
    pass
