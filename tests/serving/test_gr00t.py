"""A stand-in for NVIDIA's GR00T server, with its endpoints, checks and two encodings of arrays."""

import io
import json
import pickle
import subprocess
import threading

import msgpack
import numpy as np
import pytest
import zmq
from scipy.spatial.transform import Rotation

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.serving import gr00t
from robot_arena.serving.gr00t import Gr00tSource
from robot_arena.wire.platforms import BUILT_IN
from tests.serving.clients import Client, Refused, served
from tests.support.platforms import ARM
from tests.support.stack import ARENA

LANGUAGE = "annotation.language.language_instruction"
DROID = {
    "video": ["exterior_image_1_left", "wrist_image_left"],
    "state": {"eef_9d": 9, "gripper_position": 1, "joint_position": 7},
    "action": {"eef_9d": 9, "gripper_position": 1, "joint_position": 7},
    "times": [-15, 0],
}
SO101 = {"video": ["top"], "state": {"arm": 2, "grip": 1}, "action": {"arm": 2, "grip": 1}}
MAPPING = {
    "cameras": {"top": "front"},
    "state": {"arm": "joint_position[:2]", "grip": "joint_position[2:3]"},
}


class Server:
    def __init__(self, video, state, action, times=(0,), npy=False, flat=False, token=None):
        self.keys = {"video": video, "state": state, "action": action, "language": [LANGUAGE]}
        self.times, self.npy, self.flat, self.token = times, npy, flat, token
        self.endpoints, self.seen, self.tamper, self.running = [], None, dict, True
        self._socket = zmq.Context.instance().socket(zmq.REP)
        self.url = f"tcp://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.running = False
        self._thread.join()
        self._socket.close(0)

    def _run(self):
        while self.running:
            if self._socket.poll(10):
                request = msgpack.unpackb(self._socket.recv(), object_hook=self._decode)
                self.endpoints.append(request["endpoint"])
                try:
                    assert request.get("api_token") == self.token, "Unauthorized"
                    reply = getattr(self, request["endpoint"])(**request["data"])
                except (AssertionError, KeyError, AttributeError) as error:
                    reply = {"error": str(error)}
                self._socket.send(msgpack.packb(reply, default=self._encode))

    def ping(self):
        return {"status": "ok"}

    def reset(self, options):
        return {}

    def get_modality_config(self):
        def marked(kind, keys):
            times = self.times if kind == "video" else [0]
            config = {"modality_keys": list(keys), "delta_indices": times}
            if self.npy:
                return {"__ModalityConfig_class__": True, "as_json": json.dumps(config)}
            return {"__ModalityConfig__": True, "as_json": config}

        return {kind: marked(kind, keys) for kind, keys in self.keys.items()}

    def get_action(self, observation, options):
        def part(kind, key):
            return observation[f"{kind}.{key}"] if self.flat else observation[kind][key]

        for key in self.keys["video"]:
            video = part("video", key)
            assert (video.dtype, video.shape[:2], video.ndim) == ("u1", (1, len(self.times)), 5)
        for key, width in self.keys["state"].items():
            assert (part("state", key).dtype, part("state", key).shape) == ("f4", (1, 1, width))
        [self.task] = observation[LANGUAGE] if self.flat else observation["language"][LANGUAGE][0]
        self.seen, prefix = observation, "action." if self.flat else ""
        held = {prefix + key: part("state", key).repeat(40, axis=1) for key in self.keys["action"]}
        return self.tamper(held), {}

    def _encode(self, array):
        if self.npy:
            np.save(file := io.BytesIO(), array)
            return {"__ndarray_class__": True, "as_npy": file.getvalue()}
        kind, data = (
            (b"O", pickle.dumps(array)) if array.dtype == object else (b"", array.tobytes())
        )
        layout = {b"type": array.dtype.str, b"kind": kind, b"shape": array.shape}
        return {b"nd": True, **layout, b"data": data}

    def _decode(self, found):
        if self.npy and "__ndarray_class__" in found:
            return np.load(io.BytesIO(found["as_npy"]))
        if not self.npy and b"nd" in found:
            return np.frombuffer(found[b"data"], found[b"type"]).reshape(found[b"shape"])
        return found


