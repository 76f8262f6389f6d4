import shutil

import pytest

from robot_arena.evaluator.answers import stage
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.file import read_experiment, which_experiment
from robot_arena.experiments.series import NothingNew, next_challenge, with_fingerprints
from tests.serving.test_finding import copy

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


@pytest.fixture(autouse=True)
def checkpoints(tmp_path):
    for step, example in (("20000", 4000), ("3000", 1000), ("100", 250)):
        copy(tmp_path / "out" / step, example)


def test_numbers_are_names_and_each_kind_of_policy_is_told_apart(read, tmp_path):
    (tmp_path / "last").symlink_to("out/100")
    openpi = "{URL: 'ws://127.0.0.1:9', openpi-config: ALOHA}"
    file = read(policies=f"{{1: last, 2: pi0, 3: {openpi}}}", Baseline="2", tasks="wipe")

    assert (file.request.name, file.request.baseline, *file.sources) == ("pick", "2", "1")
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
        ({"policies": "[a, b]"}, "policies: give lines of .* `station: manual`"),
        ({"policies": "{a: 'gpu:8000', b: x}"}, "policies: a: url: must look like ws://"),
        ({"policies": "{a: {lerobot: x, pyton: y}, b: x}"}, "policies: a: unknown key 'pyton'"),
        ({"policies": "{a: {policy: x, python: y}, b: x}"}, "python does not go with policy"),
        ({"tasks": "[a, {open: the drawer}]"}, "tasks: 2: unknown key 'open'.*colon in quotes"),
        ({"tasks": "[{instruction: a, stages: [on, On]}]"}, "tasks: 1: .*each.* once"),
        ({"tasks": "\n  - pick up block #2"}, "line 4: YAML would drop the #"),
        ({"tasks": "\n  - instruction: pick up block # 2"}, "line 4: YAML would drop the #"),
        ({"tasks": "\n  stack\n  wipe"}, "lines 4 to 5 would be read as one"),
        ({"tasks": "\n  - stack\n    wipe"}, "lines 4 to 5 would be read as one"),
        ({"goal": "No worse", "baseline": "old"}, "the goal no_worse needs a `margin`"),
        ({"goal": "at_least", "threshold": "90"}, "threshold: .* 0.95 for 95%"),
        ({"goal": "cheapest"}, "goal: .*beats_baseline"),
        ({"series": "nightly"}, "series: must be true or false"),
        ({"latency": "slow"}, "policies: old: latency"),
        ({"policies": "{a: out/10, b: x}"}, "policies: a: there is no folder"),
        ({"policies": "{a: 'nowhere/*', b: x}"}, "policies: a: no folder matches"),
        ({"policies": "{a: {lerobot: out/100, execution: rtc}, b: x}"}, "policies: a: .*rtc"),
        ({"policies": "{a: {function: 'nowhere:act'}, b: x}"}, "a: .*no module nowhere"),
        ({"policies": "{a: {command: [sh]}, b: x}"}, "a: a command needs `station: manual`"),
        ({"policies": "{'s*': 'out/*', s100: x}"}, "s100 is given twice"),
        ({"station": "manual"}, "policies: give a list of names, or"),
        ({"station": "manual", "policies": "[a, a]"}, "policies: name each once"),
        ({"station": "manual", "policies": "{a: {command: sh -c}}"}, "a: command: must be a list"),
        ({"station": "manual", "policies": "{a: {command: [sh, '{tsk}']}}"}, "{tsk} is misspelt"),
        ({"tasks": "[{instruction: 'get {cup}', scenes: {x: [1]}}]"}, "tasks: 1: .*{cup}"),
        ({"tasks": "[Stack, stack]"}, "name each task once"),
    ],
)
def test_a_mistake_is_named(read, keys, message):
    with pytest.raises(EvaluationError, match=message):
        read(**keys)


def test_settings_and_a_pattern_give_a_policy_each(read, tmp_path):
    policies = """
  step-*: out/*
  quick: {lerobot: out/100, execution: overlap, rows: 5, latency: measured}
  served: {url: 'ws://127.0.0.1:9', execution: overlap, blend: 2}"""
    request = read(policies=policies, latency="0.3", max_seconds="20", seed="7").request

    assert [(e.name, e.step, e.settings(), e.latency) for e in request.policies] == [
        ("step-100", 100, {}, 0.3),
        ("step-3000", 3000, {}, 0.3),
        ("step-20000", 20000, {}, 0.3),
        ("quick", 100, {"execution": "overlap", "rows": 5}, "measured"),
        ("served", None, {"execution": "overlap", "blend": 2}, 0.3),
    ]
    assert request.policies[0].source == {"lerobot": str(tmp_path / "out" / "100")}
    assert (request.max_seconds, request.seed) == (20, 7)


def test_a_checkpoint_that_is_being_written_is_left_for_next_time(read, tmp_path):
    def first_challenge():
        return next_challenge(
            with_fingerprints(read(policies="{'s*': 'out/*'}", series="yes")), None
        )

    for step in ("3000", "20000"):
        whole = (weights := next(tmp_path.glob(f"out/{step}/**/model.safetensors"))).read_bytes()
        weights.write_bytes(whole[:-1])
    with pytest.raises(NothingNew, match="The champion is s100"):
        first_challenge()
    first, second = read(policies="{'s*': 'out/*'}", series="yes").notes[:2]
    assert first.startswith("Left out: ") and "3000" in first and "20000" in second
    weights.write_bytes(whole)

    request = first_challenge().request
    assert (request.baseline, [e.name for e in request.policies]) == ("s100", ["s100", "s20000"])
    shutil.rmtree(tmp_path / "out")
    assert which_experiment(tmp_path / "pick.yaml")[0] == "pick"


def test_a_stage_is_typed_by_number_or_name():
    stages = ["reached", "gripped", "lifted", "Placed"]
    typed = ["0", "none", "f", "1", "GRIPPED", "placed", "s"]
    assert [stage(text, stages) for text in typed] == [0, 0, 0, 25, 50, 100, 100]
    with pytest.raises(ValueError, match="from 0 to 4"):
        stage("50", stages)
