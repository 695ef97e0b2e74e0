"""Reads assembly for tiles that keep their sums in memory.

A tile's reduction loop only loads and multiplies, so any vector store in it is a spill. Nor
does it load a vector of AVX-512 twice, where each unaligned load takes two lines of cache.
"""

import re

_MULTIPLY = re.compile(
    r"^(v?mulps|vfmadd\d+ps|v?pmaddwd|(\{vex\}\s*)?vpdp\w+|vdpbf16ps|v?pshufb|vpopcntd"
    r"|fmla|smlal2?|sdot|cnt|(s|us|bf)mmla)\s"
)
VECTOR_STORE = re.compile(
    r"^v?mov\w+\s+%[xyz]mm\d+,\s*[-\w.+]*\(|^(str|stur|stp|st1)\s+\{?\s*[qv]\d"
)
_VECTOR_LOAD = re.compile(r"^v(?!.*(broadcast|1to|%r[ibs]p\))).*\s(\S*\(%[^)]*\)), %zmm")
_WRITES_ADDRESS = re.compile(r"%r\w+$")
_BRANCH = re.compile(r"^(j\w+|b|b\.?[a-z]{2}|[ct]bn?z)\s.*?([.\w]+)$")


def _functions(assembly):
    name, lines = None, []
    for raw in assembly.splitlines():
        line = re.split(r"\s#\s|//", raw)[0].strip()
        if match := re.fullmatch(r"(\w+_tile_\w+)[.\w]*:", line):
            name, lines = match[1], []
        elif name and line.startswith(".size"):
            yield name, lines
            name = None
        elif name and line:
            lines.append(line)


def _straight_loops(lines):
    """Stretches from a label to a branch back to it, with no other branch in between."""
    labels, start = {}, 0
    for index, line in enumerate(lines):
        if line.endswith(":"):
            labels[line[:-1]] = index
        elif branch := _BRANCH.match(line):
            if labels.get(branch[2], -1) >= start:
                yield lines[labels[branch[2]] : index]
            start = index


def _reloads(loop):
    loaded = set()
    for line in loop:
        if load := _VECTOR_LOAD.match(line):
            if load[2] in loaded:
                yield line
            loaded.add(load[2])
        elif _WRITES_ADDRESS.search(line):
            loaded.clear()


def complaints(assembly):
    for name, lines in _functions(assembly):
        if name.endswith("_tail"):
            continue  # A tail of narrow elements passes through the stack on purpose.
        hot = [loop for loop in _straight_loops(lines) if any(map(_MULTIPLY.match, loop))]
        stores = [line for loop in hot for line in loop if VECTOR_STORE.match(line)]
        if stores:
            yield f"{name} spills in its hot loop: {stores[0]}"
        elif reloads := [line for loop in hot for line in _reloads(loop)]:
            yield f"{name} loads a vector again in its hot loop: {reloads[0]}"
        elif not hot:
            yield f"{name} has no unbroken loop of multiplications"
