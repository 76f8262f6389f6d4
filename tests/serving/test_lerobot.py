"""Tiny random checkpoints of LeRobot's real policies, against LeRobot's own rollout of them."""

import contextlib
import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from robot_arena.experiments.checkpoints import loading
from robot_arena.foreign.errors import DriverError
from robot_arena.serving.lerobot import LeRobotSource
from robot_arena.serving.processes import Processes
from robot_arena.wire.config import MalformedConfig, checked_config
from robot_arena.wire.platforms import parse_platform
from tests.robots.conftest import ROOT
from tests.serving.clients import Client, Refused

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("checkpoints")]

KINDS = [
    "act",
    "act-ensemble",
    "diffusion",
    "vqbet",
    "tdmpc",
    "gaussian_actor",
    "multi_task_dit",
    "smolvla",
    "eo1",
    "evo1",
    "groot",
    "xvla",
    "pi0",
    "pi0_fast",
    "pi05",
    "pi05-lora",
    "pi05-relative",
    "pi05-memory",
    "cosmos3_edge",
    "cosmos3_nano",
    "dm05",
    "fastwam",
    "fastwam-video",
    "fineart_vla",
    "flux3",
    "g05",
    "g05-relative",
    "lawam",
    "lingbot_va",
    "lingbot_vla_v2",
    "longwam",
    "molmoact2",
    "nat_vla",
    "nat_vla-streamed",
    "praxis",
    "vla_jepa",
    "wall_oss_05",
    "wall_x",
]
WITH_RTC = ["pi05", "pi05-relative", "fineart_vla", "lingbot_vla_v2", "molmoact2", "nat_vla"]
OLD_KINDS = ["act", "act-ensemble", "diffusion"]
SEED = 7
JOINTS = [f"j{number}.pos" for number in range(6)]
# The order in which `pi05-relative` has them.
OWN_ORDER = [2, 0, 1, 3, 5, 4]


def arm(cameras=("front", "wrist")):
    limits = {"low": [-1e6] * 6, "high": [1e6] * 6, "names": JOINTS}
    description = {"state": {"joint_position": 6}, "actions": {"joint_position": limits}}
    return parse_platform({"name": "arm", "rate": 30, "cameras": cameras, **description})


ARM = arm(["front"])


class Bench(contextlib.ExitStack):
    def __init__(self, python, folder, kinds, unserved=()):
        super().__init__()
        self.python, self.folder = python, folder
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", f"{ROOT / 'tests/robots/stand_ins'}{os.pathsep}{folder}")
            patch.setenv("OMP_NUM_THREADS", "1")
            patch.setenv("HF_HUB_OFFLINE", "1")
            patch.setenv("HF_MODULES_CACHE", str(folder / "modules"))
            patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
            command = [python, "-m", "make_tiny_checkpoints", folder, *kinds, *unserved]
            subprocess.run(command, check=True)
            if "pi05" in kinds:
                (folder / "sitecustomize.py").write_text("import tiny_lerobot")
            # One process for all of a test module's checkpoints, since its imports are slow.
            self.processes = self.enter_context(contextlib.closing(Processes()))
            patch.setattr("robot_arena.serving.loading.Processes", lambda log: self.processes)
            sources = {kind: self.source(kind) for kind in kinds}
            for kind in (kind for kind in kinds if kind in WITH_RTC):
                rtc = {"execution": "rtc", "rtc": {"execution_horizon": "6"}}
                sources[f"{kind} rtc"] = self.source(kind, **rtc)
            self.served = self.enter_context(loading(sources)).serve(ARM)

    def source(self, kind, **options):
        options["trust_remote_code"] = kind == "pi0_fast"
        return LeRobotSource(lerobot=str(kind), **options).resolved(self.folder, self.python)

    def policy(self, kind, **options):
        policy = self.source(kind, **options).policy(self.processes)
        policy.load()
        return policy

    def rollout(self, kind):
        """LeRobot's observations and actions, with the joints in the platform's order."""
        with np.load(self.folder / kind / "rollout.npz") as saved:
            columns = np.argsort(OWN_ORDER) if kind == "pi05-relative" else slice(None)
            return {k: v if k == "images" else v[..., columns] for k, v in saved.items()}

    def assert_plays_as_lerobot(self, kind):
        rollout, url, queue, played = self.rollout(kind), self.served[kind].url, [], []
        with Client(url, ARM) as one, Client(url, ARM) as another:
            for state, image in zip(rollout["states"], rollout["images"], strict=True):
                one.observe(joint_position=state, front=image)
                queue = queue or list(one.ask(seed=SEED))
                played.append(queue.pop(0))
                # Of the size that the format check sends.
                another.observe(joint_position=state[::-1], front=255 - image[:288, :512])
                another.ask(seed=SEED + 1)
        np.testing.assert_allclose(played, rollout["actions"], atol=1e-4, equal_nan=False)


