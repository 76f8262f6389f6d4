"""`arena evaluate` as a real process on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess

from tests.evaluator.stand_ins import REASON, TASK
from tests.support.stack import ARENA

# A pattern for each question, and the usual answer.
QUESTIONS = {
    "clear": ("Enter moves the robot to its starting pose", ""),
    "task": (r"Task \(empty to finish\)", TASK),
    "ready A": ("Enter runs policy A.*", ""),
    "progress A": ("Progress of policy A.*", "100"),
    "ready B": ("Enter runs policy B.*", ""),
    "progress B": ("Progress of policy B.*", "30"),
    "preference": ("Which did better.*", "a"),
    "reconsider": ("Enter keeps both.*", ""),
    "park": ("turns its motors off.*", ""),
    "reason": (r"Why\?.*", REASON),
    "valid": ("Was it a fair trial.*", "y"),
    "go on": ("Continue this session.*", "y"),
    "code": ("Access code", None),
    "spoiled": ("What spoiled it.*", None),
    "stage": ("Last stage that.*", "1"),
    "failure": ("Why did policy . fail.*", ""),
    "note": ("A note, if you like.*", ""),
}


class Console:
    def __init__(self, config, *flags):
        self._terminal, far_end = pty.openpty()
        inherited = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and k != "NO_COLOR"}
        self.process = subprocess.Popen(
            [*ARENA, "evaluate", str(config), *flags],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            env=inherited | {"TERM": "xterm-256color", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        os.close(far_end)
        self._seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    @property
    def text(self):
        return self._seen.decode(errors="replace")

    def type(self, line):
        os.write(self._terminal, f"{line}\n".encode())

    def question(self):
        """The next one, or None once the process has ended."""
        while True:
            assert select.select([self._terminal], [], [], 90)[0], self.text
            try:
                self._seen += (more := os.read(self._terminal, 65536))
            except OSError:
                more = b""
            if not more:
                self.process.wait(30)
                return None
            for name, (pattern, _) in QUESTIONS.items():
                if re.search(f"{pattern}: $", self.text.rpartition("\n")[2]):
                    return name

    def answer_until(self, wanted):
        while (name := self.question()) != wanted:
            assert name, self.text
            self.type(QUESTIONS[name][1])
