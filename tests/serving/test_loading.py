"""Weights that do not fit in memory together."""

import contextlib
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from robot_arena.experiments.checkpoints import loading
from robot_arena.serving import loading as loader
from robot_arena.serving.source import Policy
from robot_arena.wire.config import Playback
from tests.serving.clients import Client
from tests.support.platforms import ARM
from tests.support.waiting import wait_for


class Machine:
    """Its memory, and a clock that only loading and sleeping move."""

    def __init__(self, free):
        self.free, self.resident, self.most, self.now = free, set(), 0, 0.0

    def sleep(self, seconds):
        self.now += seconds

    def monotonic(self):
        return self.now

    def virtual_memory(self):
        return SimpleNamespace(available=self.free - 10**9 * len(self.resident))


class Model(Policy):
    weights = 10**9

    def __init__(self, machine, seconds):
        self.machine, self.seconds, self.weights_key = machine, seconds, str(seconds)

    def load(self):
        self.machine.sleep(self.seconds)
        self.machine.resident.add(self.weights_key)
        self.machine.most = max(self.machine.most, len(self.machine.resident))

    def unload(self):
        self.machine.resident.discard(self.weights_key)

    def fit(self, platform):
        return {"action_space": "joint_position", "cameras": [], "history": 1}

    def infer(self, episode, request, playback):
        assert self.weights_key in self.machine.resident
        return np.full((1, 3), self.seconds)

    def end_episode(self, episode):
        pass


class Entry(Playback):
    model: object

    def fingerprint(self):
        return self.model.weights_key

    def policy(self, processes):
        return self.model


@pytest.fixture
def serve(monkeypatch):
    def serve(gigabytes, load_seconds):
        machine = Machine(gigabytes * 10**9)
        monkeypatch.setattr(loader, "time", machine)
        monkeypatch.setattr(loader, "psutil", machine)
        sources = {n: Entry(model=Model(machine, each)) for n, each in enumerate(load_seconds)}
        served = stack.enter_context(loading(sources)).serve(ARM)
        return machine, [each.url for each in served.values()]

    with contextlib.ExitStack() as stack:
        yield serve


def play(machine, url):
    """The seconds that the first reset took, and the policy's answer."""
    with Client(url, ARM) as client:
        began = machine.now
        client.reset()
        client.observe(joint_position=np.zeros(3))
        return machine.now - began, client.ask()[0, 0]


def test_what_fits_stays_loaded_and_equal_weights_count_once(serve):
    machine, urls = serve(3.5, [1, 2, 2, 1])
    assert [play(machine, url) for url in urls] == [(0, 1), (0, 2), (0, 2), (0, 1)]


@pytest.mark.parametrize(("gigabytes", "allowed"), [(3.5, ""), (100, "2.5")])
def test_what_does_not_fit_takes_turns_and_all_wait_alike(serve, monkeypatch, gigabytes, allowed):
    monkeypatch.setenv("POLICY_MEMORY_GB", allowed)
    machine, urls = serve(gigabytes, [1, 5, 2])
    with Client(urls[0], ARM) as health_check:
        assert health_check.config.loads_on_demand
        assert not machine.resident

    machine.most = 0
    format_checks = [threading.Thread(target=play, args=(machine, url)) for url in urls]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in format_checks:
            step(thread)
    # The same one twice running is no quicker.
    assert [play(machine, urls[n]) for n in (0, 0, 2, 1)] == [(5, 1), (5, 1), (5, 2), (5, 5)]
    assert machine.most == 1
    wait_for(lambda: not machine.resident)
