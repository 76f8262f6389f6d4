"""Runs the Compose file's services as processes, its hosts and ports mapped onto loopback."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import servers
from tests.support.waiting import free_port, wait_for


class ComposeRedis(servers.Redis):
    def __init__(self, service):
        super().__init__()
        self._command = service["command"]

    def command(self):
        return [*self._command, "--bind", "127.0.0.1", "--port", str(self.port)]


class ComposeGarage(servers.Garage):
    """With the shipped configuration, and as yet no layout, key or bucket."""

    def __init__(self, service, root):
        super().__init__()
        self.admin_port = free_port()
        self.spawn_options["env"] = os.environ | service["environment"]
        text = (root / "infra/garage/garage.toml").read_text()
        for old, port in ((3900, self.port), (3901, free_port()), (3903, self.admin_port)):
            text = re.sub(rf'"[\d.]+:{old}"', f'"127.0.0.1:{port}"', text)
        (self.folder / "garage.toml").write_text(text.replace("/var/lib/garage", str(self.folder)))

    def prepare(self):
        self.start()


class Containers(contextlib.ExitStack):
    def __init__(self, services, root, folder, places):
        super().__init__()
        self.services, self.folder = services, folder
        self.ports = {8400: free_port(), 8401: free_port()}
        self.metrics = {name: free_port() for name in services}
        self._places = places | {"/opt/garage/": f"{root}/infra/garage/"}
        self._places |= {f"127.0.0.1:{old}": f"127.0.0.1:{new}" for old, new in self.ports.items()}
        self.url = f"http://127.0.0.1:{self.ports[8400]}"

    def _spawn(self, name, command, **options):
        places = self._places | {"127.0.0.1:9100": f"127.0.0.1:{self.metrics[name]}"}

        def here(text):
            return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

        env = {key: here(value) for key, value in self.services[name]["environment"].items()}
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(self.folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "ARENA_PORT": str(self.ports[8400]),
            "ARENA_RELAY_PORT": str(self.ports[8401]),
            "ARENA_METRICS_PORT": str(self.metrics[name]),
            # As arena.env would have it, for policy servers on this machine.
            "ARENA_POLICY_NETWORKS": "127.0.0.0/8",
        }
        return subprocess.Popen(list(map(here, command)), env=env, cwd=self.folder, **options)

    def run(self, name):
        process = self._spawn(name, self.services[name]["command"], stderr=subprocess.PIPE)
        _, errors = process.communicate()
        assert process.returncode == 0, errors.decode()

    def start(self, name):
        with (self.folder / f"{name}.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            process = self._spawn(name, self.services[name]["command"], **options)
        self.callback(_kill, process)
        return process

    def wait_until_healthy(self, name):
        _, script = self.services[name]["healthcheck"]["test"]
        command = ["sh", "-c", script]
        wait_for(
            lambda: self._spawn(name, command, stderr=subprocess.DEVNULL).wait() == 0, 180, name
        )


def _kill(process):
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
