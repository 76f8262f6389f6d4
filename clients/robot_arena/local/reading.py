"""The broker's API inside a command that only reads, so that no service has to start."""

import httpx

from robot_arena.broker.app import create_app
from robot_arena.core.logs import configure_logs
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.local.database import is_settled, working_command_token
from robot_arena.local.home import Connection


def api_in_process(settings: Settings) -> tuple[Connection, httpx.BaseTransport] | None:
    """None if the arena has to be set up or migrated, or its workers have something to finish."""
    if not (token := working_command_token(settings)) or not is_settled(settings):
        return None
    configure_logs("broker", "warning")
    transport = httpx.WSGITransport(create_app(Runtime.open(settings)), remote_addr="127.0.0.1")
    return Connection(f"http://127.0.0.1:{settings.port}", token, {}), transport
