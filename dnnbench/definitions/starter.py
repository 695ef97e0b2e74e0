"""The text of a plug-in to start from."""

import keyword
import re

from dnnbench.definitions.problem import Operand, OpProblem

_C_WORDS = (
    "auto break case char class const continue default delete do double else enum extern float for "
    "goto if inline int long new operator private public register restrict return short signed "
    "sizeof static struct switch template this typedef union unsigned void volatile while "
    "args p plan task thread"
)
_C_INTEGERS = {"s32": "int32_t", "s16": "int16_t", "s8": "int8_t", "u8": "uint8_t"}
_C = """\
/* A kernel for {file}. Check it with: dnnbench op {file} --backend plugin:THIS_FILE,reference */
#include "dnnbench_op.h"

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {{
    for (int64_t n = 0; n < p->tensor_count; n++)
        if (p->tensors[n].type == DNNB_BF16 || p->tensors[n].type == DNNB_F16)
            return "only f32";
    /* Tasks run on any thread, in any order. */
    plan->tasks = 1;
    return NULL;
}}

void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {{
    const dnnb_problem *p = (const dnnb_problem *)args;
{lines}

    /* Write {outputs} here. */
    {unused};
}}
"""
_PYTHON = '''\
"""A kernel for {file}. Check it with: dnnbench op {file} --backend plugin:THIS_FILE,reference"""

import numpy as np


def run(problem, {inputs}):
{lines}
    return {{{outputs}}}
'''


def _shape(problem: OpProblem, operand: Operand) -> list[str]:
    """By the names of the sizes, where those are unambiguous."""
    names = problem.dim_names(operand.name)
    return [
        str(extent) if name.startswith("dim ") else name.removesuffix(" index")
        for name, extent in zip(names, operand.shape, strict=False)
    ]


def in_c(problem: OpProblem) -> str:
    signature, lines, variables = problem.shape, list[str](), ["task", "thread"]

    def variable(name: str) -> str:
        name = re.sub("^(?=[0-9])", "t", name)
        while name in (*_C_WORDS.split(), *variables):
            name += "_"
        variables.append(name)
        return name

    for name, _ in signature.sizes:
        lines.append(f'const int64_t {variable(name)} = dnnb_size_named(p, "{name}");')
    for name, _ in signature.numbers:
        lines.append(f'const double {variable(name)} = dnnb_number_named(p, "{name}");')
    for each in (*signature.inputs, *signature.outputs):
        spec = problem.tensors[each.name]
        kind = "const " * spec.is_read + _C_INTEGERS.get(spec.dtype, "float")
        lines.append(
            f'{kind} *{variable(each.name)} = ({kind} *)dnnb_tensor_named(p, "{each.name}")->data; '
            f"/* {' x '.join(_shape(problem, each)) or 'one value'} */"
        )
    return _C.format(
        file=signature.file, lines="\n".join(f"    {line}" for line in lines),
        outputs=", ".join(each.name for each in signature.outputs),
        unused=", ".join(f"(void){name}" for name in variables),
    )  # fmt: skip


def in_python(problem: OpProblem) -> str:
    signature = problem.shape
    names = [each.name for each in signature.inputs]
    usable = [n for n in names if n.isidentifier() and not keyword.iskeyword(n) and n != "problem"]
    lines = [
        f"    # {e.name}: {' x '.join(_shape(problem, e)) or 'one value'}" for e in signature.inputs
    ]
    outputs = (f'"{e.name}": np.zeros(problem.shapes["{e.name}"])' for e in signature.outputs)
    return _PYTHON.format(
        file=signature.file, inputs=", ".join([*usable, *["**others"] * (usable != names)]),
        lines="\n".join(lines), outputs=", ".join(outputs),
    )  # fmt: skip
