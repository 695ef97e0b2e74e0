"""The problems of a benchdnn batch file."""

from contextlib import suppress
from pathlib import Path

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.overrides import Overrides
from dnnbench.spec import DRIVERS, find_driver


def _has_a_valid_problem(source: BatchSource) -> bool:
    """One that is only not implemented counts."""
    for entry in (entry for family in source.families() for entry in family.entries()):
        with suppress(InputError):
            with suppress(Unsupported):
                entry.problem.validate()
            return True
    return False


def _source(path: Path, driver: str | None) -> BatchSource:
    """A batch file does not name its driver, so the first one that can read it is taken. Those in
    the file's name go first."""
    errors, readers = [], []
    for name in [driver] if driver else sorted(DRIVERS, key=lambda n: -len(n) * (n in path.name)):
        source = BatchSource(find_driver(name), [f"--batch={path}"], Overrides())
        try:
            source.survey()
        except InputError as error:
            errors.append(f"as a {name} batch file: {error}")
            continue
        if _has_a_valid_problem(source):
            return source
        readers.append(source)
    if readers:
        return readers[0]
    raise InputError(errors[0] + ("" if driver else "; --driver names another driver"))


def import_batch(path: Path, driver: str | None) -> Workload:
    workload = Workload(keeps_values=True)
    source = _source(path, driver)
    workload.paths = source.paths
    for family in source.families():
        if family.impl_filter or family.settings or family.switches:
            workload.remarks.add(
                "a set holds problems alone, so options such as --mode and --skip-impl are left out"
            )
        for entry in family.entries():
            workload.add(entry.problem, entry.name, entry.count)
    return workload
