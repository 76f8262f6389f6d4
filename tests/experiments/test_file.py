import pytest

from robot_arena.evaluator.answers import stage
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.checkpoints import check_checkpoints
from robot_arena.experiments.file import TEMPLATE, read_experiment

USUAL = {
    "station": "{robot: simulated}",
    "policies": "{old: 'ws://127.0.0.1:9/a', 20000: {lerobot: out/20000}}",
    "tasks": "[stack]",
    "budget": "120",
}


@pytest.fixture
def read(tmp_path):
    def read_with(**keys):
        lines = [f"{key}: {value}" for key, value in (USUAL | keys).items()]
        (path := tmp_path / "pick.yaml").write_text("\n".join(lines))
        return read_experiment(path)

    return read_with


def test_the_template_is_an_experiment(tmp_path):
    (tmp_path / "station.yaml").write_text("robot: simulated")
    (path := tmp_path / "x.yaml").write_text(TEMPLATE.format(name="mine"))
    file = read_experiment(path)

    assert (file.request.name, file.request.baseline, file.request.margin) == ("mine", "old", 0.1)
    assert file.request.tasks[1].stages == ["reached", "gripped", "opened"]
    assert (list(file.checkpoints), file.station.folder) == (["new"], tmp_path / "station-sessions")


def test_numbers_are_names_and_each_kind_of_policy_is_told_apart(read, tmp_path):
    (tmp_path / "last").mkdir()
    openpi = "{URL: 'ws://127.0.0.1:9', openpi-config: ALOHA}"
    file = read(policies=f"{{1: last, 2: pi0, 3: {openpi}}}", Baseline="2", tasks="wipe")

    assert (file.request.name, file.request.baseline, *file.checkpoints) == ("pick", "2", "1")
    _, named, served = file.request.policies
    assert (named.policy, served.openpi_config.preset) == ("pi0", "aloha")


def test_names_and_tasks_stay_as_they_were_typed(read):
    tasks = """
  - 'pick up block #2'
  - wipe  # the easy one
  - instruction: turn
      the switch
    stages: [on, off]"""
    station = "{robot: simulated, robot_options: {room: 2}}"
    file = read(policies="{1.10: x, no: y}", baseline="1.10", tasks=tasks, station=station)

    assert [entry.name for entry in file.request.policies] == ["1.10", "no"]
    assert [(task.instruction, task.stages) for task in file.request.tasks] == [
        ("pick up block #2", []), ("wipe", []), ("turn the switch", ["on", "off"]),
    ]  # fmt: skip
    assert file.station.robot_options == {"room": 2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"margn": "0.1"}, "unknown key 'margn'; did you mean margin"),
        ({"budget": ""}, "budget is missing"),
        ({"Budget": "500"}, "budget is given twice"),
        ({"margin": "10"}, "margin: .* write 0.1 for 10 points"),
        ({"baseline": "older"}, "the baseline must be one of the policies"),
        ({"station": "nowhere.yaml"}, "there is no file .*nowhere.yaml"),
        ({"station": "{robt: droid}"}, "unknown key 'robt'"),
        ({"policies": "[a, b]"}, "policies: give two or more"),
        ({"policies": "{a: 'gpu:8000', b: x}"}, "policies: a: url: must look like ws://"),
        ({"policies": "{a: {lerobot: x, pyton: y}, b: x}"}, "policies: a: unknown key 'pyton'"),
        ({"policies": "{a: {policy: x, python: y}, b: x}"}, "python does not go with policy"),
        ({"tasks": "[a, {open: the drawer}]"}, "tasks: 2: unknown key 'open'.*colon in quotes"),
        ({"tasks": "[{instruction: a, stages: [on, On]}]"}, "tasks: 1: .*each.* once"),
        ({"tasks": "\n  - pick up block #2"}, "line 4: YAML would drop the #"),
        ({"tasks": "\n  - instruction: pick up block # 2"}, "line 4: YAML would drop the #"),
        ({"tasks": "\n  stack\n  wipe"}, "lines 4 to 5 would be read as one"),
        ({"tasks": "\n  - stack\n    wipe"}, "lines 4 to 5 would be read as one"),
        ({"tasks": "[Stack, stack]"}, "name each task once"),
    ],
)
def test_a_mistake_is_named(read, keys, message):
    with pytest.raises(EvaluationError, match=message):
        read(**keys)


def test_a_missing_checkpoint_is_found_before_anything_starts(read, tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(EvaluationError, match="policies: 20000: there is no folder"):
        check_checkpoints(read())


def test_a_stage_is_typed_by_number_or_name():
    stages = ["reached", "gripped", "lifted", "Placed"]
    typed = ["0", "none", "f", "1", "GRIPPED", "placed", "s"]
    assert [stage(text, stages) for text in typed] == [0, 0, 0, 25, 50, 100, 100]
    with pytest.raises(ValueError, match="from 0 to 4"):
        stage("50", stages)
