"""Podman on the stand-in images, in a network namespace that reaches nothing else."""

import contextlib
import ctypes
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("ARENA_TEST_CONTAINERS", ROOT / ".containers"))
SETTINGS = {
    "CONTAINERS_CONF": str(FOLDER / "containers.conf"),
    "CONTAINERS_STORAGE_CONF": str(FOLDER / "storage.conf"),
}
IMAGE = "docker.io/library/robot-arena"
_CLONE_NEWNET = 0x40000000


def podman(*arguments, check=True, **options):
    command = ["podman", *map(str, arguments)]
    options = {"env": os.environ | SETTINGS, "capture_output": True, "text": True} | options
    done = subprocess.run(command, **options)
    assert done.returncode == 0 or not check, f"{command}: {done.stdout[-2000:]} {done.stderr}"
    return done.stdout


def inspect(name):
    return json.loads(podman("container", "inspect", name))[0]


def gateway_of(network):
    """The address at which a network's containers reach the tests."""
    return json.loads(podman("network", "inspect", network))[0]["subnets"][0]["gateway"]


@contextlib.contextmanager
def own_network():
    """Moves this thread, and what it starts, so that Podman changes no rule of the machine's."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as machine:
        assert libc.unshare(_CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            podman("pod", "rm", "--all", "--force", "--time=0", check=False)
            podman("rm", "--all", "--force", "--time=0", check=False)
            podman("volume", "prune", "--force", check=False)
            podman("secret", "rm", "--all", check=False)
            podman("network", "prune", "--force", check=False)
            assert libc.setns(machine.fileno(), _CLONE_NEWNET) == 0
