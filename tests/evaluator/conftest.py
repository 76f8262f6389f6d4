import contextlib

import pytest
import yaml

from robot_arena.evaluator.config import read_config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.evaluation import evaluation
from robot_arena.relay import link, service
from tests.evaluator.arena import Arena
from tests.evaluator.stand_ins import Person, Robot


@pytest.fixture
def backend():
    return "embedded"


@pytest.fixture
def open_arena(open_runtime, monkeypatch):
    monkeypatch.setattr(service, "TICK_SECONDS", 0.03)
    monkeypatch.setattr(link, "RECONNECT_SECONDS", 0.01)
    with contextlib.ExitStack() as stack:

        def open_with(*names, **settings):
            arena = stack.enter_context(Arena(open_runtime, **settings))
            arena.admit(*names)
            arena.evaluator = arena.api.account(trained=True)
            return arena

        yield open_with


@pytest.fixture
def arena(open_arena):
    return open_arena("alpha", "beta")


class Station:
    """With `robot` set to None, the one that the configuration names is loaded."""

    def __init__(self, folder):
        self.person, self.robot = Person(), Robot()
        self.path, self.folder = folder / "station.yaml", folder / "station-sessions"

    def configure(self, at, **values):
        usual = {"arena": at.url, "code": at.evaluator.code, "robot": "simulated", "max_steps": 12}
        self.path.write_text(yaml.safe_dump(usual | values))
        return self.path

    def run(self, at, sessions=1, trial=False, **values):
        config = read_config(self.configure(at, **values))
        load = (lambda _: Driver.of(self.robot)) if self.robot else Driver.load
        with evaluation(config, self.person, load) as day:
            day.finish_earlier()
            for _ in range(sessions):
                day.run_session(trial=trial)
            if sessions:
                day.robot.park()

    def pending(self):
        return list((self.folder / "pending").iterdir())


@pytest.fixture
def station(tmp_path):
    return Station(tmp_path)
