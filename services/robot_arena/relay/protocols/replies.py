"""What both protocols read from a server."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robot_arena.wire.codec import DIALECT_ADVICE, WireError, unpack
from robot_arena.wire.config import PolicyConfig

MAX_ERROR_LENGTH = 8000

# In a traceback, signs that the server left the observation's arrays as maps.
_UNDECODED_ARRAY = re.compile(r"__ndarray__|'dict' object has no attribute|not '?dict\b")


@dataclass(frozen=True)
class Handshake:
    config: PolicyConfig
    fingerprint: str | None
    # The most rows of a chunk that are played.
    rows: int | None = None
    ignored_keys: Sequence[str] = ()


def read_reply(frame: str | bytes) -> Any:
    """The answer to an observation. An error that the server reports is raised as a WireError."""
    reply = frame if isinstance(frame, str) else unpack(frame)
    # vLLM-omni's form.
    if isinstance(reply, Mapping) and "message" in reply and str(reply.get("type")) == "error":
        reply = str(reply["message"])
    if not isinstance(reply, str):
        return reply
    message = f"the server answered an observation with an error:\n{reply}"
    if _UNDECODED_ARRAY.search(reply[-MAX_ERROR_LENGTH:]):
        message += (
            "\nIt may have read the arrays as maps, as the msgpack-numpy package does: "
            + DIALECT_ADVICE
        )
    raise WireError(message)
