"""The process of an arena that runs for as long as any command uses it."""

import contextlib
import os
import sys
import time

from robot_arena.errors import UserError
from robot_arena.local.home import USERS_LOCK, lock_alone
from robot_arena.local.supervisor import interrupt_on_stop_signals, supervise

# Then the processors are free for the workers that an experiment's first round does not need.
_HEAD_START_SECONDS = 2
# For the last round's videos. Work that is left waits in the outbox.
_FINISH_SECONDS = 5


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from robot_arena.local.arena import running
    from robot_arena.local.database import is_settled

    interrupt_on_stop_signals()
    with running(_note, on_demand=True) as arena:
        users = (arena.settings.home / USERS_LOCK).open("w")
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(_HEAD_START_SECONDS)
            # The last command to leave sends a signal, unless it is killed.
            supervise(arena.children, _note, until=lambda: lock_alone(users))
        deadline = time.monotonic() + _FINISH_SECONDS
        supervise(
            arena.children,
            _note,
            until=lambda: time.monotonic() > deadline or is_settled(arena.settings),
        )


def _note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
