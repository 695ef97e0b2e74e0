"""`make docs` writes the marked parts of docs/reference.md from the commands' own help."""

import inspect
import re

import click

from dnnbench.cli import root
from dnnbench.cli.help import OF_THE_DRIVER, OWN, sections
from dnnbench.native.implementation import Implementation
from dnnbench.sets.yaml_sets import YamlSource, builtin_sets
from dnnbench.spec import DRIVERS, part_of
from tests.helpers import ROOT

PAGE = ROOT / "docs/reference.md"


def commands(group=root, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


def _sections(command):
    found = sections(command, click.Context(command))
    # click keeps the spelling of the help option from the first context that asks for it.
    return {
        title: [row for row in rows if not row[0].endswith("--help")]
        for title, rows in found.items()
    }


def _table(headings, rows):
    lines = [headings, ("---", "---"), *((f"`{name}`", _plain(text)) for name, text in rows)]
    cells = (" | ".join(cell.replace("|", r"\|") for cell in line) for line in lines)
    return "".join(f"| {line} |\n" for line in cells) if rows else ""


def _plain(text):
    return re.sub(r"([<*])", r"\\\1", text)


def _options(rows):
    return _table(("Option", "Meaning"), rows)


def _entry(name, command, *more):
    summary = inspect.cleandoc(command.help).replace("\b\n", "")
    examples = "".join(f"dnnbench {each}\n" for each in command.examples)
    parts = (f"### {name}\n", f"{_plain(summary)}\n", f"```sh\n{examples}```\n", *more)
    return "\n".join(filter(None, parts))


def implementations():
    for driver in DRIVERS:
        part_of(driver, "native")
    found = [Implementation]
    for each in found:
        found += each.__subclasses__()
    return [each for each in found if each.__module__.startswith("dnnbench.ops.")]


def generated():
    everything = {name: each for name, each in commands() if not isinstance(each, click.Group)}
    shared = _sections(everything["conv"])
    del shared[OWN], shared[OF_THE_DRIVER]
    in_shared = [row for rows in shared.values() for row in rows]
    parts = {"commands": [], "drivers": []}
    for name, command in everything.items():
        group, _, driver = name.partition(" ")
        if driver in (*DRIVERS, "op"):
            if driver != "conv":
                continue  # One driver stands for all.
            name = f"{group} DRIVER"
        found = _sections(command)
        if name in DRIVERS:
            parts["drivers"].append(_entry(name, command, _options(found[OF_THE_DRIVER])))
            continue
        takes_any_driver = any("--dt" in each.opts and name != "op" for each in command.params)
        if takes_any_driver:
            del found[OF_THE_DRIVER]
        rows = [row for each in found.values() for row in each]
        own = _options([row for row in rows if row not in in_shared])
        flags = [f"`{re.search('--[a-z-]+', row[0])[0]}`" for row in rows if row in in_shared]
        flags += ["the drivers' options"] * takes_any_driver
        others = f"Also: {', '.join(flags)}.\n" if flags else ""
        parts["commands"].append(_entry(name, command, own, others))
    parts["options"] = [f"### {title}\n\n{_options(rows)}" for title, rows in shared.items()]
    sets = [(name, YamlSource([name]).description) for name in builtin_sets()]
    parts["sets"] = [_table(("Set", "Holds"), sets)]
    named = (each for each in implementations() if vars(each).get("name") not in (None, *DRIVERS))
    uses = {each.name: " ".join(each.__doc__.partition("\n\n")[0].split()) for each in named}
    parts["implementations"] = [_table(("Name", "Use"), sorted(uses.items()))]
    return {name: "\n".join(each) for name, each in parts.items()}


def updated(page):
    parts = generated()
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}<!-- end -->",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
