import os
import shutil
import subprocess

import pytest

from tests.containers.podman import FOLDER, IMAGE, ROOT, own_network, podman

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="session")
def image():
    if not (shutil.which("podman") and FOLDER.exists() and os.geteuid() == 0):
        pytest.skip("needs root, and Podman with the images of `.ci/install-containers`")
    options = ("--pull-never", "--format=docker", "--network=host")
    mount = f"--volume={CERTIFICATES}:{CERTIFICATES}:ro"
    podman("build", *options, mount, "--file=infra/Dockerfile", f"--tag={IMAGE}", ".", cwd=ROOT)
    return IMAGE


@pytest.fixture
def isolated(image):
    with own_network():
        yield


@pytest.fixture
def secrets():
    lines = subprocess.check_output([ROOT / "infra/new-env", "127.0.0.1"], text=True).splitlines()
    return dict(line.split("=", 1) for line in lines)
