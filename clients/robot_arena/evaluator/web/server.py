"""The console's server: its few files over HTTP, and everything else over websockets.

Every path starts with the secret. The station sends its state and its clock four times a second,
and a visible page answers each. A message that quotes an old clock is dropped, so a tap that the
network held back cannot start the robot later.
"""

import asyncio
import contextlib
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, ValidationError
from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from robot_arena.evaluator import answers
from robot_arena.evaluator.console import (
    Amendment,
    ChangePreference,
    ChangeScore,
    RunAgain,
    SessionView,
)
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.web.controls import Controls, Page, Screen, is_too_old
from robot_arena.evaluator.web.pictures import live_pictures

MAX_CONNECTIONS = 16
MAX_MESSAGE_BYTES = 2**18
_BEAT_SECONDS, _POLL_SECONDS = 0.25, 0.05
_PICTURE_SECONDS = 0.1
_VIDEO_PIECE = 2**18
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src blob:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_log = logging.getLogger(__name__)
# Browsers open spare connections that they never use.
_log.addFilter(lambda record: record.msg != "opening handshake failed")


class Message(BaseModel):
    """From a page."""

    type: Literal[
        "beat", "look", "stop", "take", "give", "keep", "answer",
        "rescore", "again", "note", "mark", "preference",
    ]  # fmt: skip
    clock: float = Field(allow_inf_nan=False)
    screen: str = ""
    choice: int = Field(default=0, ge=0)
    text: str = ""
    label: str = ""
    camera: str = ""
    opacity: float = Field(default=0.5, ge=0, le=1)

    def amendment(self, session: SessionView) -> Amendment:
        text = self.text.strip()
        if self.type == "preference" and session.preference:
            return ChangePreference()
        if self.label not in session.amendable:
            raise ValueError("That rollout cannot be changed.")
        if self.type == "note":
            return answers.noted(self.label, text)
        if self.type == "mark":
            return answers.marked(self.label, text, session)
        if self.type == "again" and not text:
            raise ValueError("Say what spoiled it. The reason is kept with the rollout.")
        return RunAgain(self.label, text) if self.type == "again" else ChangeScore(self.label)


