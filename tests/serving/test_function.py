"""A function as a policy, and the server that every source shares."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.checkpoints import loading
from robot_arena.serving.function import FunctionSource
from robot_arena.serving.server import Address
from tests.serving.clients import Client, Refused, served
from tests.support.platforms import ARM

MODULE = """
    import os, numpy as np
    print("loading zebra")

    def act(observation):
        print("zebra acts")
        if observation["prompt"] == "fail":
            raise KeyError("zebra")
        return np.tile(observation["observation/front"].shape, (6, 1))

    def pid(observation):
        return [os.getpid() % 1000, observation["seed"], 0]

    class Counter:
        count = 0
        def __call__(self, observation):
            self.count += 1
            return {"actions": [[self.count] * 3]}
"""
IMAGE = np.zeros((48, 64, 3), np.uint8)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(textwrap.dedent(MODULE))
    return tmp_path


def client(url, **playback):
    connected = Client(url, ARM, **playback)
    connected.observe(joint_position=np.zeros(3), front=IMAGE, hand=IMAGE)
    return connected


def test_a_function_gets_the_cameras_own_images_and_prints_only_to_the_log(folder, capfd):
    sources = {"it": FunctionSource(function="mine:act", rows=4).resolved(folder)}
    with loading(sources, folder / "log") as loaded:
        url = loaded.serve(ARM)["it"].url
        with client(url) as usual, client(url, execution="overlap", blend=2) as overlapping:
            assert usual.ask().tolist() == [[48, 64, 3]] * 4
            assert len(overlapping.ask()) == 6
            assert (overlapping.config.execution, overlapping.config.blend) == ("overlap", 2)
            with pytest.raises(Refused, match=r"KeyError: 'zebra' \(mine.py, line 8\)"):
                usual.ask(prompt="fail")
        with pytest.raises(Refused, match="rtc is for LeRobot checkpoints"):
            client(url, execution="rtc")
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, origin="https://example.org", proxy=None)

    assert "zebra" not in "".join(capfd.readouterr())
    assert {"loading zebra", "zebra acts"} < {*(folder / "log").read_text().splitlines()}


def test_a_class_has_an_instance_for_each_episode(folder):
    with (
        served(FunctionSource(function="mine.py:Counter"), ARM, folder) as server,
        client(server.url) as one,
        client(server.url) as other,
    ):
        assert [each.ask()[0, 0] for each in (one, one, other)] == [1, 2, 1]
        assert one.reset() == "reset successful"
        assert [each.ask()[0, 0] for each in (one, other)] == [1, 2]


def test_one_source_with_two_settings_is_loaded_once(folder):
    source = FunctionSource(function="mine:pid").resolved(folder)
    with loading({"a": source, "b": source.model_copy(update={"execution": "overlap"})}) as loaded:
        a, b = loaded.serve(ARM).values()
        with client(a.url) as one, client(b.url) as other:
            assert np.array_equal(one.ask(seed=3), other.ask(seed=3))
            assert (one.config.execution, other.config.execution) == ("wait", "overlap")


def test_the_fingerprint_follows_the_code_and_the_files(folder):
    (weights := folder / "weights").mkdir()
    source = FunctionSource(function="mine:act", files=["weights"]).resolved(folder)
    seen = {source.fingerprint(), source.model_copy(update={"function": "mine:pid"}).fingerprint()}
    for path in (weights / "a.bin", folder / "mine.py"):
        path.write_text("act = 1")
        seen.add(source.fingerprint())
    assert len(seen) == 4
    assert source.resolved(weights) == source


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"function": "mine"}, "give MODULE:NAME"),
        ({"function": "mien:act"}, "finds no module mien"),
        ({"function": "mine:atc"}, "mine.py has no atc"),
        ({"function": "mine:act", "files": ["w.pt"]}, "there is no .*w.pt"),
        ({"function": "mine:act", "python": "no-python"}, "no-python is not a program"),
        ({"function": "mine:act", "execution": "rtc"}, "rtc is for LeRobot checkpoints"),
        ({"function": "mine:act", "blend": 2}, "needs `execution: overlap`"),
    ],
)
def test_a_wrong_function_is_refused_without_running_its_module(folder, capfd, options, refusal):
    with pytest.raises(ValueError, match=refusal):
        FunctionSource(**options).resolved(folder)
    assert "loading" not in capfd.readouterr().err


def test_in_an_experiment_a_function_needs_only_the_cameras_that_it_names(folder):
    for named, needed in ((None, []), (["hand"], ["hand"])):
        source = FunctionSource(function="mine:act", cameras=named)
        with served(source, ARM, folder) as server, Client(server.url, ARM) as asking:
            assert asking.config.required_cameras == needed
            assert list(asking.config.cameras) == (named or ["front", "hand"])


def test_a_camera_that_the_platform_lacks_is_refused(folder):
    source = FunctionSource(function="mine:act", cameras=["top"])
    with (
        pytest.raises(EvaluationError, match="has front, hand, not top"),
        served(source, ARM, folder),
    ):
        pass


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "gpu.example.org"])
def test_the_network_is_served_only_with_a_token(host):
    with pytest.raises(ValueError, match="needs a token"):
        Address(host)
    assert Address(host, authorization="Api-Key k").host == host


@pytest.mark.slow
def test_the_command_serves_a_function_that_passes_the_format_check(folder):
    (folder / "arm.yaml").write_text(ARM.to_yaml())
    arena, options = [sys.executable, "-m", "robot_arena.cli", "policy"], ["--platform", "arm.yaml"]
    serve = [*arena, "serve", "mine:act", "--port", "0", "--execution", "overlap", *options]
    (folder / "mine.py").write_text(
        "def act(seen): return [seen['observation/joint_position']] * 9"
    )

    def check(*more):
        command = [*arena, "check", url, *options, *more]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    secret = ["--authorization", "Api-Key k"]
    with subprocess.Popen([*serve, *secret], cwd=folder, stdout=subprocess.PIPE, text=True) as run:
        try:
            url = run.stdout.readline().strip()
            refused, passed = check(), check(*secret)
        finally:
            run.terminate()
    assert "HTTP 401" in refused.stderr
    assert (passed.returncode, run.returncode) == (0, 0)
    assert "overlap" in passed.stdout
