import pytest

from tests.reports.model_server import ModelServer
from tests.reports.rig import Rig


@pytest.fixture
def server():
    running = ModelServer()
    yield running
    running.stop()


@pytest.fixture
def plain(runtime):
    return Rig(runtime)


@pytest.fixture
def with_model(open_runtime, server):
    def open_with(**values):
        defaults = {
            "llm_url": server.url,
            "llm_text_model": "writer",
            "report_new_sessions": 5,
            "event_retry_seconds": 0,
            "event_attempts": 2,
        }
        return Rig(open_runtime(**defaults | values))

    return open_with
