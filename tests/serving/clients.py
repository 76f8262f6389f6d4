"""Serving sources in a test, and asking them as a station does."""

import contextlib
import json

import numpy as np
from websockets.sync.client import connect

from robot_arena.experiments.checkpoints import loading
from robot_arena.wire.codec import pack, unpack
from robot_arena.wire.config import PLAYBACK_HEADER, checked_config
from robot_arena.wire.images import fitted
from robot_arena.wire.platforms import observation_key
from robot_arena.wire.safety import checked_observation


class Refused(Exception):
    pass


@contextlib.contextmanager
def served(source, platform, folder):
    with loading({"it": source.resolved(folder)}) as loaded:
        yield loaded.serve(platform)["it"]


class Client(contextlib.ExitStack):
    """One episode. `playback` is asked for as the relay does it."""

    def __init__(self, url, platform, **playback):
        super().__init__()
        headers = {PLAYBACK_HEADER: json.dumps(playback)}
        self._socket = self.enter_context(connect(url, additional_headers=headers, proxy=None))
        self.platform, self.history = platform, []
        try:
            self.greeting = self._receive()
        except Refused:
            self.close()
            raise
        self.config = checked_config(self.greeting, platform)

    def observe(self, **seen):
        parts = {k: fitted(v, self.config) if np.ndim(v) == 3 else v for k, v in seen.items()}
        self.history.append({observation_key(name): part for name, part in parts.items()})

    def ask(self, **fields):
        *earlier, present = self.history
        message = {"prompt": "pick up the cup", "session_id": "one", "history": earlier} | fields
        request = checked_observation(message | present, self.config, self.platform)
        self._socket.send(pack({"endpoint": "infer", **request}))
        return self._receive()["actions"]

    def reset(self):
        self._socket.send(pack({"endpoint": "reset", "session_id": "one"}))
        return self._socket.recv(120)

    def _receive(self):
        if isinstance(frame := self._socket.recv(120), str):
            raise Refused(frame)
        return unpack(frame)
