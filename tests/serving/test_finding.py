"""What is found out about checkpoints before LeRobot is started."""

import json
import shutil

import pytest

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.checkpoints import find_sources, loading
from robot_arena.serving import fingerprints
from robot_arena.serving.lerobot import LeRobotSource
from tests.robots.conftest import ROOT
from tests.support.platforms import ARM

CHECKPOINTS = ROOT / "examples/mujoco/checkpoints"


def copy(to, step=250):
    return shutil.copytree(CHECKPOINTS / f"step-{step}", to)


def find(folder, given, name="run", **options):
    return find_sources(name, LeRobotSource(lerobot=str(given), **options), folder)


def fingerprint(folder):
    return find(folder, folder)["run"].fingerprint()


def adapter(folder, base):
    copy(folder)
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": base}))
    return folder


@pytest.fixture
def run(tmp_path):
    for step, name in ((1000, "1000"), (250, "250"), (2000, "2000")):
        copy(tmp_path / "run [1]/checkpoints" / name / "pretrained_model", step)
    (tmp_path / "run [1]/checkpoints/last").symlink_to("2000")
    return tmp_path / "run [1]"


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("step", "."),
        ("step", "checkpoints"),
        ("step-*", "checkpoints/*"),
        ("step-*", "checkpoints/*/"),
        ("step-*", "checkpoints/*/pretrained_model"),
    ],
)
def test_a_run_gives_each_step_once_and_in_order(run, name, given):
    found = find(run, given, name, execution="overlap")
    assert [(name, source.step, source.execution) for name, source in found.items()] == [
        (f"step-{step}", step, "overlap") for step in (250, 1000, 2000)
    ]


def test_the_last_checkpoint_is_recorded_by_its_own_path(run):
    (state := run / "checkpoints/2000/training_state").mkdir()
    (state / "training_step.json").write_text('{"step": 2001}')
    [source] = find(run, "checkpoints/last").values()
    assert (source.location, source.step) == (str(run / "checkpoints/2000/pretrained_model"), 2001)
    assert LeRobotSource.model_validate(source.model_dump()).resolved(ROOT) == source


@pytest.mark.parametrize("file", sorted(path.name for path in (CHECKPOINTS / "step-250").iterdir()))
@pytest.mark.parametrize("share", [None, 0, 0.9])
def test_a_checkpoint_that_is_still_being_written_is_left_out(run, file, share):
    path = run / "checkpoints/2000/pretrained_model" / file
    data = path.read_bytes()
    path.unlink()
    if share is not None:
        path.write_bytes(data[: int(share * len(data))])

    assert list(find(run, ".")) == ["run-250", "run-1000"]
    with pytest.raises(ValueError, match=file):
        find(run, "checkpoints/last")


def test_a_wrong_source_is_refused_before_anything_loads(run):
    with pytest.raises(ValueError, match=r"there is no folder .*checkpoints/3"):
        find(run, "checkpoints/3")
    with pytest.raises(ValueError, match="no folder matches"):
        find(run, "chekpoints/*")
    with pytest.raises(ValueError, match="needs a pattern"):
        find(run, "checkpoints/250", "step-*")
    with pytest.raises(ValueError, match="act has no rtc"):
        find(run, "checkpoints/250", execution="rtc")
    with pytest.raises(ValueError, match=r"is a training run: name one step, such as .*/last"):
        LeRobotSource(lerobot=".").resolved(run)


def test_the_fingerprint_follows_the_weights_and_settings_and_not_the_place(tmp_path):
    def changed(**values):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | values))
        return fingerprint(folder)

    folder = copy(tmp_path / "copy")
    assert len({fingerprint(each) for each in CHECKPOINTS.iterdir()}) == 4
    assert changed(device="cuda") == fingerprint(CHECKPOINTS / "step-250")
    assert changed(n_action_steps=8) != fingerprint(CHECKPOINTS / "step-250")


def test_the_fingerprint_is_the_one_that_stored_experiments_hold():
    assert fingerprint(CHECKPOINTS / "step-250").startswith("sha256:795e14274cdb3103")


def test_an_adapters_fingerprint_covers_its_base_wherever_that_is(tmp_path):
    base = copy(tmp_path / "models/base")
    first = fingerprint(lora := adapter(tmp_path / "outputs/lora", "models/base"))
    assert first == fingerprint(adapter(tmp_path / "moved", str(copy(tmp_path / "elsewhere"))))

    shutil.copy(CHECKPOINTS / "step-1000/model.safetensors", base)
    assert fingerprint(lora) != first
    (base / "model.safetensors").unlink()
    with pytest.raises(ValueError, match=r"the adapter's base: .*model.safetensors"):
        fingerprint(lora)
    assert find(tmp_path, lora, base="elsewhere")["run"].fingerprint() == first


def test_large_weights_are_read_again_only_when_they_change(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(fingerprints, "_WORTH_REMEMBERING", 0)
    first = fingerprint(folder := copy(tmp_path / "copy"))
    with monkeypatch.context() as patch:
        patch.delattr(fingerprints, "_digest")
        assert fingerprint(folder) == first

    shutil.copy2(CHECKPOINTS / "step-1000/model.safetensors", folder)
    assert fingerprint(folder) != first


def test_a_python_without_lerobot_is_explained():
    with (
        loading(find(CHECKPOINTS, "step-250")) as loaded,
        pytest.raises(EvaluationError, match=r"policies: run: .*with --python"),
    ):
        loaded.serve(ARM)
