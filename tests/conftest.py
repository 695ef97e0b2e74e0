import shutil

import pytest
from hypothesis import HealthCheck, settings

from dnnbench.core.paths import KERNELS

pytest.register_assert_rewrite("tests.helpers")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def checker():
    """Checks problems in workers that stay up between tests."""
    from tests.helpers import Checker

    instance = Checker()
    yield instance
    instance.close()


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
