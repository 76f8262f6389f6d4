import os
from pathlib import Path

import pytest

from tests.evaluator.conftest import arena, backend, open_arena, station  # noqa: F401

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = Path(os.environ.get("ARENA_TEST_ROBOTS", ROOT / ".robots"))


def _python(name):
    """Skips without it, unless this is CI, which must have built it."""
    python = ENVIRONMENTS / name / "bin" / "python"
    if not python.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{python} is missing; run `.ci/install-robots .robots`")
    return str(python)


@pytest.fixture(scope="session")
def lerobot_python():
    return _python("lerobot")


@pytest.fixture(scope="session")
def lerobot044():
    return _python("lerobot044")


@pytest.fixture(scope="session")
def simulators_python():
    return _python("simulators")


@pytest.fixture(scope="session")
def python37():
    return _python("python37")


@pytest.fixture
def stand_ins(monkeypatch):
    """Makes the modules in stand_ins/ importable in child processes."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_ins")))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
