"""A broker that is killed just before and just after it handles each step of a session.

Run as `python -m tests.evaluator.dying_broker PORT FOLDER`. Each life is a fork, which starts at
once, and each death leaves a file in FOLDER.
"""

import os
import re
import signal
import sys
from pathlib import Path

from werkzeug.serving import make_server

from robot_arena.broker.app import create_app
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import load_settings


def step_of(environ):
    path = re.sub("/[-0-9a-f]{36}", "", environ["PATH_INFO"].removeprefix("/api/v1"))
    return environ["REQUEST_METHOD"] + path.replace("/", " ")


def serve(port, deaths):
    app = create_app(Runtime.open(load_settings()))

    def die_once(moment):
        if not (deaths / moment).exists():
            (deaths / moment).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed(environ, start_response):
        # The client's check of its code is not a step of a session.
        if "/00000000-" in environ["PATH_INFO"]:
            return app(environ, start_response)
        die_once(f"before {step_of(environ)}")
        reply = list(app(environ, start_response))
        die_once(f"after {step_of(environ)}")
        return reply

    while True:
        if os.fork() == 0:
            make_server("127.0.0.1", port, doomed).serve_forever()
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL


if __name__ == "__main__":
    serve(int(sys.argv[1]), Path(sys.argv[2]))
