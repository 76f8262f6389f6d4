import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def env_file(root, tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / ".env"
    path.write_bytes(subprocess.check_output([root / "infra/new-env", "arena.example.org"]))
    return path