def test_the_droid_preset_sends_what_nvidias_client_does(tmp_path):
    platform, pose = BUILT_IN["DROID"], np.array([0.4, 0, 0.3, 0.1, 0.2, 0.3])
    state = {"joint_position": platform.rest["joint_position"], "gripper_position": [0.25]}
    with (
        Server(**DROID) as server,
        served(Gr00tSource(gr00t=server.url), platform, tmp_path) as source,
        Client(source.url, platform) as client,
    ):
        for step in range(20):
            images = dict.fromkeys(DROID["video"], np.full((18, 32, 3), step, np.uint8))
            client.observe(cartesian_position=pose, **state, **images)
        chunk = client.ask()

    assert client.config.action_space == "joint_position"
    np.testing.assert_allclose(chunk, [[*state["joint_position"], 0.25]] * 15, atol=1e-6)
    video = server.seen["video"]["wrist_image_left"]
    assert (video.shape, video[0, :, 0, 0, 0].tolist()) == ((1, 2, 180, 320, 3), [4, 19])
    turned = Rotation.from_euler("XYZ", pose[3:]).as_matrix() @ [[0, 0, -1], [-1, 0, 0], [0, 1, 0]]
    expected = [*pose[:3], *turned[:2].ravel()]
    np.testing.assert_allclose(server.seen["state"]["eef_9d"][0, 0], expected, atol=1e-6)
    assert {*server.endpoints} == {"ping", "get_modality_config", "reset", "get_action"}


@pytest.mark.parametrize("npy", [False, True])
@pytest.mark.parametrize("flat", [False, True])
def test_another_robot_needs_only_a_mapping_and_no_pickle_is_read(tmp_path, monkeypatch, npy, flat):
    monkeypatch.setenv("GR00T_API_TOKEN", "secret")
    with (
        Server(**SO101, npy=npy, flat=flat, token="secret") as server,
        served(Gr00tSource(gr00t=server.url, **MAPPING), ARM, tmp_path) as source,
        Client(source.url, ARM) as client,
    ):
        client.observe(joint_position=[1, 2, 3], front=np.zeros((6, 8, 3), np.uint8))
        assert client.ask().tolist() == [[1, 2, 3]] * 40
        assert server.task == "pick up the cup"

        server.tamper = lambda actions: {key: rows.astype(object) for key, rows in actions.items()}
        with pytest.raises(Refused, match=r"cannot be read.*pickle"):
            client.ask()


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({}, "state: say which of the platform's the server's arm is"),
        (MAPPING | {"cameras": {"tpo": "front"}}, "cameras: the server has top, not tpo"),
        (MAPPING | {"cameras": {}}, "ARM has front, hand, not top"),
        (MAPPING | {"actions": ["arm"]}, "actions have 2 values"),
        ({"preset": "droid"}, "the preset droid is not for ARM"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused_at_the_start(tmp_path, options, refusal):
    with (
        Server(**SO101) as server,
        pytest.raises(EvaluationError, match=refusal),
        served(Gr00tSource(gr00t=server.url, **options), ARM, tmp_path),
    ):
        pass


def test_a_server_that_is_not_there_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(gr00t, "_PING_SECONDS", 0.05)
    with Server(**SO101) as server:
        pass
    with pytest.raises(ValueError, match="no GR00T server answered"):
        Gr00tSource(gr00t=server.url).resolved(tmp_path)
    with pytest.raises(ValueError, match="as tcp://HOST:PORT"):
        Gr00tSource(gr00t="ws://127.0.0.1:5555").resolved(tmp_path)


@pytest.mark.slow
def test_an_experiments_file_compares_two_settings_of_a_server(tmp_path, monkeypatch):
    monkeypatch.setenv("ARENA_HOME", str(tmp_path / "home"))
    with Server(["top"], {"hand": 2}, {"hand": 2}) as server:
        entry = {"gr00t": server.url, "state": {"hand": "mark"}}
        keys = {
            "name": "served",
            "station": {"robot": "robot_arena.experiments.practice:Reacher", "max_steps": 20},
            "policies": {"wait": entry, "overlap": entry | {"execution": "overlap"}},
            "tasks": ["reach the mark"],
            "budget": 4,
        }
        (file := tmp_path / "served.yaml").write_text(json.dumps(keys))
        command = [*ARENA, "experiment", "run", file, "--jobs", "1", "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    # The stand-in answers with the state that it gets, so it leads to the mark.
    policies = json.loads(done.stdout)["policies"]
    assert {each["policy"]: each["mean"] for each in policies} == {"wait": 1, "overlap": 1}
    assert server.task == "reach the mark"