@pytest.fixture(scope="module")
def bench(lerobot_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    with Bench(lerobot_python, folder, KINDS, ["wall_oss_05-cropped"]) as bench:
        yield bench


@pytest.fixture(scope="module")
def old_bench(lerobot044, tmp_path_factory):
    with Bench(lerobot044, tmp_path_factory.mktemp("old"), OLD_KINDS) as bench:
        yield bench


def test_every_type_that_lerobot_has_is_compared(bench):
    types = (bench.folder / "types.txt").read_text().split()
    assert {*types} == {kind.partition("-")[0] for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_the_actions_are_lerobots_own_beside_another_episode(bench, kind):
    bench.assert_plays_as_lerobot(kind)


@pytest.mark.parametrize("kind", WITH_RTC)
def test_real_time_chunks_are_lerobots_own(bench, kind):
    rollout, chunks, guidance = bench.rollout(kind), [], {}
    with Client(bench.served[f"{kind} rtc"].url, ARM) as guided:
        for state, image in zip(rollout["states"][:3], rollout["images"], strict=False):
            guided.observe(joint_position=state, front=image)
            chunks.append(guided.ask(seed=SEED, **guidance))
            guidance = {"unplayed": chunks[-1][-7:], "delay": 2}
    assert guided.config.execution == "rtc"
    np.testing.assert_allclose(chunks, rollout["rtc"], atol=1e-4)

    with Client(bench.served[kind].url, ARM, execution="overlap") as unguided:
        for step in guided.history[:2]:
            unguided.history.append(step)
            second = unguided.ask(seed=SEED)
    assert abs(second - chunks[1]).max() > 0.1
    # The same weights still serve with pauses.
    bench.assert_plays_as_lerobot(kind)


@pytest.mark.parametrize(
    ("kind", "playback", "rows"),
    [
        ("act", {}, 4),
        ("act", {"rows": 5}, 5),
        ("act", {"execution": "overlap"}, 6),
        ("diffusion", {"execution": "overlap"}, 7),
        ("diffusion", {}, 3),
        ("fastwam", {"execution": "overlap"}, 8),
        # LeRobot cuts its predictions to n_action_steps.
        ("groot", {"execution": "overlap"}, 3),
        ("smolvla", {"execution": "rtc"}, 12),
    ],
)
def test_a_setting_decides_the_rows(bench, kind, playback, rows):
    rollout = bench.rollout(kind)
    with Client(bench.served[kind].url, ARM, **playback) as client:
        client.observe(joint_position=rollout["states"][0], front=rollout["images"][0])
        chunk = client.ask(seed=SEED)
    assert len(chunk) == rows
    np.testing.assert_allclose(chunk[:3], rollout["actions"][:3], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "playback", "refusal"),
    [
        ("act", {"execution": "rtc"}, "act has no rtc"),
        ("multi_task_dit", {"execution": "rtc"}, "multi_task_dit has no rtc"),
        ("act-ensemble", {"execution": "overlap"}, "this act must see every step"),
        ("act", {"rows": 7}, "at most 6"),
    ],
)
def test_a_setting_that_the_model_lacks_is_refused_by_name(bench, kind, playback, refusal):
    with pytest.raises(Refused, match=refusal):
        Client(bench.served[kind].url, ARM, **playback)


def test_a_fine_tune_asks_only_for_the_cameras_that_it_was_trained_on(bench):
    handshake = bench.policy("smolvla").fit(arm())
    assert (handshake["cameras"], handshake["native_images"]) == (["front"], True)
    with pytest.raises(DriverError, match="cameras are front, not camera2"):
        bench.policy("smolvla", cameras={"camera2": "wrist"}).fit(arm())


def test_a_camera_without_statistics_is_optional_only_if_the_model_acts_without_it(bench, tmp_path):
    def with_two_cameras(kind):
        copy = shutil.copytree(bench.folder / kind / "pretrained_model", tmp_path / kind)
        config = json.loads((copy / "config.json").read_text())
        state, image, *_ = config["input_features"].values()
        images = {f"observation.images.{name}": image for name in ("wrist", "spare")}
        config["input_features"] = {"observation.state": state, **images}
        (copy / "config.json").write_text(json.dumps(config))
        return bench.policy(copy).fit(arm())

    assert with_two_cameras("pi05")["optional_cameras"] == ["wrist", "spare"]
    assert with_two_cameras("vla_jepa")["optional_cameras"] == []


def test_the_actions_width_is_what_the_postprocessor_gives(bench):
    with pytest.raises(DriverError, match="actions have 5 values"):
        bench.policy("wall_oss_05-cropped").fit(ARM)


def test_another_joint_order_is_refused_where_the_platform_was_not_given(bench):
    with pytest.raises(MalformedConfig, match="another order"):
        checked_config(bench.policy("pi05-relative").fit(None), ARM)


def renamed_weight(file, old):
    """Changes a name in the header, so that the loader finds no such weight."""
    data = file.read_bytes()
    assert old in data
    file.write_bytes(data.replace(old, old.upper(), 1))


@pytest.mark.parametrize(
    ("kind", "file", "weight"),
    [
        ("pi05", "model", b"action_out_proj"),
        ("act", "model", b"action_head"),
        ("pi05-lora", "adapter_model", b"q_proj.lora_A"),
    ],
)
def test_weights_that_did_not_load_are_refused(bench, tmp_path, kind, file, weight):
    copy = shutil.copytree(bench.folder / kind / "pretrained_model", tmp_path / "copy")
    renamed_weight(copy / f"{file}.safetensors", weight)
    with pytest.raises(DriverError, match=r"did not load .* would be random"):
        bench.policy(copy)


def test_a_model_that_cannot_act_is_refused_at_the_start(bench, tmp_path):
    copy = shutil.copytree(bench.folder / "tdmpc/pretrained_model", tmp_path / "copy")
    # LeRobot's TD-MPC finds its image under no other name.
    config = (copy / "config.json").read_text()
    (copy / "config.json").write_text(config.replace("observation.image", "observation.images.top"))
    with pytest.raises(DriverError, match="this tdmpc cannot be served"):
        bench.policy(copy)


def test_a_type_that_an_older_lerobot_lacks_is_refused_by_name(bench, old_bench):
    with pytest.raises(DriverError, match="this LeRobot has no molmoact2"):
        old_bench.policy(bench.folder / "molmoact2")


@pytest.mark.parametrize("kind", OLD_KINDS)
def test_lerobot_044_gives_its_own_actions(old_bench, kind):
    old_bench.assert_plays_as_lerobot(kind)
