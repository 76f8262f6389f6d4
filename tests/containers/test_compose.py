"""The project's Dockerfile and Compose file, unchanged, on Podman."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest
import yaml

from benchmarks.starting import GREETING, ROBOT
from robot_arena.local.services import Service
from robot_arena.wire.client import ArenaClient
from tests.containers.load import Load, admit_policies
from tests.containers.podman import ROOT, SETTINGS, gateway_of, inspect, podman
from tests.importing.test_import import REFERENCE
from tests.support import servers
from tests.support.policy_servers import PolicyServer
from tests.support.stack import ARENA, environment, is_ready
from tests.support.waiting import poller, wait_for

URL = "http://127.0.0.1:8400"
# Grafana has no stand-in.
LASTING = (*Service, "postgres", "redis", "garage", "prometheus")


class Compose(contextlib.ExitStack):
    def __init__(self, folder, secrets):
        super().__init__()
        self.folder, self.token = folder, secrets["ARENA_OPERATOR_TOKEN"]
        shutil.copy(ROOT / "docker-compose.yml", folder)
        shutil.copytree(ROOT / "infra", folder / "infra")
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in secrets.items()))
        (folder / "arena.env").write_text("ARENA_POLICY_NETWORKS=10.89.0.0/16\n")

    def __enter__(self):
        socket = self.folder / "podman.sock"
        self._env = os.environ | SETTINGS | {"DOCKER_HOST": f"unix://{socket}"}
        command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
        self.callback(self.enter_context(subprocess.Popen(command, env=self._env)).terminate)
        wait_for(socket.exists)
        (
            checks := threading.Thread(target=self._check_health, args=[done := threading.Event()])
        ).start()
        self.callback(checks.join)
        self.callback(done.set)
        return self

    def _check_health(self, done):
        """Podman leaves the timing of health checks to systemd, which may be missing."""
        while not done.wait(2):
            for name in podman("ps", "--quiet", "--filter=health=starting", check=False).split():
                podman("healthcheck", "run", name, check=False)

    def __call__(self, *arguments, **options):
        command = ["docker-compose", *arguments]
        options = {"cwd": self.folder, "env": self._env, "capture_output": True} | options
        done = subprocess.run(command, **options)
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return done.stdout

    def up(self):
        self("up", "--detach", "--no-build", "--wait", *LASTING)
        wait_for(lambda: is_ready(URL))

    def kill(self, service):
        """As a crash would, so that its restart policy has to bring it back."""
        name = f"robot-arena-{service}-1"
        os.kill(pid := inspect(name)["State"]["Pid"], signal.SIGKILL)
        wait_for(lambda: inspect(name)["State"]["Pid"] not in (0, pid), what=f"{service} again")

    def arena(self, *arguments):
        settings = environment({"url": URL, "token": self.token, "home": self.folder / "home"})
        command = [*ARENA, *map(str, arguments), "--format", "json"]
        done = subprocess.run(command, env=settings, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def scraped():
    reply = poller.get("http://127.0.0.1:9090/api/v1/query", params={"query": "up == 1"})
    return {each["metric"]["service"] for each in reply.json()["data"]["result"]}


def assert_the_reference_board(api):
    wait_for(lambda: api.get("/leaderboard")["comparisons"] == 613, 300)
    board = api.get("/leaderboard", method="davidson")["policies"]
    scores = {line["policy"]: line["score"] for line in board}
    for name, (strength, *_) in REFERENCE.items():
        assert scores[name] == pytest.approx(1500 + 200 * strength, abs=1)


def run_an_experiment(compose, host):
    (compose.folder / "slider.py").write_text(ROBOT)
    with PolicyServer(host=host, greeting=GREETING, reply={"actions": [[1]]}) as policy:
        keys = {
            "station": {"robot": "slider:Slider", "max_steps": 3},
            "policies": {name: f"{policy.url}?{name}" for name in ("oak", "elm")},
            "tasks": ["slide"],
            "budget": 4,
        }
        (path := compose.folder / "pick.yaml").write_text(yaml.safe_dump(keys))
        assert compose.arena("experiment", "run", path, "--jobs", 1)["rollouts"] == 4


def assert_the_experiment_is_whole(api):
    (experiment,) = api.items("/experiments")
    for extension, start in (("parquet", b"PAR1"), ("png", b"\x89PNG")):
        path = f"/experiments/{experiment['experiment_id']}/export"
        assert api.send("GET", path, params={"format": extension}).content.startswith(start)
    assert experiment["rollouts"] == 4


@pytest.mark.timeout(3600)
def test_the_stack_works_and_loses_nothing(isolated, secrets, real_data, tmp_path):
    servers.require("docker-compose")
    # Every address in this namespace is the tests' own.
    with Compose(tmp_path, secrets) as compose, PolicyServer(host="0.0.0.0") as policy:
        compose.up()
        api = ArenaClient(URL, compose.token)
        assert compose.arena("import", real_data / "dump")["comparisons"] == 613
        assert_the_reference_board(api)

        run_an_experiment(compose, host := gateway_of("robot-arena_default"))
        assert_the_experiment_is_whole(api)
        admit_policies(api, f"ws://{host}:{policy.port}")
        wait_for(lambda: scraped() == set(Service), 120, "a scrape of every service")

        with (load := Load(api)).running():
            load.wait_for_sessions(2)
            for service in LASTING:
                compose.kill(service)
                load.wait_for_sessions(2)
        load.assert_nothing_is_lost(imported=613)

        compose("down")
        compose.up()
        load.assert_nothing_is_lost(imported=613)

        backup = compose("exec", "-T", "broker", "arena", "backup", "-")
        compose("down", "--volumes")
        compose("run", "--rm", "-T", "bucket")
        compose("run", "--rm", "-T", "migrate", "arena", "restore", "-", input=backup)
        compose.up()
        load.assert_nothing_is_lost(imported=613)
        assert_the_experiment_is_whole(api)
        compose("exec", "-T", "broker", "arena", "doctor")
        compose("down", "--volumes")
        assert podman("ps", "--all", "--quiet") == ""
