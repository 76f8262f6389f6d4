"""A relay in a thread of the test's process, with rows written in place of a broker."""

import asyncio
import contextlib
import dataclasses
import threading
import uuid

import httpx
import pytest
from sqlalchemy import select, update
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import PolicyHealth, PolicyUse, Rollout
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.secrets import digest, new_ticket
from robot_arena.relay.service import Relay
from robot_arena.wire.codec import pack, unpack
from tests.support import rows
from tests.support.policy_servers import PolicyServer, observation
from tests.support.waiting import free_port, poller, wait_for


def refusal(connecting):
    """The status and text with which the relay turns a connection away."""
    with pytest.raises(InvalidStatus) as refused:
        connecting()
    return refused.value.response.status_code, refused.value.response.body.decode()


def readiness(port):
    try:
        return poller.get(f"http://127.0.0.1:{port}/readyz").status_code
    except httpx.TransportError:
        return None


class Replica:
    def __init__(self, runtime, **settings):
        self.port = free_port()
        changed = runtime.settings.model_copy(update={"relay_port": self.port, **settings})
        self.relay = Relay(dataclasses.replace(runtime, settings=changed))
        self.thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self.thread.start()
        wait_for(lambda: readiness(self.port) == 200)

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        await self.relay.serve()

    def drain(self):
        self._loop.call_soon_threadsafe(self.relay.drain)
        wait_for(lambda: readiness(self.port) != 200)

    def stop(self):
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.relay.stop)
        self.thread.join()


class Client:
    """Speaks as the official client does."""

    def __init__(self, socket):
        self.socket = socket
        self.config = unpack(socket.recv(30))

    def send(self, message):
        self.socket.send(message if isinstance(message, str | bytes) else pack(message))
        reply = self.socket.recv(30)
        return reply if isinstance(reply, str) else unpack(reply)

    def infer(self, **changes):
        return self.send(observation(self.config, **changes))

    def reset(self):
        return self.send({"endpoint": "reset"})


@dataclasses.dataclass
class Trial:
    id: int
    public_id: str
    tickets: dict


class Rig(contextlib.ExitStack):
    def __init__(self, runtime):
        super().__init__()
        self.runtime, self.database = runtime, runtime.database
        self.replicas = []

    def start(self, **settings):
        self.replicas.append(Replica(self.runtime, **{"policy_networks": "127.0.0.1"} | settings))
        self.callback(self.replicas[-1].stop)
        return self.replicas[-1]

    def server(self, **options):
        return self.enter_context(PolicyServer(**options))

    def register(self, url, name="alpha", **values):
        with self.database.write() as db:
            rows.policy(db, name, url=url, **values)

    def admitted(self, name="alpha", values=None, **options):
        """A server that has passed its format check, and has forgotten it."""
        if not self.replicas:
            self.start()
        server = self.server(**options)
        self.register(server.url, name, **values or {})
        assert self.checked(name).error is None
        wait_for(lambda: not server.connections)
        for seen in (server.requests, server.observations, server.resets):
            seen.clear()
        return server

    def change(self, name="alpha", **values):
        with self.database.write() as db:
            raised = {"revision": Policy.revision + 1, **values}
            db.execute(update(Policy).filter_by(name=name).values(**raised))

    def health(self, name="alpha"):
        current = select(PolicyHealth).join(Policy).where(PolicyHealth.revision == Policy.revision)
        with self.database.read() as db:
            return db.scalar(current.where(Policy.name == name))

    def checked(self, name="alpha", **expected):
        def as_expected():
            health = self.health(name)
            return health and all(getattr(health, k) == v for k, v in expected.items()) and health

        return wait_for(as_expected, 30, f"{name} to be {expected}")

    def session(self, a="alpha", b="alpha", relayed=True):
        public_id = str(uuid.uuid4())
        tickets = {label: new_ticket(public_id) for label in "AB"}
        digests = [digest(ticket) if relayed else None for ticket in tickets.values()]
        with self.database.write() as db:
            row = rows.session(
                db, a, b, None, rows.account(db, f"{public_id}@example.org"), public_id=public_id,
                state="open", status="open", closed_at=None, tickets=digests,
            )  # fmt: skip
        return Trial(row.id, public_id, tickets)

    def close_session(self, trial, state):
        with self.database.write() as db:
            db.get(Session, trial.id).state = state

    def connect(self, trial, label="A", port=None, **options):
        at = f"127.0.0.1:{port or self.replicas[0].port}"
        return self.open(f"ws://{label}:{trial.tickets[label]}@{at}", **options)

    def open(self, url, **options):
        socket = connect(url, compression=None, max_size=None, proxy=None, **options)
        return Client(self.enter_context(socket))

    def rollout(self, trial, label="A"):
        with self.database.read() as db:
            return db.get(Rollout, (trial.id, label, 1))

    def leases(self):
        with self.database.read() as db:
            return db.scalars(select(PolicyUse.policy_id)).all()

    def events(self, name):
        with self.database.read() as db:
            found = select(OutboxRow.payload).filter_by(name=name).order_by(OutboxRow.id)
            return db.scalars(found).all()

    def wait_for_check_after_failure(self):
        wait_for(lambda: any(event["after_failure"] for event in self.events("policy.checked")), 30)
