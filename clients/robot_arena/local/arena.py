"""A whole arena on this machine, with each service in a process of its own."""

import gc
import importlib
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from robot_arena.core.settings import Settings, load_settings
from robot_arena.errors import UserError
from robot_arena.local.database import prepare
from robot_arena.local.home import DEMO_FOLDER, Connection, published, sole_use
from robot_arena.local.ports import Ports, answers, choose_ports
from robot_arena.local.services import Service, run_service
from robot_arena.local.supervisor import Child, stop_all
from robot_arena.wire.addresses import is_loopback

LAB_NETWORKS = "127.0.0.0/8,::1/128,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"

# Loaded once, before the services are forked. None may import prometheus_client, which the broker
# has to set up first.
_SHARED_MODULES = (
    "PIL.Image",
    "celery.app.amqp",
    "celery.app.control",
    "celery.apps.worker",
    "celery.backends.base",
    "celery.concurrency.solo",
    "celery.worker.components",
    "celery.worker.consumer",
    "robot_arena.core.boards",
    "robot_arena.core.events.outbox",
    "robot_arena.core.events.queue",
    "robot_arena.core.runtime",
    "robot_arena.wire.api.experiments",
    "wsgiref.simple_server",
)
# An experiment's first round needs none of these.
_LATER = (Service.INGEST, Service.REPORTS, Service.LEDGER)


class LocalArena(NamedTuple):
    url: str
    settings: Settings
    # To be passed to `supervise`, which starts the rest and restarts any that dies.
    children: list[Child]


@contextmanager
def running(
    note: Callable[[str], None],
    *,
    port: int | None = None,
    demo: bool = False,
    on_demand: bool = False,
) -> Iterator[LocalArena]:
    """Starts the services, and stops them all on leaving.

    `note` tells the person what happens. An arena started `on_demand` takes any free port, and
    answers before all of its workers are up.
    """
    settings = _with_local_defaults(port, demo)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    with ExitStack() as stack:
        stack.enter_context(sole_use(home := settings.home))
        (home / "logs").mkdir(exist_ok=True)
        # Old messages hold nothing that the outbox does not.
        shutil.rmtree(home / "queue", ignore_errors=True)
        ports = choose_ports(settings, any_port=on_demand)
        url = str(httpx.URL(scheme="http", host=host, port=ports.broker))
        token = prepare(settings, demo, note)
        pid = os.getpid() if on_demand else None
        connection = Connection(url, token, ports.metrics, pid)
        stack.enter_context(published(home, connection))
        for name in _SHARED_MODULES:
            importlib.import_module(name)
        # Or each child's collector would write to the shared pages, and so copy them.
        gc.freeze()

        children = [_service(name, settings, ports) for name in Service]
        stack.callback(stop_all, children)
        broker, *others = children
        if on_demand:
            for child in others:
                if child.name not in _LATER:
                    child.start()
        else:
            # The broker comes last, so that its /readyz speaks for them all.
            metrics_host = settings.metrics_host or "127.0.0.1"
            _start(others, [(metrics_host, ports.metrics[child.name]) for child in others])
        _start([broker], [(host, ports.broker)])
        if demo:
            play = partial(_run_demo, url, token, home / "simulation")
            children.append(Child("the demo", play, home / "logs" / "demo.log"))
        yield LocalArena(url, settings, children)


def _with_local_defaults(port: int | None, demo: bool) -> Settings:
    """Puts one lab's defaults in the environment, which the services inherit."""
    if demo:
        for name in list(os.environ):
            if name.startswith(("ARENA_DATABASE_", "ARENA_REDIS_", "ARENA_S3_", "ARENA_RELAY")):
                del os.environ[name]
    settings = load_settings()
    alone = reaches_only_this_machine(settings)
    defaults = {
        "conflict_rule": "off" if demo or alone else "auto",
        "open_on_loopback": str(alone),
        # Opening the arena must not cut the lab's running experiments off from their servers.
        "operator_networks": LAB_NETWORKS,
    }
    if demo or is_loopback(settings.host):
        defaults["policy_networks"] = LAB_NETWORKS
    for name in defaults.keys() - settings.model_fields_set:
        os.environ[f"ARENA_{name.upper()}"] = defaults[name]
    os.environ["ARENA_HOME"] = str(settings.home / DEMO_FOLDER if demo else settings.home)
    os.environ["ARENA_PORT"] = str(port or settings.port)
    return load_settings()


def reaches_only_this_machine(settings: Settings) -> bool:
    """An arena on loopback is still open to others if a proxy stands in front of it."""
    return is_loopback(settings.host) and not (settings.trusted_proxies or settings.relay_url)


def _service(name: Service, settings: Settings, ports: Ports) -> Child:
    own = {
        "port": ports.broker,
        "relay_port": ports.relay,
        "metrics_port": ports.metrics[name],
        # Metrics stay on loopback even when the arena is open to the lab.
        "metrics_host": settings.metrics_host or "127.0.0.1",
    }
    return Child(
        name,
        partial(run_service, name, settings.model_copy(update=own)),
        settings.home / "logs" / f"{name}.log",
        # On SIGTERM these two would wait for their clients.
        signal.SIGINT if name in (Service.RELAY, Service.BROKER) else signal.SIGTERM,
    )


def _run_demo(url: str, token: str, folder: Path) -> None:
    from robot_arena.demo.simulation import run

    folder.mkdir(exist_ok=True)
    run(url, token, folder)


def _start(children: Sequence[Child], addresses: Sequence[tuple[str, int]]) -> None:
    for child in children:
        child.start()
    for child, address in zip(children, addresses, strict=True):
        while not answers(*address):
            if child.died:
                raise UserError(
                    f"{child.name} did not start: {child.last_log_line()} ({child.log})"
                )
            time.sleep(0.02)
