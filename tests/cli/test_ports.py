import socket

import pytest

from robot_arena.core.settings import Settings
from robot_arena.local.ports import choose_ports
from tests.support.waiting import free_port


def test_a_port_that_the_system_chose_is_kept_for_its_service(tmp_path):
    settings = Settings(home=tmp_path, port=free_port(), metrics_port=0)
    for port in choose_ports(settings, any_port=False).metrics.values():
        with socket.socket() as outgoing, pytest.raises(OSError, match="in use"):
            outgoing.bind(("127.0.0.1", port))
        socket.create_server(("127.0.0.1", port)).close()
