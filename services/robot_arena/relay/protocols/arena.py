"""The arena's protocol, which extends the official one."""

from collections.abc import Mapping
from typing import Any

from websockets.asyncio.client import ClientConnection

from robot_arena.relay.protocols.replies import Handshake, read_reply
from robot_arena.wire.codec import RESET_REPLY, WireError, pack, unpack
from robot_arena.wire.config import (
    MalformedConfig,
    Playback,
    checked_config,
    ignored_keys,
    stated_fingerprint,
)
from robot_arena.wire.platforms import Platform


class ArenaProtocol:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def connect(self, platform: Platform, playback: Playback) -> Handshake:
        frame = await self._socket.recv()
        if isinstance(frame, str):
            raise MalformedConfig(f"the configuration must be a binary frame, not:\n{frame}")
        stated = unpack(frame)
        config, fingerprint = checked_config(stated, platform), stated_fingerprint(stated)
        return Handshake(config.played(playback), fingerprint, playback.rows, ignored_keys(stated))

    async def infer(self, observation: Mapping[str, Any]) -> Any:
        await self._socket.send(pack({**observation, "endpoint": "infer"}))
        return read_reply(await self._socket.recv())

    async def reset(self, session_id: str) -> None:
        await self._socket.send(pack({"endpoint": "reset", "session_id": session_id}))
        reply = await self._socket.recv()
        if reply != RESET_REPLY:
            got = f":\n{reply}" if isinstance(reply, str) else " a binary frame"
            raise WireError(f"answer a reset with the text frame '{RESET_REPLY}', not{got}")
