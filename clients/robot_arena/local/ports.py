"""Choosing the ports of an arena on one machine."""

import socket
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from robot_arena.errors import UserError
from robot_arena.local.services import Service

if TYPE_CHECKING:
    from robot_arena.core.settings import Settings


class Ports(NamedTuple):
    broker: int
    relay: int
    metrics: dict[str, int]


def choose_ports(settings: "Settings", *, any_port: bool) -> Ports:
    """Returns the ports after the broker's where they are free, so they are the same each time."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    given = settings.model_fields_set
    with ExitStack() as held:

        def take(port: int, advice: str | None = None) -> int:
            """Without advice for a taken port, any other will do."""
            try:
                listener = socket.create_server((settings.host, port), family=family)
            except (OSError, OverflowError) as error:
                if advice or port == 0:
                    cause = getattr(error, "strerror", error)
                    raise UserError(f"cannot listen on port {port} ({cause}); {advice}") from None
                return take(0)
            address = held.enter_context(listener).getsockname()
            if port == 0:
                # A minute in TIME_WAIT keeps the system from giving it to an outgoing connection.
                with socket.create_connection(address[:2]):
                    listener.accept()[0].close()
            return int(address[1])

        broker = take(settings.port, None if any_port else "choose another with --port")
        if "relay_port" in given:
            relay = take(settings.relay_port, "change ARENA_RELAY_PORT")
        else:
            relay = take(broker + 1)
        first = settings.metrics_port if "metrics_port" in given else broker + 2
        return Ports(
            broker, relay, {name: take(first and first + n) for n, name in enumerate(Service)}
        )


def answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
