"""How long an assignment takes: beside a bare INSERT, in a large arena, and under other work.

python -m benchmarks.assignment
"""

import argparse
import http.client
import json
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

import numpy as np
from flask import Flask, request
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import create_engine, text, update

from benchmarks.population import populate
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.sessions import Episode
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from tests.support.policy_servers import PolicyServer, silent_server
from tests.support.servers import Garage, Postgres, Redis
from tests.support.services import Service, Services
from tests.support.waiting import free_port, listening, wait_for

EVALUATORS = 500


def bare_app(database_url: str) -> Flask:
    app, engine = Flask(__name__), create_engine(database_url.replace(":", "+psycopg:", 1))
    with engine.begin() as db:
        db.execute(text("CREATE TABLE tasks (id bigserial PRIMARY KEY, instruction text)"))
    insert = text("INSERT INTO tasks (instruction) VALUES (:instruction) RETURNING id")

    @app.post("/api/v1/sessions")
    def add() -> dict[str, Any]:
        with engine.begin() as db:
            return {"id": db.scalar(insert, request.get_json())}

    return app


class Caller:
    """The standard library's client, which adds least to the times on both sides of a ratio."""

    def __init__(self, port: int, codes: Sequence[str] = ("none",)) -> None:
        self._port, self._codes = port, cycle(codes)
        self.reconnect()

    def reconnect(self) -> None:
        self._http = http.client.HTTPConnection("127.0.0.1", self._port)

    def time_one(self) -> float:
        headers = {
            "Authorization": f"Bearer {next(self._codes)}",
            "Content-Type": "application/json",
        }
        started = time.perf_counter()
        reply = self._send("POST", "", b'{"instruction": "stack the cups"}', headers)
        seconds = time.perf_counter() - started
        if session_id := reply.get("session_id"):
            # The next is then a new draw, on the longer path that also looks for dropped sessions.
            self._send("PUT", f"/{session_id}/verdict", b'{"valid": false}', headers)
        return seconds

    def _send(self, method: str, path: str, body: bytes, headers: dict[str, str]) -> Any:
        self._http.request(method, f"/api/v1/sessions{path}", body, headers)
        reply = self._http.getresponse()
        content = reply.read()
        assert reply.status < 300, content
        return json.loads(content)


@contextmanager
def bare_route(database_url: str) -> Iterator[Caller]:
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "gunicorn",
        f"benchmarks.assignment:bare_app({database_url!r})",
    ]
    command += ["-b", f"127.0.0.1:{port}", "--threads", "8", "--keep-alive", "75"]
    command += ["--log-level", "error", "--no-control-socket"]
    with subprocess.Popen(command) as server:
        try:
            wait_for(lambda: listening(port))
            yield Caller(port)
        finally:
            server.send_signal(2)


@contextmanager
def arena_of(
    stores: dict[str, Any], url: str, *, policies: int, silent: int, sessions: int
) -> Iterator[tuple[Services, Runtime, Caller]]:
    with (
        tempfile.TemporaryDirectory() as home,
        silent_server() as silent_url,
        Services(stores | {"home": home}) as arena,
    ):
        runtime, api = Runtime.open(Settings(**stores, home=home)), arena.client
        if sessions:
            populate(runtime, sessions, policies=policies, url=url + "?{}")
        arena.start("broker", "broker-worker", "ledger")
        people = [
            api.post("/accounts", {"email": f"{n}@example.org", "organization": f"site-{n % 50}"})
            for n in range(EVALUATORS)
        ]
        for number in range(policies):
            name, owner = f"policy-{number:03}", people[number]["email"]
            if sessions:
                _give(runtime, name, f"{silent_url if number < silent else url}?{name}", owner)
            else:
                api.post("/policies", {"name": name, "url": f"{url}?{name}", "owner": owner})
                api.post(f"/policies/{name}/approve")
        arena.start("relay")
        wait_for(lambda: sum(row["in_pool"] for row in api.items("/policies")) == policies - silent)
        yield arena, runtime, Caller(arena.settings["port"], [person["code"] for person in people])


