"""The policy websocket, in front of a source's policy."""

import contextlib
import hmac
import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.serving.source import Policy
from robot_arena.wire.addresses import is_loopback
from robot_arena.wire.codec import MAX_FRAME_BYTES, RESET_REPLY, pack, unpack
from robot_arena.wire.config import MAX_ROWS, PLAYBACK_HEADER, Playback


@dataclass(frozen=True)
class Served:
    url: str
    fingerprint: str
    action_space: str
    # Set if a policy's process dies.
    failed: threading.Event


@dataclass(frozen=True)
class Address:
    """Where to listen, and the Authorization header to demand."""

    host: str = "127.0.0.1"
    port: int = 0
    authorization: str | None = None

    def __post_init__(self) -> None:
        if not (self.authorization or is_loopback(self.host)):
            raise ValueError(
                f"anyone who reaches {self.host} could use the policy, so it needs a token. Set "
                f"POLICY_AUTHORIZATION='Api-Key {secrets.token_urlsafe(24)}' here, and give the "
                "arena the same"
            )


@dataclass(frozen=True)
class PolicyServer:
    policy: Policy
    # Without the playback, which a connection may ask to have changed.
    handshake: Mapping[str, Any]
    playback: Playback
    address: Address
    # Held from a connection's first message to its end.
    turn: Callable[[], AbstractContextManager[object]]
    report: Callable[[str], object]

    @contextlib.contextmanager
    def listening(self) -> Iterator[str]:
        """Yields the URL."""
        host, port = self.address.host, self.address.port
        with explained(f"port {port} of {host} cannot be used"):
            server = serve(
                self._answer_connection,
                host,
                port,
                # A page in a browser can reach loopback too, and always states an origin.
                origins=[None],
                process_request=self._admit,
                compression=None,
                max_size=MAX_FRAME_BYTES,
                ping_timeout=None,
            )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with server:
            yield f"ws://{host}:{server.socket.getsockname()[1]}"

    def _admit(self, socket: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        wanted = self.address.authorization
        if wanted and not hmac.compare_digest(given, wanted.encode()):
            return socket.respond(HTTPStatus.UNAUTHORIZED, "")
        return None

    def _answer_connection(self, socket: ServerConnection) -> None:
        episode = str(uuid.uuid4())
        with contextlib.suppress(ConnectionClosed), contextlib.ExitStack() as stack:
            try:
                playback = self._playback(socket)
                settings = {"execution": playback.execution, "blend": playback.blend}
                socket.send(pack({**self.handshake, **settings}))
                for number, frame in enumerate(socket):
                    if number == 0:
                        stack.enter_context(self.turn())
                        stack.callback(self._end, episode)
                    socket.send(self._reply(episode, frame, playback))
            except DriverError as error:
                self.report(str(error))
                socket.send(str(error))

    def _playback(self, socket: ServerConnection) -> Playback:
        assert socket.request
        with explained(f"{PLAYBACK_HEADER} cannot be used"):
            asked = Playback.model_validate_json(socket.request.headers.get(PLAYBACK_HEADER, "{}"))
            # The server's own rows and blend were chosen for its own execution.
            same = asked.execution in (None, self.playback.execution or "wait")
            playback = Playback(**(self.playback.settings() if same else {}) | asked.settings())
        self.policy.check(playback)
        return playback

    def _reply(self, episode: str, frame: bytes | str, playback: Playback) -> bytes | str:
        with explained("the request cannot be used"):
            request = unpack(frame)
            if request.pop("endpoint", None) == "reset":
                self.policy.end_episode(episode)
                return RESET_REPLY
            # An episode's first observation stands in for those before it.
            earlier, wanted = request.pop("history", []), self.handshake["history"] - 1
            earlier = (earlier or [dict(request)])[:1] * wanted + earlier
            request["history"] = earlier[len(earlier) - wanted :]
            actions = self.policy.infer(episode, request, playback)
        return pack({"actions": actions[: playback.rows or MAX_ROWS]})

    def _end(self, episode: str) -> None:
        with contextlib.suppress(DriverError):
            self.policy.end_episode(episode)
