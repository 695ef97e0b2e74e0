"""`dnnbench completion`, and what the shell offers for each kind of value."""

import glob
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from dnnbench.backends import BACKENDS, OF_A_DEFINITION
from dnnbench.cli.help import Command

Completer = Callable[[click.Context, click.Parameter, str], list[str]]
_SHELLS = ("bash", "zsh", "fish")
_PLUGINS, _SETS = (
    (".c", ".cpp", ".cc", ".cxx", ".so", ".py"),
    (".yaml", ".yml", ".onnx", ".gguf", ".log"),
)
# bash cuts words at : and =, where click's own script would lose their first part.
_BASH = r"""_dnnbench() {
    local line=${COMP_LINE:0:COMP_POINT} words reply
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    local word=${words[-1]} last=$((${#words[@]} - 1))
    local kept=${word%"${word##*[:=]}"}
    [[ $word == --*=* ]] && kept=${kept#*=}
    COMPREPLY=()
    while IFS=, read -r _ reply; do
        [[ $reply ]] && COMPREPLY+=("${reply#"$kept"}")
    done < <(COMP_WORDS="${words[*]}" COMP_CWORD=$last _DNNBENCH_COMPLETE=bash_complete "$1" |
        grep ^plain,)
    [[ ${COMPREPLY[0]} == *[:/] ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _dnnbench dnnbench"""


def _paths(typed: str, suffixes: Iterable[str]) -> list[str]:
    found = sorted(glob.glob(f"{glob.escape(typed)}*"))
    paths = (f"{each}/" if Path(each).is_dir() else each for each in found)
    return [each for each in paths if each.endswith(("/", *suffixes))]


def of_words(words: Iterable[str]) -> Completer:
    """The last item of a list with commas or colons."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        last = re.split("[,:]", typed)[-1]
        return [typed + word[len(last) :] for word in words if word.startswith(last)]

    return complete


def backends(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    last = typed.rpartition(",")[2]
    if last.startswith("plugin:"):
        options = [f"plugin:{path}" for path in _paths(last.partition(":")[2], _PLUGINS)]
    else:
        options = [kind + ":" * (kind == "plugin") for kind in (*BACKENDS, *OF_A_DEFINITION)]
    return [typed + each[len(last) :] for each in options if each.startswith(last)]


def sets(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from dnnbench.sets.yaml_sets import builtin_sets

    return [name for name in builtin_sets() if name.startswith(typed)] + _paths(typed, _SETS)


@click.command(
    "completion", cls=Command, examples=["completion bash > ~/.dnnbench-completion.bash"]
)
@click.argument("shell", type=click.Choice(_SHELLS))
def command(shell: str) -> int:
    """Print the script that completes commands, sets, backends and types in a shell."""
    from click.shell_completion import get_completion_class

    root, kind = click.get_current_context().find_root().command, get_completion_class(shell)
    assert kind
    click.echo(
        _BASH if shell == "bash" else kind(root, {}, "dnnbench", "_DNNBENCH_COMPLETE").source()
    )
    return 0
