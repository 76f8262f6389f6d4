import os
import select

import pytest

from robot_arena.evaluator.journal import Entry, Record
from robot_arena.evaluator.terminal import Terminal
from robot_arena.wire.api.sessions import Assignment


@pytest.mark.parametrize("unattended", [False, True])
def test_enter_ends_a_rollout_only_where_a_person_runs_it(monkeypatch, tmp_path, unattended):
    assignment = Assignment.model_construct(session_id="one", sides=[])
    record = Record(instruction="wave", assignment=assignment, unattended=unattended)
    keys, typed = os.openpty()
    with os.fdopen(keys, "wb", buffering=0) as keyboard, os.fdopen(typed) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        terminal = Terminal(print)
        terminal.begin(Entry(tmp_path, record))
        keyboard.write(b"\n")
        assert select.select([stdin], [], [], 60)[0]

        assert terminal.wants_stop() == (None if unattended else "stopped")
