"""An arena's services as separate `arena serve` processes, as a deployment runs them."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from robot_arena.wire.client import ArenaClient
from tests.support.api import OPERATOR_TOKEN
from tests.support.stack import ARENA, environment
from tests.support.waiting import free_port, listening, poller, wait_for

WORKERS = ("broker-worker", "ingest", "ranking", "reports", "ledger")


class Service:
    """One replica. `stop` and `start` keep its ports."""

    def __init__(self, name, settings):
        self.name, self.metrics_port, self.process = name, free_port(), None
        self.port = settings["relay_port" if name == "relay" else "port"]
        self.env = environment(settings | {"metrics_port": self.metrics_port})
        self.log = Path(settings["home"], f"{name}-{self.metrics_port}.log")

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*ARENA, "serve", self.name],
                env=self.env, stdout=log, stderr=log, start_new_session=True,
            )  # fmt: skip
        return self

    def wait(self):
        ports = [self.metrics_port, *[self.port] * (self.name not in WORKERS)]
        wait_for(lambda: self.process.poll() is not None or all(map(listening, ports)), 180)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        """With SIGKILL, to the process and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def get(self, path="/metrics"):
        return poller.get(f"http://127.0.0.1:{self.metrics_port}{path}", timeout=60)


class Services:
    """A migrated arena in which nothing runs until `start`. `stores` holds at least `home`."""

    def __init__(self, stores, **settings):
        self.settings = {
            "port": free_port(),
            "relay_port": free_port(),
            "operator_token": OPERATOR_TOKEN,
            "policy_networks": "127.0.0.0/8",
            **stores,
            **settings,
        }
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.client = ArenaClient(self.url, OPERATOR_TOKEN)
        self.started = []

    def __enter__(self):
        Path(self.settings["home"]).mkdir(parents=True, exist_ok=True)
        self.run("migrate")
        return self

    def __exit__(self, *_):
        for service in self.started:
            if service.process.returncode is None:
                service.stop()

    def start(self, *names, **settings):
        """Starts a replica of each, and returns them once they listen."""
        new = [Service(name, self.settings | settings).start() for name in names]
        self.started += new
        return [service.wait() for service in new]

    def run(self, *arguments):
        env = environment(self.settings | {"url": self.url, "token": OPERATOR_TOKEN})
        done = subprocess.run(
            [*ARENA, *map(str, arguments)], env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