class _Server:
    def __init__(self, controls: Controls) -> None:
        self.secret, self.closing = secrets.token_urlsafe(16), threading.Event()
        self._controls, self._connections = controls, 0
        self._painter = ThreadPoolExecutor(1)

    async def run(self, listener: socket.socket) -> None:
        server = await serve(
            self._talk,
            sock=listener,
            process_request=self._admit,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            close_timeout=1,
            server_header=None,
            logger=_log,
        )
        while not self.closing.is_set():
            await asyncio.sleep(_POLL_SECONDS)
        # Each page is first sent its last screen.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                server.close(close_connections=False)
                while self._connections:
                    await asyncio.sleep(_POLL_SECONDS)
        self._painter.shutdown()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets a websocket open."""
        secret, slash, rest = request.path.partition("?")[0].removeprefix("/").partition("/")
        if not (secret.isascii() and secrets.compare_digest(secret, self.secret)):
            return connection.respond(
                HTTPStatus.FORBIDDEN, "Open the link that the station printed."
            )
        origins = request.headers.get_all("Origin")
        is_socket = rest.startswith(("controls/", "videos/"))
        hosts = [origin.partition("://")[2] for origin in origins]
        if (origins or is_socket) and not (hosts and hosts == request.headers.get_all("Host")):
            return connection.respond(HTTPStatus.FORBIDDEN, "Other sites may not use the console.")
        if is_socket:
            crowded = self._connections >= MAX_CONNECTIONS
            refusal = HTTPStatus.SERVICE_UNAVAILABLE, "Too many pages are open."
            return connection.respond(*refusal) if crowded else None
        if not slash:
            moved = connection.respond(HTTPStatus.FOUND, "")
            moved.headers["Location"] = f"/{self.secret}/"
            return moved
        if (file := _FILES.get(rest or "index.html")) is None:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such file.")
        body = file.read_bytes()
        own = {
            "Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8",
            "Content-Length": f"{len(body)}",
        }
        return Response(HTTPStatus.OK, "OK", Headers(_HEADERS | own), body)

    async def _talk(self, connection: ServerConnection) -> None:
        assert connection.request
        self._connections += 1
        try:
            match [unquote(part) for part in urlsplit(connection.request.path).path.split("/")[2:]]:
                case ["controls", browser]:
                    page = Page(browser)
                    try:
                        await self._serve_page(connection, page)
                    finally:
                        page.closed = True
                case ["videos", label, camera]:
                    await self._send_video(connection, label, camera)
        except* ConnectionClosed:
            pass
        finally:
            self._connections -= 1

    async def _serve_page(self, connection: ServerConnection, page: Page) -> None:
        looks: asyncio.Queue[Message] = asyncio.Queue(1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_states(connection, page))
            tasks.create_task(self._send_pictures(connection, looks))
            while True:
                try:
                    self._obey(page, Message.model_validate_json(await connection.recv()), looks)
                except ValueError as error:
                    unreadable = isinstance(error, ValidationError)
                    problem = "The station could not read that." if unreadable else str(error)
                    await connection.send(json.dumps({"problem": problem}))

    def _obey(self, page: Page, message: Message, looks: asyncio.Queue[Message]) -> None:
        controls = self._controls
        if message.type == "stop":
            controls.stop(message.screen)
        elif message.type == "look":
            if looks.empty():
                looks.put_nowait(message)
        elif is_too_old(message.clock):
            if message.type != "beat":
                raise ValueError("That took too long to arrive, so nothing was done.")
        else:
            page.heard_at = time.monotonic()
            if message.type == "take":
                controls.take(page)
            elif message.type == "answer":
                controls.answer(page, message.screen, message.choice, message.text)
            elif message.type in ("give", "keep"):
                controls.settle_handover(page, give=message.type == "give")
            elif message.type != "beat":
                controls.amend(page, message.screen, message.amendment)

    async def _send_states(self, connection: ServerConnection, page: Page) -> None:
        sent, sent_at, last = None, 0.0, False
        while not last:
            last, state, now = self.closing.is_set(), self._controls.state(page), time.monotonic()
            if state != sent or now >= sent_at + _BEAT_SECONDS:
                await connection.send(json.dumps(state | {"clock": now}))
                sent, sent_at = state, now
            await asyncio.sleep(_POLL_SECONDS)
        await connection.close()

    async def _send_pictures(
        self, connection: ServerConnection, looks: asyncio.Queue[Message]
    ) -> None:
        """One for each request, so pictures never pile up on a slow network."""
        controls, loop = self._controls, asyncio.get_running_loop()
        while True:
            look = await looks.get()
            controls.watched_at = time.monotonic()
            frames = controls.view.frames if controls.view and not controls.camera_problem else {}
            wanted = frames, look.camera, controls.screen.scene, look.opacity, controls.running
            await connection.send(await loop.run_in_executor(self._painter, live_pictures, *wanted))
            await asyncio.sleep(_PICTURE_SECONDS)

    async def _send_video(self, connection: ServerConnection, label: str, camera: str) -> None:
        """As one message, on a connection of its own, where it cannot delay the controls."""
        played = self._controls.session.played.get(label)
        if played and camera in played.videos:
            with contextlib.suppress(FileNotFoundError), played.videos[camera].open("rb") as file:
                await connection.send(iter(lambda: file.read(_VIDEO_PIECE), b""))


@contextlib.contextmanager
def serving(controls: Controls, host: str, port: int) -> Iterator[tuple[int, str]]:
    """Yields the port and the secret. Port 0 takes a free one."""
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        problem = f"the console cannot listen on port {port}: {error.strerror}"
        raise EvaluationError(problem) from None
    server = _Server(controls)
    thread = threading.Thread(target=asyncio.run, args=[server.run(listener)], daemon=True)
    port = listener.getsockname()[1]
    thread.start()
    advice = "Its terminal says why. A new start prints a new link."
    last = Screen("ended", "The station has stopped", advice)
    try:
        yield port, server.secret
        last = Screen("ended", "Finished", "You can close this page.")
    finally:
        controls.screen = last
        server.closing.set()
        thread.join(5)
