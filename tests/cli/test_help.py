"""Help, and completion in a shell."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from dnnbench.cli import root
from dnnbench.core.errors import Unsupported
from dnnbench.spec import DRIVERS, find_driver
from tests.docs.reference import commands
from tests.helpers import dnnbench, parse


def test_every_command_has_an_example_that_parses():
    for _, command in commands():
        assert f"dnnbench {command.examples[0]}" in command.get_help(click.Context(command))
        for example in command.examples:
            words, inner = shlex.split(example.partition(" > ")[0]), root
            while isinstance(inner, click.Group):
                inner = inner.get_command(click.Context(inner), words.pop(0))
            inner.make_context(inner.name, words)


def _is_refused(problem, kind):
    try:
        problem.validate()
    except Unsupported as error:
        return bool(re.search(f"takes no .*{kind}", str(error)))
    return False


@pytest.mark.parametrize("name", DRIVERS)
def test_help_lists_only_the_attributes_that_a_driver_can_take(name):
    driver, scaled = find_driver(name), "msrc0" if name == "concat" else "dst"
    given = {"scales": f"{scaled}:common:2", "zero points": "dst:common:2", "post-ops": "relu"}
    for kind, value in given.items():
        if option := driver.find_option(f"attr-{kind.replace(' ', '-')}"):
            entries = parse(name, f"--{option.name}={value} {driver.example}")
            assert option.hidden == all(_is_refused(each.problem, kind) for each in entries), kind


def test_no_driver_takes_the_flag_of_a_command():
    for _, command in commands():
        flags = [flag for each in command.params for flag in each.opts]
        assert len(flags) == len(set(flags)), command.name


def test_options_come_in_sections():
    command = root.get_command(click.Context(root), "conv")
    text = command.get_help(click.Context(command))
    assert (
        text.index("The problem")
        < text.index("--stag")
        < text.index("Timing:")
        < text.index("--cold")
    )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("run resnet", ["resnet50", "resnet50_bnorm"]),
        ("run smoke --backend native,on", ["native,onednn", "native,onnxruntime"]),
        ("conv --threads bad --dt=u8:s8:bf", ["bf16"]),
        ("matmul --backend plugin:mi", ["mine.py"]),
    ],
)
def test_bash_completes(write, line, offered):
    write({"mine.py": "", "mine.txt": ""})
    script = f"""
        dnnbench() {{ {sys.executable} -m dnnbench "$@"; }}
        {dnnbench("completion", "bash").out}
        COMP_LINE='dnnbench {line}' COMP_POINT=999 _dnnbench dnnbench
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered
