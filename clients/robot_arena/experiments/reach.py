"""Refusing policies that the arena could not reach, before the robot is connected."""

import socket
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.access import Access
from robot_arena.experiments.file import ExperimentFile
from robot_arena.wire.addresses import is_loopback
from robot_arena.wire.client import segment

TRY_LOCAL = "To use an arena on this machine instead, run this again with --local."


def check_within_reach(file: ExperimentFile, access: Access) -> None:
    """Another machine's relay would take a loopback address for its own."""
    here = [name for name, policy in file.policies.items() if _is_here(policy.entry.url)]
    if here and not (access.own_arena or _is_here(access.client.url)):
        raise EvaluationError(
            f"the relay of {access.client.url} cannot reach {', '.join(here)} on this machine. "
            f"Give an address that it can reach, as `arena policy serve --host` does. {TRY_LOCAL}"
        )


def check_sources(file: ExperimentFile, access: Access) -> None:
    """Finds unknown names and absent servers. The relay's format check needs the robot first."""
    for entry in (policy.entry for policy in file.policies.values() if not policy.source):
        if entry.policy:
            access.client.get(f"/policies/{segment(entry.policy)}")
        # Only this machine's relay sees the network as the station does.
        elif entry.url and access.own_arena and _is_absent(entry.url):
            raise EvaluationError(f"{entry.name}: no server is at its address")


def _is_absent(url: str) -> bool:
    try:
        with connect(url, proxy=None, open_timeout=3, close_timeout=1):
            return False
    except (OSError, WebSocketException) as error:
        return isinstance(error, ConnectionRefusedError | socket.gaierror)


def _is_here(url: str | None) -> bool:
    host = urlsplit(url or "").hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")
