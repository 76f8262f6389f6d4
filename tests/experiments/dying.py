"""A station or a worker that is killed once at each step, and started again.

Run as `python -m tests.experiments.dying station FILE PORT FOLDER` or `… worker FOLDER`. Each life
is a fork, which starts at once, and each death leaves a file in FOLDER.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import httpx

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.database.tables.experiments import Analysis
from robot_arena.core.events.delivery import Delivery
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import load_settings
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.journal import Entry
from robot_arena.experiments.access import Access
from robot_arena.ranking.tasks import CONSUMER as RANKING
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError
from tests.evaluator.dying_broker import step_of
from tests.evaluator.stand_ins import Person
from tests.experiments.bench import Simulator, run_file
from tests.support.api import OPERATOR_TOKEN
from tests.support.rows import drain


def die_once(moment):
    if not (mark := Path(sys.argv[-1], moment)).exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def station(path, port):
    send, add_rollout = httpx.HTTPTransport.handle_request, Entry.add_rollout

    def doomed_request(transport, request):
        step = step_of({"REQUEST_METHOD": request.method, "PATH_INFO": request.url.path})
        if request.method == "GET":
            return send(transport, request)
        die_once(f"before {step}")
        reply = send(transport, request)
        die_once(f"after {step}")
        return reply

    def doomed_saving(*arguments):
        die_once("before its score is saved")
        add_rollout(*arguments)
        die_once("after its score is saved")

    class Doomed(Simulator):
        def start(self, action_space):
            with Path(path).with_name("started").open("a") as log:
                log.write("\n")

        def act(self, action):
            super().act(action)
            die_once("in a rollout")

    httpx.HTTPTransport.handle_request, Entry.add_rollout = doomed_request, doomed_saving
    client = ArenaClient(f"http://127.0.0.1:{port}", OPERATOR_TOKEN)
    while True:
        try:
            run_file(
                Path(path), Access.of(client), Person(), load_driver=lambda _: Driver.of(Doomed())
            )
            return
        except ArenaError as error:
            # Until it has begun, the command ends if the arena is away, and is run again.
            if not error.passing:
                raise
            time.sleep(0.02)


def worker():
    effect = Delivery.effect

    @contextlib.contextmanager
    def doomed_effect(delivery):
        with effect(delivery) as db:
            yield db
            db.flush()
            stored = db.query(Analysis.rollouts).scalar()
            die_once(f"before {stored} rollouts are stored")
        die_once(f"after {stored} rollouts are stored")

    Delivery.effect = doomed_effect
    runtime = Runtime.open(load_settings())
    while True:
        drain(runtime, BROKER, RANKING)
        time.sleep(0.1)


if __name__ == "__main__":
    while os.fork():
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(status)
    {"station": station, "worker": worker}[sys.argv[1]](*sys.argv[2:-1])
