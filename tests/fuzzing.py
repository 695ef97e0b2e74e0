"""Feeds any text to the parsers, which may only answer with clean errors.

With atheris installed, `python -m tests.fuzzing PARSER -max_total_time=60` searches by coverage.
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from itertools import islice
from pathlib import Path

DATA = Path(__file__).parent / "data"
SEEDS = {
    "descriptor": [
        'g2mb3ic4id5ih6iw7oc8od5kd3kh3kw1sh2pd1dh1n"a*2"', "mb8ic64ih56eps1e-5", "2x6x4:1x6_nx",
        "{k=1..8*2}x{4,6..9+3}:{k}x1_n{k}",
    ],
    "batch": [
        "--dir=FWD_B,BWD_D --dt=u8:s8:u8 --stag=aBx16b --strides=::9x3x1 --match=^.*[a-z] \\\n"
        "--attr-scales=src:common:0.5*+wei:per_oc --attr-zero-points=src:common:3 --mb=2 # note\n"
        "--attr-post-ops=sum:0.5:2:s8+dw:k3s1p1+add:f32:per_oc:abx+select:f32.2 ic3ih5oc4kh3\n"
        "--reset --engine=gpu:1 --perf-template=%-Gflops% --cfg=f32 "
        "--attr-oscale=common:2 ic1iw1oc1kw1",
        "--flags=GCH --tag=nchw --inplace=1 --mode=P ic4ih3",
        "--sdt=f32:bf16 --stag=axb:any 2x3:1x3",
    ],
    "yaml": [(DATA / "set_v1.yaml").read_text(), "a: &x [1, *x]\n---\n<<: {driver: conv}"],
    "log": (DATA / "verbose.log").read_text().splitlines(),
}  # fmt: skip
_MOST_ENTRIES = 20


def feed(parser, text, folder):
    """Returns how many problems it gave. Any exception is a fault."""
    from dnnbench.core.errors import InputError, Unsupported
    from dnnbench.sets.batch import BatchSource
    from dnnbench.sets.importing.verbose_log import import_log
    from dnnbench.sets.overrides import Overrides
    from dnnbench.sets.yaml_sets import YamlSource
    from dnnbench.spec import DRIVERS, find_driver

    path, count = Path(folder, "input"), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if parser == "log":
            if not (workload := import_log(text.splitlines())):
                return 0
            text = workload.as_yaml("fuzzed")
        path.write_text(text, errors="replace")
        words = [text] if parser == "descriptor" else [f"--batch={path}"]
        sources = [BatchSource(find_driver(name), words, Overrides()) for name in DRIVERS]
        for source in [YamlSource([str(path)])] if parser in ("yaml", "log") else sources:
            # What an import writes must read back without any error.
            with suppress(*[InputError] * (parser != "log")):
                source.survey()
                for entry in islice(
                    (e for f in source.families() for e in f.entries()), _MOST_ENTRIES
                ):
                    with suppress(InputError, Unsupported):
                        assert str(entry.problem) and entry.problem.bytes >= 0
                        entry.problem.validate()
                        count += 1
    return count


def main():
    import atheris

    parser = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
        with atheris.instrument_imports(include=["dnnbench"]):
            for number, seed in enumerate(SEEDS[parser]):
                Path(corpus, str(number)).write_text(seed)
                feed(parser, seed, folder)
        atheris.Setup(
            [*sys.argv, corpus], lambda raw: feed(parser, raw.decode(errors="ignore"), folder)
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
