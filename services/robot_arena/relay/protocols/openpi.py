"""The protocol of a plain openpi server, and of vLLM-omni."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from websockets.asyncio.client import ClientConnection

from robot_arena.relay.protocols.replies import Handshake, read_reply
from robot_arena.wire.codec import WireError, pack, unpack
from robot_arena.wire.config import MalformedConfig, Playback, stated_fingerprint
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.platforms import Platform, observation_key
from robot_arena.wire.safety import UnsafeActions


class OpenpiProtocol:
    """The server's first message is free-form metadata, so its owner states the handshake."""

    def __init__(self, socket: ClientConnection, stated: OpenpiConfig) -> None:
        self._socket, self._stated = socket, stated

    async def connect(self, platform: Platform, playback: Playback) -> Handshake:
        metadata, fingerprint = _metadata(await self._socket.recv()), None
        self._config = config = self._stated.config(platform, metadata).played(playback)
        declared = metadata.get("action_space")
        if isinstance(declared, str) and declared in {*platform.actions} - {config.action_space}:
            raise MalformedConfig(
                f"the server declares {declared} but the stated configuration says "
                f"{config.action_space}"
            )
        with suppress(MalformedConfig):
            fingerprint = stated_fingerprint(metadata)
        return Handshake(config, fingerprint, playback.rows or self._stated.rows_played(config))

    async def infer(self, observation: Mapping[str, Any]) -> Any:
        await self._socket.send(pack(self._request(observation)))
        reply = read_reply(await self._socket.recv())
        # vLLM-omni answers with a bare array, or with a map of named ones.
        actions = reply.get("actions", reply) if isinstance(reply, Mapping) else reply
        if isinstance(actions, Mapping):
            usual = (self._config.action_space, "gripper_position")
            return {"actions": _joined(actions, self._stated.action_keys or usual)}
        return {"actions": _unbatched(actions)}

    async def reset(self, session_id: str) -> None:
        """Sends nothing: openpi would take a reset for an observation."""

    def _request(self, observation: Mapping[str, Any]) -> Mapping[str, Any]:
        """A checked observation under the keys, and in the layout, that the server reads."""
        keys = {camera: observation_key(camera) for camera in self._config.cameras}
        images = {camera: observation[key] for camera, key in keys.items() if key in observation}
        if self._stated.preset == "libero":
            # The simulator renders upside down, and openpi trained on turned images.
            return {**observation, **{keys[name]: im[::-1, ::-1] for name, im in images.items()}}
        if self._stated.preset == "aloha":
            return {
                **{key: observation[key] for key in ("prompt", "session_id") if key in observation},
                "state": observation[observation_key("joint_position")],
                "images": {name: image.transpose(2, 0, 1) for name, image in images.items()},
            }
        return observation


def _metadata(frame: str | bytes) -> Mapping[Any, Any]:
    with suppress(WireError):
        if isinstance(metadata := unpack(frame), Mapping):
            return metadata
    return {}


def _joined(arrays: Mapping[Any, Any], names: Sequence[str]) -> Any:
    try:
        return np.concatenate([_unbatched(arrays[name]) for name in names], axis=-1)
    except (KeyError, ValueError, TypeError):
        raise UnsafeActions(
            f"the reply has {', '.join(map(str, arrays))[:200]}: send 'actions', or give "
            "action_keys, the names of arrays of equal length to join"
        ) from None


def _unbatched(actions: Any) -> Any:
    is_batch = isinstance(actions, np.ndarray) and actions.ndim == 3 and len(actions) == 1
    return actions[0] if is_batch else actions
