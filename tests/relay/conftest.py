import pytest

from robot_arena.relay import link, service
from tests.relay.rig import Rig


@pytest.fixture
def backend():
    """Tests of locking and of stored text ask for PostgreSQL too."""
    return "embedded"


@pytest.fixture
def rig(runtime, monkeypatch):
    monkeypatch.setattr(service, "TICK_SECONDS", 0.03)
    monkeypatch.setattr(link, "RECONNECT_SECONDS", 0.01)
    with Rig(runtime) as rig:
        yield rig
