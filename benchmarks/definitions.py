"""`dnnbench op`: whether its bound is right, and what it costs."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import heading, row
from benchmarks.models import cost, records_of
from tests.definitions.examples import DOCS, FAULTS, NARROW, ORDERS, definition, plugin

SIZES_OF_EACH, EDITS, LARGE = 100, 5, (8192, 2048)


def _words(folder, name, ways):
    (path := Path(folder, f"{name}.py")).write_text(definition(name))
    for number, way in enumerate(ways):
        Path(folder, f"way{number}.py").write_text(plugin(name, way))
    plugins = (f"plugin:{folder}/way{number}.py" for number in range(len(ways)))
    return path, "--dt=f32,bf16", "--mode=C", f"--backend={','.join(plugins)}"


def _count(found, status):
    return f"{sum(each['status'] == status for each in found):,} of {len(found):,}"


def verdicts(options):
    yield heading("Definition", "Near misses", "Failed", "Right kernels passed, at random sizes")
    for name, faults in FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            wrong = records_of("op", *_words(folder, name, (NARROW, *faults)))
            drawn = f"--count={SIZES_OF_EACH}", f"--seed={options.seed}"
            right = records_of("random", "op", *_words(folder, name, ORDERS), *drawn)
        yield row(name, "; ".join(faults), _count(wrong, "FAILED"), _count(right, "PASSED"))


def costs(options):
    norm, kernel = DOCS / "add_rmsnorm.py", (DOCS / "add_rmsnorm.c").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path, counted = Path(folder, "mine.c"), Path(folder, "counted.py")
        backend, seconds = f"--backend=plugin:{path}", []
        for edit in range(EDITS):
            path.write_text(f"{kernel}int edit_{edit};\n")
            seconds.append(cost("op", norm, f"{backend},reference")[0])
        note = f"print(file=open('{folder}/calls', 'a')); h = x"
        counted.write_text(norm.read_text().replace("h = x", note))
        records_of("op", counted, backend)
        small, large = (
            cost("op", norm, backend, "--mode=C", f"--size=rows={rows},width={LARGE[1]}")[1]
            for rows in (1, LARGE[0])
        )
        calls = len(Path(folder, "calls").read_text())
    tensors = 3 * 4 * LARGE[0] * LARGE[1]
    yield heading("add_rmsnorm", "")
    yield row("From an edit of the C kernel to its table", f"{statistics.median(seconds):.1f} s")
    yield row("Runs of the definition in one check", calls)
    yield row(
        f"Memory to check {tensors / 1e6:.0f} MB of tensors",
        f"{(large - small) / tensors:.1f} copies",
    )
