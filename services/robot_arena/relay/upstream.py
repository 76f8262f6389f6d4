"""The connection to a policy server: its time limits, and its failures as advice."""

import asyncio
import contextlib
import errno
import json
import ssl
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from socket import gaierror
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import (
    ConnectionClosed,
    InvalidMessage,
    InvalidStatus,
    WebSocketException,
)
from websockets.frames import Close, CloseCode
from websockets.protocol import State

from robot_arena.relay.addresses import Networks
from robot_arena.relay.dialling import dial
from robot_arena.relay.protocols.arena import ArenaProtocol
from robot_arena.relay.protocols.openpi import OpenpiProtocol
from robot_arena.relay.protocols.replies import MAX_ERROR_LENGTH, Handshake
from robot_arena.wire.codec import MAX_FRAME_BYTES, WireError
from robot_arena.wire.config import PLAYBACK_HEADER, Playback
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import Platform
from robot_arena.wire.safety import chunk_in, limited

_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Chunk(NamedTuple):
    """The rows to play, as the policy sent them and as a robot may have them."""

    sent: NDArray[np.float32]
    safe: NDArray[np.float32]


class PolicyFailure(Exception):
    """An error that the server caused. The text is for its owner; `__cause__` tells the kind."""

    @property
    def timed_out(self) -> bool:
        return isinstance(self.__cause__, TimeoutError)


@dataclass(frozen=True, kw_only=True)
class PolicyServer:
    """How to reach a policy, and how long to wait for it."""

    url: str = field(repr=False)
    authorization: str | None = field(repr=False)
    openpi_config: OpenpiConfig | None
    # What an experiment's entry states in place of the server's own settings.
    playback: Playback = field(default_factory=Playback)
    platform: Platform
    networks: Networks
    connect_seconds: float
    reply_seconds: float
    # For a server that loads its weights on demand, if it may take longer than a reply.
    load_seconds: float = 0

    async def connect(self, *, busy: bool = False) -> "PolicyConnection":
        """Connect and read the handshake. A `busy` server gets time to finish an inference."""
        seconds = max(self.connect_seconds, self.reply_seconds if busy else 0)
        headers = {"Authorization": self.authorization} if self.authorization else {}
        if settings := self.playback.settings():
            headers[PLAYBACK_HEADER] = json.dumps(settings)
        async with self.step("handshake", seconds):
            socket = await dial(self.url, headers, self.networks)
            stated = self.openpi_config
            protocol = OpenpiProtocol(socket, stated) if stated else ArenaProtocol(socket)
            try:
                handshake = await protocol.connect(self.platform, self.playback)
                return PolicyConnection(self, socket, protocol, handshake)
            except BaseException:
                socket.transport.abort()
                raise

    @contextlib.asynccontextmanager
    async def step(self, name: str, seconds: float) -> AsyncIterator[None]:
        """Limit a step's time, and raise PolicyFailure for any error that the server caused."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except (OSError, WebSocketException, ValueError) as error:
            if isinstance(error, OSError) and error.errno in _OUT_OF_RESOURCES:
                raise
            raise PolicyFailure(self._sanitized(_error_message(error, name, seconds))) from error

    def _sanitized(self, text: str) -> str:
        # A traceback can quote the request's headers.
        if self.authorization:
            text = text.replace(self.authorization.split()[-1], "[token]")
        if len(text) > MAX_ERROR_LENGTH:
            text = f"{text[: MAX_ERROR_LENGTH // 4]}\n…\n{text[-MAX_ERROR_LENGTH * 3 // 4 :]}"
        return text.replace("\0", "").encode(errors="replace").decode()


class PolicyConnection:
    """An open connection whose handshake has been checked."""

    def __init__(
        self,
        server: PolicyServer,
        socket: ClientConnection,
        protocol: ArenaProtocol | OpenpiProtocol,
        handshake: Handshake,
    ) -> None:
        self._server, self._socket, self._protocol = server, socket, protocol
        self.handshake, self.config = handshake, handshake.config

    @property
    def is_open(self) -> bool:
        return self._socket.state is State.OPEN

    async def load(self, session_id: str) -> None:
        """Waits for a server that loads its weights on demand, which a reset makes it do."""
        if self.config.loads_on_demand:
            seconds = max(self._server.load_seconds, self._server.reply_seconds)
            async with self._server.step("first reset", seconds):
                await self._protocol.reset(session_id)

    async def infer(self, observation: Mapping[str, Any]) -> Chunk:
        config, platform = self.config, self._server.platform
        async with self._server.step("inference", self._server.reply_seconds):
            reply = await self._protocol.infer(observation)
            sent = chunk_in(reply, config, platform)[: self.handshake.rows]
            return Chunk(sent, limited(sent, config, platform, observation))

    async def reset(self, session_id: str) -> None:
        async with self._server.step("reset", self._server.connect_seconds):
            await self._protocol.reset(session_id)

    async def close(self) -> None:
        """Close with a handshake, so that the server logs no error, or abort after a second."""
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), 1)
        finally:
            self.abort()

    def abort(self) -> None:
        self._socket.transport.abort()


def _error_message(error: Exception, step: str, seconds: float) -> str:
    match error:
        case WireError():
            return str(error)
        case TimeoutError() if step == "handshake":
            return (
                f"no websocket handshake and configuration within {seconds:g} s: check the "
                "address and the firewall, and that the server speaks first"
            )
        case TimeoutError():
            return f"the {step} got no answer within {seconds:g} s"
        case ConnectionRefusedError():
            return "the connection was refused: check the port, and that the server is running"
        case gaierror():
            return f"the host name does not resolve ({error.strerror}): check its spelling"
        case ssl.SSLCertVerificationError():
            return f"the server's certificate is not trusted: {error.verify_message}"
        case ssl.SSLError():
            return f"TLS failed ({error.reason}): a server without TLS takes ws://, not wss://"
        case ConnectionResetError() if step == "handshake":
            return "the server hung up on the handshake: check the port, and ws:// against wss://"
        case InvalidMessage():
            return (
                "the server did not answer the handshake with HTTP: check the port, and use "
                "wss:// if it has TLS"
            )
        case ConnectionClosed(
            sent=Close(code=CloseCode.MESSAGE_TOO_BIG), rcvd_then_sent=None | False
        ):
            return f"the server sent a frame of more than {MAX_FRAME_BYTES} bytes"
        case ConnectionClosed(rcvd=Close(code=CloseCode.MESSAGE_TOO_BIG)):
            return "the server refused the observation as too large: serve with max_size=None"
        case ConnectionClosed():
            return f"the connection closed during the {step} ({error})"
        case InvalidStatus():
            status = error.response.status_code
            suspect = "token" if status in (401, 403) else "URL's path, and any proxy in front"
            return f"the server answered the handshake with HTTP {status}: check the {suspect}"
    return f"the {step} failed: {str(error) or type(error).__name__}"
