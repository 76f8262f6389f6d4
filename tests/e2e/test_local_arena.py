"""`arena up`, and the commands that find it."""

import os
import signal
import subprocess
import sys

import psutil

from robot_arena.local.home import find_connection
from robot_arena.wire.client import ArenaClient
from tests.support.stack import Stack, environment, is_ready
from tests.support.waiting import free_port, poller, wait_for


def test_a_replaced_operator_token_breaks_no_command_and_outlasts_a_restart(tmp_path):
    def works(token):
        return ArenaClient(stack.url, token).http.get("/accounts").is_success

    with Stack({"home": tmp_path}) as stack:
        old = (tmp_path / "operator-token").read_text().strip()
        new = stack.json("user", "reissue", "operator@localhost", "--token")["token"]
        assert (works(old), works(new)) == (False, True)
        assert stack.json("user", "list")

        stack.process.kill()
        stack.process.wait()
        assert "no arena: start one" in stack.run("user", "list", check=False).stderr
        stack.start()
        written = (tmp_path / "operator-token").read_text().strip()
        assert (works(old), works(new), works(written)) == (False, True, True)
        assert stack.json("user", "list")


USER = """
import sys
from robot_arena.local.choosing import chosen_arena
with chosen_arena(True, reading="reading" in sys.argv) as arena:
    print(arena.own.on_demand_pid, flush=True)
    for _ in sys.stdin:
        print(len(arena.client.get("/accounts")["items"]), flush=True)
"""


def use_arena(home, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    settings = environment({"home": home, "port": free_port(), "metrics_port": 0})
    return subprocess.Popen([sys.executable, "-c", USER, *arguments], env=settings, **pipes)


def family(pid):
    supervisor = psutil.Process(pid)
    return [supervisor, *supervisor.children(recursive=True)]


def all_ended(processes):
    return not any(each.is_running() and each.status() != "zombie" for each in processes)


def test_commands_share_an_arena_that_lasts_until_the_last_has_left(tmp_path):
    with use_arena(tmp_path) as first, use_arena(tmp_path) as second:
        (pid,) = {int(each.stdout.readline()) for each in (first, second)}
        assert first.communicate("\n") == ("1\n", None)
        processes = family(pid)
        assert second.communicate("\n") == ("1\n", None)
        assert find_connection(tmp_path) is None
        wait_for(lambda: all_ended(processes))

    with use_arena(tmp_path, "reading") as reader:
        assert reader.communicate("\n") == ("None\n1\n", None)

    with use_arena(tmp_path) as killed:
        processes = family(int(killed.stdout.readline()))
        killed.kill()
        wait_for(lambda: all_ended(processes))


def test_a_killed_service_comes_back_and_every_broker_process_is_counted(tmp_path):
    with Stack({"home": tmp_path}) as stack:
        for name in ("ranking", "broker"):
            pid = tmp_path / "logs" / f"{name}.pid"
            os.kill(int(before := pid.read_text()), signal.SIGKILL)
            wait_for(lambda pid=pid, before=before: pid.exists() and pid.read_text() != before)
        wait_for(lambda: is_ready(stack.url))
        for _ in range(10):
            poller.get(f"{stack.url}/api/v1/arena", headers={"Connection": "close"})
        port = stack.connection["metrics_ports"]["broker"]
        metrics = poller.get(f"http://127.0.0.1:{port}/metrics").text
        assert 'route="/api/v1/arena",status="200"} 10.0' in metrics
