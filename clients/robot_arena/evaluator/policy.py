"""A connection to one side's policy, through the relay or direct. It refuses unsafe chunks."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from robot_arena.evaluator.driver import State
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.execution import Continuation, Rows
from robot_arena.wire.codec import MAX_FRAME_BYTES, WireError, pack, unpack
from robot_arena.wire.config import STATION_HEADERS, checked_config
from robot_arena.wire.images import Image, fitted
from robot_arena.wire.platforms import Platform, observation_key
from robot_arena.wire.safety import MalformedObservation, accepted_actions, checked_observation

# For a policy at a direct address. Behind the relay, it is the relay that judges a silence.
REPLY_SECONDS = 240
CONNECT_SECONDS = 60
RESET_SECONDS = 5

Step = tuple[Mapping[str, Image], State]
"""A control step's images, under the policy's names, and its state."""


class RolloutCut(Exception):
    """No more actions can be had. The text is for the evaluator, and names no policy."""


class RelayDown(RolloutCut):
    """The relay cannot be reached, which is no fault of the policy."""


@dataclass(frozen=True)
class Answer:
    """An accepted chunk. Each row is still to be limited, against the state when it is played."""

    rows: Rows
    # From the request until the chunk could be played.
    seconds: float


def is_relayed(url: str) -> bool:
    return urlsplit(url).username is not None


class Policy:
    """Another thread talks to the policy, so that the control loop can stop at any moment."""

    def __init__(
        self,
        socket: ClientConnection,
        thread: Executor,
        url: str,
        platform: Platform,
        alias: str,
        seed: int | None,
    ) -> None:
        self._socket, self._thread, self._relayed = socket, thread, is_relayed(url)
        self._platform, self._alias, self._seed = platform, alias, seed
        with _as_cut(self._relayed):
            self.config = checked_config(self._receive(), platform)

    def ask(self, task: str, steps: Sequence[Step], meanwhile: Continuation) -> Future[Answer]:
        """The chunk for the last of `steps`."""
        return self._thread.submit(self._infer, task, steps, meanwhile, time.monotonic())

    def reset(self) -> None:
        """The rollout is over, so a failure now costs nothing."""
        wait([self._thread.submit(self._reset)], RESET_SECONDS)

    def _infer(
        self, task: str, steps: Sequence[Step], meanwhile: Continuation, asked_at: float
    ) -> Answer:
        fit = partial(fitted, config=self.config, official=self._platform.official)
        *history, present = (
            {observation_key(name): values for name, values in state.items()}
            | {observation_key(name): fit(image) for name, image in images.items()}
            for images, state in steps
        )
        message: dict[str, Any] = {"prompt": task, "history": history, **present}
        message |= {"session_id": self._alias, "seed": self._seed, "delay": meanwhile.delay}
        if len(meanwhile.unplayed):
            message["unplayed"] = meanwhile.unplayed
        try:
            request = checked_observation(message, self.config, self._platform)
        except MalformedObservation as error:
            raise EvaluationError(f"the robot's observation cannot be sent: {error}") from None
        with _as_cut(self._relayed):
            self._socket.send(pack({"endpoint": "infer", **request}))
            rows = accepted_actions(self._receive(), self.config, self._platform, request)
        return Answer(rows, time.monotonic() - asked_at)

    def _reset(self) -> None:
        self._socket.send(pack({"endpoint": "reset", "session_id": self._alias}))
        self._socket.recv()

    def _receive(self) -> Any:
        frame = self._socket.recv(None if self._relayed else REPLY_SECONDS)
        if isinstance(frame, str):
            # The relay writes for the evaluator. A policy's own traceback would name it.
            raise RolloutCut(frame[:500] if self._relayed else "The policy reported an error.")
        return unpack(frame)


@contextlib.contextmanager
def connected(
    url: str, platform: Platform, alias: str, seed: int | None = None
) -> Iterator[Policy]:
    """The policy is told `alias` as its session id, and the scene's `seed`, if it asks for them."""
    # The socket closes first, which ends whatever the thread is waiting for.
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as stack:
        with _as_cut(is_relayed(url)):
            socket = stack.enter_context(
                connect(
                    url,
                    additional_headers=STATION_HEADERS,
                    compression=None,
                    proxy=None,
                    max_size=MAX_FRAME_BYTES,
                    open_timeout=CONNECT_SECONDS,
                    close_timeout=1,
                    # The relay always answers pings. A model can keep its own server from it.
                    ping_timeout=CONNECT_SECONDS if is_relayed(url) else None,
                )
            )
        yield Policy(socket, thread, url, platform, alias, seed)


@contextlib.contextmanager
def _as_cut(relayed: bool) -> Iterator[None]:
    """Errors are not quoted, since they may hold the ticket or a policy's address."""
    peer, unreachable = ("relay", RelayDown) if relayed else ("policy", RolloutCut)
    try:
        yield
    except WireError as error:
        raise RolloutCut(f"The {peer}'s reply was kept from the robot: {error}.") from None
    except InvalidStatus as error:
        status, said = error.response.status_code, ""
        if relayed:
            said = bytes(error.response.body or b"").decode(errors="replace").strip()[:200]
        cut = unreachable if status >= 500 else RolloutCut
        raise cut(f"The {peer} refused the connection ({status}). {said}".strip()) from None
    except TimeoutError:
        raise unreachable(f"The {peer} did not answer in time.") from None
    except (OSError, WebSocketException) as error:
        cause = type(error).__name__
        raise unreachable(f"The connection to the {peer} failed ({cause}).") from None
