"""The other end of dnnbench.run. It reads the call from stdin, and ends stderr with the outcome."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from dnnbench import cli
from dnnbench.core.errors import InputError, SetupError, UserError, unknown


def _words(option: click.Option, value: Any) -> Iterator[str]:
    flag = max(option.opts, key=len)
    if option.is_flag:
        yield from [flag] * bool(value)
        return
    items = value if isinstance(value, list) else [value]
    texts = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    yield from (f"{flag}={text}" for text in (texts if option.multiple else [",".join(texts)]))


def _keyword(flag: str) -> str:
    return flag.strip("-_").replace("-", "_")


def _command_line(name: str, arguments: list[str], given: Mapping[str, Any]) -> list[str]:
    command: click.Command = cli.root
    line, rest = list[str](), [name, *arguments]
    while isinstance(command, click.Group):
        context, word = click.Context(command), rest.pop(0) if rest else ""
        if not (inner := command.get_command(context, word)):
            raise unknown("driver" if line else "command", word, command.list_commands(context))
        command, line = inner, [*line, word]
    options = {
        _keyword(flag): each
        for each in command.params
        if isinstance(each, click.Option)
        for flag in each.opts
    }
    for keyword, value in given.items():
        if _keyword(keyword) not in options:
            raise unknown(f"option of {name}", keyword, options)
        line += () if value is None else _words(options[_keyword(keyword)], value)
    return line + rest + ["--format=jsonl"] * ("format" in options)


def main() -> None:
    name, arguments, given = json.load(sys.stdin)
    line, error = list[str](), None
    cli.prepare_process()
    try:
        line = _command_line(str(name), list(map(str, arguments)), given)
        if cli.dispatch(line) == SetupError.exit_code:
            raise InputError("a plug-in cannot be used; the warning before this gives the cause")
    except click.ClickException as failure:
        error = failure.format_message()
    except UserError as failure:
        error = str(failure)
    print(
        "\0" + json.dumps({"error": error, "has_records": "--format=jsonl" in line}),
        file=sys.stderr,
    )
