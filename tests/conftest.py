import shutil
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from dnnbench.core.host import Caches
from dnnbench.core.paths import KERNELS
from tests.builds import precompile_headers

pytest.register_assert_rewrite("tests.helpers")
precompile_headers()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _checker(caches):
    from tests.helpers import Checker

    with closing(Checker(caches)) as instance:
        yield instance


@pytest.fixture(scope="session")
def checker():
    """Checks problems in workers that stay up between tests."""
    yield from _checker(None)


@pytest.fixture(scope="session")
def small_caches():
    """A checker whose plans take small problems for large ones."""
    yield from _checker(Caches(4 << 10, 16 << 10, 64 << 10))


@pytest.fixture
def planted(tmp_path):
    """Makes a backend from a copy of the kernels, with one piece of text replaced."""

    def plant(file, old, new):
        tree = shutil.copytree(KERNELS, tmp_path / "kernels")
        text = (tree / file).read_text()
        assert old in text
        (tree / file).write_text(text.replace(old, new, 1))
        return f"native:{tree}"

    return plant


@pytest.fixture
def quick_builds(monkeypatch):
    """For tests that need builds of their own, and do not depend on the optimiser."""
    monkeypatch.setenv("DNNBENCH_CFLAGS", "-O0")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into a fresh working directory."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write_files
