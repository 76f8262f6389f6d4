"""Evaluators who try each step again until the arena acknowledges it, and remember what it did."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from robot_arena.wire.client import ArenaClient
from robot_arena.wire.codec import pack, unpack
from robot_arena.wire.errors import ArenaError
from tests.support.policy_servers import observation
from tests.support.videos import mp4

PATIENCE = 240

T = TypeVar("T")


@dataclass(frozen=True)
class Acknowledged:
    email: str
    session_id: str
    status: str
    preference: str
    progress: tuple[float, float]
    videos: tuple[bytes, bytes]


class Evaluator:
    def __init__(self, brokers: Sequence[str], account: dict[str, str]) -> None:
        self.email, self.retries = account["email"], 0
        self._brokers = itertools.cycle([ArenaClient(url, account["code"]) for url in brokers])

    def run_session(self, number: int) -> Acknowledged:
        chance, task = random.Random(number), f"put block {number} in the tray"
        progress = (round(chance.random(), 2), round(chance.random(), 2))
        videos = (mp4(2 * number), mp4(2 * number + 1))
        assignment = self._call("POST", "/sessions", {"instruction": task})
        base = f"/sessions/{assignment['session_id']}"
        for side, share, video in zip(assignment["sides"], progress, videos, strict=True):
            self._persist(_roll_out, side["url"], task)
            episode = f"{base}/episodes/{side['label']}"
            self._call("PUT", episode, {"progress": share})
            if chance.random() < 0.5:
                self._call("PUT", f"{episode}/files/left", content=video)
            else:
                self._persist(self._upload_directly, f"{episode}/files/left", video)
        preference = chance.choices(["A", "B", "TIE"], [progress[0], progress[1], 0.2])[0]
        receipt = self._call("PUT", f"{base}/verdict", {"preference": preference})
        return Acknowledged(
            self.email, receipt["session_id"], receipt["status"], preference, progress, videos
        )

    def _upload_directly(self, path: str, video: bytes) -> None:
        target = self._call("POST", f"{path}/target", {"size": len(video)})
        httpx.put(target["url"], content=video, trust_env=False).raise_for_status()
        self._call("POST", f"{path}/confirmation", {"upload_id": target["upload_id"]})

    def _call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        return self._persist(lambda: next(self._brokers).call(method, path, body, **options))

    def _persist(self, step: Callable[..., T], *arguments: Any) -> T:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return step(*arguments)
            except (ArenaError, httpx.HTTPError, WebSocketException, OSError) as error:
                refused = isinstance(error, ArenaError) and not error.passing
                if refused or time.monotonic() > deadline:
                    raise
                self.retries += 1
                time.sleep(0.3)


def _roll_out(url: str, task: str) -> None:
    with connect(url, compression=None, proxy=None) as socket:
        socket.send(pack(observation(unpack(socket.recv(60)), task)))
        if isinstance(reply := socket.recv(60), str):
            raise ConnectionError(reply)
