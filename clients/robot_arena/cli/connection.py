"""Finding the arena that a command acts on."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from robot_arena.cli.output import CommandError
from robot_arena.wire.client import ArenaClient

if TYPE_CHECKING:
    from robot_arena.core.settings import Settings

DEMO_FOLDER = "demo"


def settings_from_environment() -> "Settings":
    from robot_arena.core.settings import SettingsError, load_settings

    try:
        return load_settings()
    except SettingsError as error:
        raise CommandError(str(error)) from None


def connection_file(home: Path) -> Path:
    """Where `arena up` keeps its address and operator token while it runs."""
    return home / "connection.json"


def connect() -> ArenaClient:
    url, token = (os.environ.get(name, "").strip() for name in ("ARENA_URL", "ARENA_TOKEN"))
    if not (token.isascii() and token.isprintable()):
        raise CommandError("ARENA_TOKEN holds characters that no token has")
    if url:
        _check_url(url)
    if url and token:
        return ArenaClient(url, token)
    home = settings_from_environment().home
    running = [path for path in map(connection_file, (home, home / DEMO_FOLDER)) if path.exists()]
    kept = json.loads(running[0].read_text()) if running else {}
    if url and url.rstrip("/") != kept.get("url"):
        # The kept token belongs to the local arena, and goes to no other.
        return ArenaClient(url, None)
    if not kept:
        raise CommandError("no arena: start one with `arena up`, or set ARENA_URL and ARENA_TOKEN")
    return ArenaClient(kept["url"], token or kept["token"])


def _check_url(url: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise CommandError("ARENA_URL must start with http:// or https://")
    try:
        httpx.URL(url)
    except httpx.InvalidURL as error:
        raise CommandError(f"ARENA_URL is malformed: {error}") from None
