"""Telling stations apart, so that no round is played on two robots."""

import hashlib
import json
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

from robot_arena.evaluator.journal import Journal, write_whole


def station_id(folder: Path, tell: Callable[[str], None]) -> str:
    """The id of the station with this folder. A moved or lost folder keeps it; a copy does not."""
    folder.mkdir(parents=True, exist_ok=True)
    kept, kept_place = folder / "station-id", folder / "station-place.json"
    host, path, inode = place = [socket.gethostname(), str(folder.resolve()), folder.stat().st_ino]
    before = json.loads(kept_place.read_bytes()) if kept_place.exists() else place
    if not kept.exists():
        write_whole(kept, digest(host, path).encode())
    elif host != before[0] or (path != before[1] and inode != before[2]):
        tell(f"{folder} is a copy, so this is a new station. Open rounds stay with the original.")
        Journal(folder, keep_sent=True).disown_open_rounds(tell)
        write_whole(kept, secrets.token_hex(6).encode())
    if before != place or not kept_place.exists():
        write_whole(kept_place, json.dumps(place).encode())
    return kept.read_text().strip()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr([str(part) for part in parts]).encode()).hexdigest()[:12]
