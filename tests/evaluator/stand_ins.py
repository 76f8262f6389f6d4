"""A person with fixed answers, and a robot that remembers what it was told."""

import time

import numpy as np

from robot_arena.evaluator import Observation
from robot_arena.evaluator.console import Score

TASK = "put the cup in the bowl"
REASON = "A got there; B stopped short"


class Person:
    """`before[QUESTION]` runs once, when that question comes. `asked` lists the questions."""

    def __init__(self, continues=True):
        self.continues, self.before = continues, {}
        self.scores, self.correction = {"A": 100, "B": 30}, None
        self.asked, self.told, self.waits = [], [], []
        self.wants_stop, self.failure = lambda: None, None
        self.on_wait = lambda: time.sleep(0.02)

    @property
    def heard(self):
        return "\n".join(self.told)

    def _answer(self, question, answer):
        self.asked.append(question)
        self.before.pop(question, lambda: None)()
        return answer

    def tell(self, message):
        self.told.append(message)

    def wait(self, seconds):
        self.waits.append(seconds)
        self.on_wait()

    def attach(self, view):
        self.view = view

    def stand_clear(self, warning=None):
        if warning:
            self.tell(warning)
        self._answer("clear", None)

    def task(self):
        return self._answer("task", TASK)

    def between_rounds(self, status):
        self.tell(str(status))

    def paused(self, notice):
        self.tell(f"paused: {notice}")

    def begin(self, entry):
        self.entry = entry

    def end(self):
        self.entry = None

    def note(self):
        return self._answer("note", "the lamp was off")

    def show(self, picture, earlier=False):
        self.picture = picture.read_bytes()
        self._answer("earlier scene" if earlier else "scene", None)

    def ready(self, label, policy=None):
        return self._answer(" ".join(filter(None, ["ready", label, policy])), True)

    def score(self, label, then_resets):
        score = self.scores.get(label, 50)
        failure = self.failure if score < 100 else None
        return self._answer(f"progress {label}", Score(score, failure))

    def resumes(self):
        return self._answer("resume", self.continues)

    def preference(self):
        return self._answer("preference", "A")

    def reconsider(self, preference, scores):
        return self._answer("reconsider", self.correction)

    def may_park(self):
        return self._answer("park", True)

    def reason(self):
        return self._answer("reason", REASON)

    def valid(self):
        return self._answer("valid", True)

    def goes_on(self):
        return self._answer("go on", self.continues)


class Robot:
    """Each camera's images have their own brightness."""

    real_time = False

    def __init__(self, cameras=("left", "right", "wrist")):
        self.cameras, self.calls, self.actions = cameras, [], []
        self.joints = np.zeros(7)

    def observe(self):
        return Observation(
            images={
                name: np.full((45, 81, 3), 40 * (place + 1), np.uint8)
                for place, name in enumerate(self.cameras)
            },
            **self.state(),
        )

    def state(self):
        return {
            "joint_position": self.joints,
            "cartesian_position": np.zeros(6),
            "gripper_position": 0.0,
        }

    def reset(self):
        self.calls.append("reset")

    def start(self, action_space):
        self.calls.append(action_space)

    def act(self, action):
        self.calls.append("act")
        self.actions.append(action)

    def stop(self):
        self.calls.append("stop")

    def close(self):
        self.calls.append("close")
