"""The installed command, away from the checkout and without the development tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.stack import Stack
from tests.support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]


def uv(*arguments, **more):
    """Offline, from the packages that `make setup` has already fetched."""
    program = shutil.which("uv", path=f"{ROOT}/.uv/bin") or shutil.which("uv")
    if program is None:
        pytest.skip("run `make setup`, which installs uv")
    env = os.environ | {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    done = subprocess.run([program, *arguments], cwd=ROOT, env=env | more, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared, so that the dependencies are compiled once."""
    return tmp_path_factory.mktemp("install") / "venv"


def install(source, venv, folder):
    uv("sync", "--frozen", "--no-dev", "--no-install-project", UV_PROJECT_ENVIRONMENT=str(venv))
    assert not list(venv.glob("lib/*/site-packages/robot_arena*"))
    if source == "wheel":
        uv("build", "--out-dir", folder)
        (package,) = folder.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    uv("pip", "install", "--no-deps", "--python", venv, package)
    return [venv / "bin" / "arena"]


def counted(stack):
    return stack.client.get("/leaderboard")["comparisons"]


def descendants(stack):
    return psutil.Process(stack.process.pid).children(recursive=True)


def left_running(processes):
    return [one for one in processes if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_stops_cleanly_and_keeps_its_data(source, venv, tmp_path, monkeypatch):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    command = install(source, venv, tmp_path)
    with Stack({"home": tmp_path / "arena"}, demo=True, command=command) as stack:
        before = wait_for(lambda: counted(stack), 180)
        assert "simulated" in httpx.get(stack.url, trust_env=False).text.lower()
        assert not (tmp_path / "arena" / "arena.db").exists()
        processes = descendants(stack)
        assert len(processes) >= 8
        assert stack.stop() == 0
        assert left_running(processes) == []

        if source == "wheel":
            stack.start()
            assert counted(stack) >= before
            wait_for(lambda: counted(stack) > before, 180)
            processes = descendants(stack)
            stack.process.kill()
            wait_for(lambda: not left_running(processes))
