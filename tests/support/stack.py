"""A whole arena, as `arena up` runs it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from robot_arena.wire.client import ArenaClient
from tests.support.waiting import free_port, poller, wait_for

ARENA = (sys.executable, "-m", "robot_arena.cli")


def environment(settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ARENA_")}
    return inherited | {f"ARENA_{name.upper()}": str(value) for name, value in settings.items()}


def is_ready(url):
    try:
        return poller.get(f"{url}/readyz").status_code == 200
    except httpx.TransportError:
        return False


class Stack:
    """`stores` holds at least `home`. `stop` and `start` keep the port and the data."""

    def __init__(self, stores, *, demo=False, command=ARENA, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.home = Path(stores["home"]) / ("demo" if demo else "")
        self.env = environment({"metrics_port": 0, **stores, **settings})
        self.command, self.demo = command, demo

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.home.mkdir(parents=True, exist_ok=True)
        arguments = ["up", "--port", str(self.port), *["--demo"] * self.demo]
        output = self.home / "up.out"
        with output.open("w") as log:
            self.process = subprocess.Popen(
                [*self.command, *arguments], env=self.env, cwd=self.home, stdout=log, stderr=log
            )
        wait_for(lambda: self.process.poll() is not None or is_ready(self.url), 180, "arena up")
        assert self.process.poll() is None, output.read_text()
        self.connection = json.loads((self.home / "connection.json").read_text())
        self.token = self.connection["token"]
        self.client = ArenaClient(self.url, self.token)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    def run(self, *arguments, check=True, **options):
        """Runs `arena ARGUMENTS` against this arena, and returns the finished process."""
        command = [*self.command, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, **options)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json").stdout)