def _give(runtime: Runtime, name: str, url: str, owner: str) -> None:
    owner_id = text("(SELECT id FROM accounts WHERE email = :owner)").bindparams(owner=owner)
    values = {"url": url, "owner_id": owner_id, "baseline": False, "revision": Policy.revision + 1}
    with runtime.database.write() as db:
        db.execute(update(Policy).filter_by(name=name).values(**values))


def refit_seconds(ranking: Service) -> float:
    families = text_string_to_metric_families(ranking.get().text)
    samples = (sample for family in families for sample in family.samples)
    return next(sample.value for sample in samples if sample.name == "arena_refit_seconds_sum")


@contextmanager
def other_work(arena: Services, runtime: Runtime) -> Iterator[None]:
    """Refits, one after another, while the reports worker waits on a model that never answers."""
    stop = threading.Event()

    def ask_for_refits() -> None:
        while not stop.wait(0.5):
            # An event that changes no result would cause no refit.
            with runtime.database.write() as db:
                db.execute(update(Episode).filter_by(id=1).values(progress=random.random()))
                announce(db, SessionCounted(1))

    with socket.create_server(("127.0.0.1", 0)) as endpoint:
        endpoint.settimeout(300)
        model = {
            "llm_url": f"http://127.0.0.1:{endpoint.getsockname()[1]}/v1",
            "llm_text_model": "m",
        }
        ranking, reports = arena.start("ranking", "reports", **model)
        asker = threading.Thread(target=ask_for_refits)
        asker.start()
        try:
            with endpoint.accept()[0]:
                wait_for(lambda: refit_seconds(ranking), 300)
                before, started = refit_seconds(ranking), time.monotonic()
                yield
                share = (refit_seconds(ranking) - before) / (time.monotonic() - started)
                assert share > 0.5, "the refits did not run"
                print(f"Refits that ended meanwhile add up to {share:.0%} of the time.")
        finally:
            stop.set()
            asker.join()
            ranking.stop()
            reports.stop()


def milliseconds(callers: Sequence[Caller], count: int) -> Any:
    """Shape (count, callers). They take turns, so that a busy moment falls on all alike."""
    for caller in callers:
        caller.reconnect()
    times = [[caller.time_one() for caller in callers] for _ in range(count + 50)]
    return 1000 * np.array(times[50:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--sessions", type=int, default=100_000)
    given = parser.parse_args()
    with ExitStack() as stack:
        servers = [stack.enter_context(kind()) for kind in (Postgres, Redis, Garage)]
        url = stack.enter_context(PolicyServer()).url

        def start(**size: int) -> tuple[Services, Runtime, Caller]:
            stores = {name: value for server in servers for name, value in server.fresh().items()}
            return stack.enter_context(arena_of(stores, url, **size))

        bare = stack.enter_context(bare_route(servers[0].fresh()["database_url"]))
        _, _, small = start(policies=7, silent=0, sessions=0)
        arena, runtime, large = start(policies=200, silent=10, sessions=given.sessions)

        insert, few, many = np.median(milliseconds([bare, small, large], given.requests), axis=0)
        print(f"Medians: bare INSERT {insert:.2f} ms, small arena {few:.2f}, large {many:.2f}.")
        print(f"Small arena against the INSERT: {few / insert:.2f} (target 5).")
        print(f"Large arena against the small: {many / few:.2f} (target 1.5).", flush=True)
        idle = np.percentile(milliseconds([large], given.requests), 99)
        with other_work(arena, runtime):
            busy = np.percentile(milliseconds([large], given.requests), 99)
        print(f"99th percentile in the large arena: idle {idle:.2f} ms, busy {busy:.2f}.")
        print(f"Busy against idle: {busy / idle:.2f} (target 2).")


if __name__ == "__main__":
    main()
