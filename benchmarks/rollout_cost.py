"""Processor time of a 40-step rollout of a toy robot, in every process.

python -m benchmarks.rollout_cost [--against OTHER/bin/arena] [--rollouts 150] [--tasks 3]

It is the difference between a long and a short experiment of three policies on one `arena up`,
so start-up cancels out and the services' polling does not. `--against` is another installation.
"""

import argparse
import contextlib
import json
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.toy_robot import GREETING, REPLY, STEPS
from robot_arena.local.ports import answers
from tests.support.policy_servers import PolicyServer
from tests.support.waiting import free_port, wait_for

SHORT = 18


def write_experiment(folder: Path, name: str, urls: list[str], budget: int, tasks: int) -> Path:
    experiment = {
        "station": {"robot": "toy_robot:Toy", "max_steps": STEPS},
        "policies": {f"policy-{number}": url for number, url in enumerate(urls)},
        "tasks": [f"task {number}" for number in range(tasks)],
        "budget": budget,
    }
    (folder / "toy_robot.py").write_text(Path(__file__).with_name("toy_robot.py").read_text())
    (path := folder / f"{name}.yaml").write_text(json.dumps(experiment))
    return path


@contextlib.contextmanager
def toy_policies(count: int) -> Iterator[list[str]]:
    with contextlib.ExitStack() as stack:
        servers = (PolicyServer(greeting=GREETING, reply=REPLY) for _ in range(count))
        yield [stack.enter_context(server).url for server in servers]


def seconds_by_process(arena: psutil.Process, home: Path) -> Counter[str]:
    names = {int(file.read_text()): file.stem for file in home.glob("logs/*.pid")}
    seconds: Counter[str] = Counter()
    for process in (arena, *arena.children(recursive=True)):
        known = (names.get(each.pid) for each in (process, *process.parents()))
        seconds[next(filter(None, known), "arena")] += sum(process.cpu_times()[:4])
    for name, who in (("station", resource.RUSAGE_CHILDREN), ("policies", resource.RUSAGE_SELF)):
        seconds[name] = sum(resource.getrusage(who)[:2])
    return seconds


def is_idle(home: Path) -> bool:
    with contextlib.closing(sqlite3.connect(home / "arena.db")) as database:
        return not database.execute("SELECT 1 FROM outbox WHERE done_at IS NULL").fetchone()


def milliseconds(command: str, rollouts: int, tasks: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, toy_policies(3) as urls:
        folder, home = Path(scratch), Path(scratch, "home")
        ports = {"ARENA_PORT": str(free_port()), "ARENA_RELAY_PORT": str(free_port())}
        environment = os.environ | ports | {"ARENA_HOME": str(home), "PYTHONPATH": scratch}
        quiet = {"env": environment, "cwd": folder, "stdin": subprocess.DEVNULL}
        with subprocess.Popen([command, "up"], stdout=subprocess.DEVNULL, **quiet) as arena:
            try:
                wait_for(lambda: answers("127.0.0.1", int(ports["ARENA_PORT"])), 300)
                marks = []
                for number, budget in enumerate((SHORT, SHORT, SHORT + rollouts)):
                    file = write_experiment(folder, f"run-{number}", urls, budget, tasks)
                    run = [command, "experiment", "run", file]
                    done = subprocess.run(run, capture_output=True, text=True, **quiet)
                    assert f"{budget} of {budget} rollouts" in done.stderr, done.stderr
                    while not is_idle(home):
                        time.sleep(0.1)
                    marks.append(seconds_by_process(psutil.Process(arena.pid), home))
            finally:
                arena.terminate()
    warm, short, long = marks
    return {name: 1000 * (long[name] - 2 * short[name] + warm[name]) / rollouts for name in long}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against")
    parser.add_argument("--rollouts", type=int, default=150)
    parser.add_argument("--tasks", type=int, default=3)
    asked, totals = parser.parse_args(), []
    for command in filter(None, (str(Path(sys.executable).with_name("arena")), asked.against)):
        parts = milliseconds(command, asked.rollouts, asked.tasks)
        totals.append(sum(parts.values()))
        shares = ", ".join(f"{name} {each:.0f}" for name, each in sorted(parts.items()))
        print(f"{command}: {totals[-1]:.0f} ms a rollout ({shares})")
    if asked.against:
        print(f"Ratio {totals[0] / totals[1]:.2f}")


if __name__ == "__main__":
    main()
