"""Opening a websocket to an untrusted URL."""

import asyncio
import re
import socket
import ssl
from functools import cache
from urllib.parse import urljoin

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, SecurityError
from websockets.uri import WebSocketURI, parse_uri

from robot_arena.relay.addresses import Networks, is_allowed
from robot_arena.wire.codec import MAX_FRAME_BYTES

_MAX_REDIRECTS = 5
_MAX_ADDRESSES = 4
_REDIRECTS = (301, 302, 303, 307, 308)
_NEXT_ADDRESS_SECONDS = 3


class _ConnectOnce(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def dial(url: str, headers: dict[str, str], networks: Networks) -> ClientConnection:
    """An open websocket. Each redirect's address is checked; other origins get no token."""
    for _ in range(_MAX_REDIRECTS + 1):
        here = parse_uri(url)
        try:
            return await _handshake(url, here, headers, networks)
        except InvalidStatus as refusal:
            locations = refusal.response.headers.get_all("Location")
            if refusal.response.status_code not in _REDIRECTS or not locations:
                raise
            url = re.sub(r"^http", "ws", urljoin(url, locations[0]))
        there = parse_uri(url)
        if here.secure and not there.secure:
            raise SecurityError("it redirects from wss to ws, which is not encrypted")
        if (here.secure, here.host, here.port) != (there.secure, there.host, there.port):
            headers = {name: value for name, value in headers.items() if name != "Authorization"}
    raise SecurityError(f"it redirects more than {_MAX_REDIRECTS} times")


async def _handshake(
    url: str, uri: WebSocketURI, headers: dict[str, str], networks: Networks
) -> ClientConnection:
    tls = _tls() if uri.secure else None
    return await _ConnectOnce(
        url,
        sock=await _allowed_socket(uri, networks),
        ssl=tls,
        proxy=None,
        additional_headers=headers,
        compression=None,
        max_size=MAX_FRAME_BYTES,
        max_queue=1,
        open_timeout=None,
        # Pings keep proxies from dropping the connection, but a model may block its server's loop.
        ping_timeout=None,
        close_timeout=1,
    )


async def _allowed_socket(uri: WebSocketURI, networks: Networks) -> socket.socket:
    """A socket connected to an allowed address. The name is resolved once, so it cannot change."""
    found = await asyncio.get_running_loop().getaddrinfo(
        uri.host, uri.port, type=socket.SOCK_STREAM
    )
    allowed = [(family, to) for family, _, _, _, to in found if is_allowed(str(to[0]), networks)]
    if not allowed:
        raise SecurityError(
            "the arena refuses its address, which is not public; use a public one, or ask the "
            "operator to list the network in ARENA_POLICY_NETWORKS"
        )
    *others, last = allowed[:_MAX_ADDRESSES]
    for family, address in others:
        try:
            return await asyncio.wait_for(_connected(family, address), _NEXT_ADDRESS_SECONDS)
        except OSError:
            continue
    return await _connected(*last)


async def _connected(family: int, address: tuple[object, ...]) -> socket.socket:
    # asyncio turns Nagle's algorithm off only for a socket that names TCP.
    connection = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection


@cache
def _tls() -> ssl.SSLContext:
    # Loading the certificates would stall every rollout if it were done for each connection.
    return ssl.create_default_context()
