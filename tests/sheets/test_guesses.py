"""Sheets that a careless reader gets wrong: repeats, crashes, settings, spare columns and paths."""

import json
import random
import re
import shlex

import pandas as pd
import pytest

from robot_arena.sheets.rollouts.reader import read_rollouts
from robot_arena.stats import ReadOptions, TableError, compare
from tests.sheets.test_rollouts import counts, inspect_robots, lerobot, vla_eval

WINS = {"oak": [1] * 14 + [0, 1], "elm": [0] * 11 + [1] * 5}
RIGHT = {"oak": (15, 16), "elm": (5, 16)}


@pytest.fixture
def save(tmp_path):
    def write(content, name="sheet.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


def long(**columns):
    rows = [(name, n, win) for name in WINS for n, win in enumerate(WINS[name])]
    return pd.DataFrame(rows, columns=["policy", "trial", "success"]).assign(**columns)


def own(policy):
    return long().query("policy == @policy").drop(columns="policy")


def offered(table):
    """The options that the first flags of the refusal stand for."""
    with pytest.raises(TableError) as refusal:
        compare(table)
    words = shlex.split(re.search(r"--.*?(?=\. |\.?$)", str(refusal.value))[0])
    flags = list(zip(words[::2], words[1::2], strict=True))
    column = dict(value.split("=") for flag, value in flags if flag == "--column")
    return ReadOptions(column=column, policy=[v for flag, v in flags if flag == "--policy"])


def repeats(scene, again, scenes=12, times=3):
    draw = random.Random(0)
    rows = [
        (p, s, t, draw.random() < 0.5) for p in WINS for t in range(times) for s in range(scenes)
    ]
    return pd.DataFrame(rows, columns=["policy", scene, again, "success"])


def scenes_in(table, **options):
    return len(set(read_rollouts(table, ReadOptions(**options)).scene))


@pytest.mark.parametrize(
    ("scene", "again"),
    [
        *((name, "seed") for name in ("round", "init_state", "layout", "episode", "trial", "spot")),
        ("scene_id", "trial"),
        ("seed", "trial"),
        ("episode", "repeat"),
        ("episode", "policy_seed"),
        ("arrangement", "rep"),
    ],
)
def test_a_scene_is_one_draw_whatever_its_column_is_called(scene, again):
    frame = repeats(scene, again)
    wide = frame.pivot_table("success", [scene, again], "policy").reset_index()
    assert scenes_in(frame) == scenes_in(wide, policy=list(WINS)) == 12
    assert scenes_in(frame, column={"scene": ""}) == 36


def test_a_seed_that_recurs_behind_numbered_episodes_is_the_scene():
    assert scenes_in(repeats("seed", "episode").assign(episode=[*range(36)] * 2)) == 12


def test_the_seed_of_a_whole_run_and_a_count_that_starts_again_make_no_repeats():
    assert scenes_in(repeats("episode", "seed").assign(episode=[*range(36)] * 2)) == 36
    assert scenes_in(repeats("trial", "object")) == 36
    assert scenes_in(repeats("trial", "scene")) == 36


def test_equal_policies_get_no_false_best_from_three_seeds_a_scene():
    draw, named = random.Random(1), 0
    for _ in range(60):
        chances = {(p, s): draw.betavariate(0.2, 0.2) for p in WINS for s in range(20)}
        rows = [(*key, n, draw.random() < p) for key, p in chances.items() for n in range(3)]
        frame = pd.DataFrame(rows, columns=["policy", "episode", "seed", "success"])
        named += compare(frame).best is not None
    assert named <= 3


LOST = [True] * 11 + [False] * 5
UNKNOWN = {
    "empty": long().assign(success=[*WINS["oak"], *[None] * 11, *[1] * 5]),
    "an error": long(error=[""] * 16 + ["connection lost" * lost for lost in LOST]),
    "a flag": long(crashed=[False] * 16 + LOST),
    "a status": long(status=["ok"] * 16 + ["error" if lost else "ok" for lost in LOST]),
    "a word": long().assign(success=[*WINS["oak"], *["crash"] * 11, *[1] * 5]),
    "wide": pd.DataFrame({"oak": WINS["oak"], "elm": [None] * 11 + [1] * 5}),
    "totals": pd.DataFrame(
        {"policy": ["oak", "elm", "elm"], "successes": [15, 5, None], "n": [16, 5, 11]}
    ),
}


@pytest.mark.parametrize("case", UNKNOWN)
def test_what_is_unknown_decides_nothing_until_it_is_settled(case):
    table = UNKNOWN[case]
    (doubt,) = read_rollouts(table).doubts
    assert doubt.cause.startswith("11 of elm's 16 rollouts")
    assert (compare(table).best, counts(compare(table))["elm"]) == (None, (5, 5))
    assert (compare(table, empty="fail").best, counts(compare(table, empty="fail"))) == (
        "oak",
        RIGHT,
    )
    assert not read_rollouts(table, ReadOptions(empty="skip")).doubts


def test_a_best_that_holds_either_way_is_named():
    assert compare(long().assign(success=[*WINS["oak"], None, *WINS["elm"][1:]])).best == "oak"


def test_an_error_that_is_a_distance_is_no_crash():
    assert counts(compare(long(error=[0.01 * n for n in range(32)]))) == RIGHT


def test_a_column_that_splits_a_policys_rows_is_a_condition():
    frame = long(place=["P10", "P2"] * 16, rig="left", reward=[0, 1] * 16, note=["a", "b"] * 16)
    table = read_rollouts(frame)
    assert {name: list(each.names) for name, each in table.conditions.items()} == {
        "place": ["P2", "P10"]
    }
    assert table.read_as["unused"] == ["rig", "reward", "note"]
    assert list(read_rollouts(frame, ReadOptions(by=["Note"])).conditions) == ["note", "place"]


def test_where_keeps_the_rows_that_match(save):
    file = save(pd.concat([long(horizon=8), long(horizon=32, success=0)]))
    assert counts(compare(file, options=ReadOptions(where=["Horizon=8.0"]))) == RIGHT
    assert compare(file, options=ReadOptions(where=["horizon=8", "horizon=32"])).rollouts == 64
    with pytest.raises(TableError, match=r"matches --where. Its horizon is '8', '32'"):
        compare(file, options=ReadOptions(where=["horizon=9"]))
    with pytest.raises(TableError, match=r"no 'speed' \(--where\) column"):
        compare(file, options=ReadOptions(where=["speed=9"]))


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("duration_s", "seconds"),
        ("Time (s)", "seconds"),
        ("eval.seconds", "seconds"),
        ("Eval.Duration S", "seconds"),
        ("step", "steps"),
        ("episode_length", "steps"),
    ],
)
def test_a_time_is_read_as_one_and_never_as_a_score(header, unit):
    frame = long(**{header: range(10, 42)})
    table = read_rollouts(frame)
    assert (table.time_unit, table.time.tolist(), table.policies) == (
        unit,
        [*range(10, 42)],
        ("elm", "oak"),
    )
    if header != "step":
        with pytest.raises(TableError, match=r"lower is better.*--column '?seconds="):
            compare(frame, options=ReadOptions(column={"score": header}))


def test_each_policy_may_have_its_own_column_of_times():
    frame = pd.DataFrame(
        {"oak_success": [1, 1], "elm_success": [1, 0], "elm_time": [9, 8], "oak_time": [3, 4]}
    )
    assert read_rollouts(frame).time.tolist() == [3, 9, 4, 8]


def test_failure_reasons_are_kept():
    table = read_rollouts(long(failure_mode=lambda f: f.success.map({0: "dropped it", 1: ""})))
    assert (list(table.failure.names), (table.failure.codes == 0).sum()) == (["dropped it"], 12)
    assert not table.doubts


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(WINS).assign(gripper_ok="yes", **{"reset?": 1}),
        pd.DataFrame(
            {"n": [16], "oak_successes": [15], "elm_successes": [5], "delta_successes": [-10]}
        ),
        pd.DataFrame({"checkpoint": ["9k", "2k"], "model": [*WINS], "successes": [15, 5], "n": 16}),
        long(task=["sum", "all"] * 16),
        long(task=["sum", "stack"] * 16).drop(columns="trial"),
        long(lift_success=1).rename(columns={"success": "place_success"}).iloc[:, [0, 1, 3, 2]],
    ],
)
def test_notes_differences_and_stages_are_not_policies(table):
    assert counts(compare(table)) == RIGHT


@pytest.mark.parametrize(
    "table",
    [
        long(joints=[[0, 1]] * 32, config="x" * 2000),
        long(task="tidy", task_id=range(32)),
        pd.DataFrame({"step": range(16), **WINS}),
    ],
)
def test_other_columns_do_no_harm(table):
    assert (counts(result := compare(table)), result.best) == (RIGHT, "oak")


def test_a_setting_or_a_mean_is_no_time():
    assert list(read_rollouts(long(num_steps=[5, 10] * 16)).conditions) == ["num_steps"]
    totals = {"policy": [*WINS], "successes": [15, 5], "n": [16, 16], "seconds": [9.5, 12]}
    assert read_rollouts(totals).time is None


def test_a_column_in_other_words_is_asked_about():
    frame = pd.DataFrame(WINS).assign(daylight=["yes", "no"] * 8)
    assert counts(compare(frame, options=offered(frame))) == RIGHT


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(WINS).assign(lights_on=[1, 1, 0, 1] * 4),
        pd.DataFrame({"Clutter": [0, 1] * 8, **WINS}),
        pd.DataFrame(WINS).assign(seed=range(16), lamp_off=[1, 0, 0, 1] * 4),
        pd.DataFrame(WINS).assign(new_table=[0] * 8 + [1] * 8),
        pd.DataFrame({"blinds": [0, 1] * 8, "trial": range(16), **WINS}),
    ],
)
def test_a_yes_or_no_about_the_scene_is_asked_about_and_is_then_a_condition(frame):
    assert counts(compare(frame, options=(options := offered(frame)))) == RIGHT
    assert len(read_rollouts(frame, options).conditions) == 1


@pytest.mark.parametrize(
    "names", [("act", "diffusion_policy", "pi0"), ("base", "aug_on", "aug_off")]
)
def test_ordinary_names_of_policies_need_no_flag(names):
    assert set(counts(compare(dict.fromkeys(names, WINS["oak"])))) == set(names)


@pytest.mark.parametrize("header", ["video", "Video URL", "uuid"])
def test_a_video_that_several_people_rated_is_one_rollout(header):
    once = long(**{header: [f"run{n}.mp4" for n in range(32)]}).drop(columns="trial")
    ratings = pd.concat([once.assign(rater=name) for name in ("ann", "bo", "cy")])
    assert counts(compare(once)) == counts(compare(ratings)) == RIGHT
    ratings.iloc[0, 1] = 0
    assert counts(compare(ratings))["oak"] == (pytest.approx(15 - 1 / 3, abs=1e-3), 16)
    assert counts(compare(once.assign(rater=["ann", "bo"] * 16))) == RIGHT


def test_a_video_in_several_rows_is_one_scene():
    once = long(video=[f"run{n}.mp4" for n in range(32)]).drop(columns="trial")
    assert scenes_in(pd.concat([once, once.assign(success=1)])) == 32
    assert read_rollouts(once.assign(video=["yes", "no"] * 16)).scene is None


def test_items_of_a_total_are_progress():
    frame = pd.DataFrame({"model": [*WINS] * 2, "placed_items": [6, 1, 3, 2], "total_items": 6})
    assert counts(compare(frame)) == {"oak": (1.5, 2), "elm": (0.5, 2)}


def test_rates_are_totals_once_their_number_is_given():
    long_form = {"policy": [*WINS], "success_rate": [15 / 16, 5 / 16]}
    wide = {"task": ["a", "b"], "oak": ["100%", "87.5%"], "elm": ["50%", "12.5%"]}
    paper = {"policy": [*WINS], "a": [1, 0.5], "b": [0.875, 0.125]}
    for table, size in ((long_form, 16), (wide, 8), (paper, 8)):
        assert counts(compare(table, options=ReadOptions(rollouts=size))) == RIGHT


def test_files_of_one_checkpoint_are_its_settings(save):
    assert counts(compare([save(own(p).assign(ckpt="last"), f"{p}.csv") for p in WINS])) == RIGHT


def test_stages_under_any_name_are_asked_about(save):
    stages = {p: own(p).rename(columns={"success": "seated"}) for p in WINS}
    files = [
        save(frame.assign(held=1).iloc[:, [0, 2, 1]], f"{p}.csv") for p, frame in stages.items()
    ]
    with pytest.raises(TableError, match="stages of one rollout, add --column score=seated"):
        compare(files)
    assert counts(compare(files, options=ReadOptions(column={"score": "seated"}))) == RIGHT


@pytest.mark.parametrize("path", ["{p}/{t}/results.csv", "{t}/{p}.csv"])
def test_folders_of_tasks_are_not_policies(save, path):
    def files(*tasks):
        halves = ((p, t, own(p)[at::2]) for p in WINS for at, t in enumerate(tasks))
        return [save(frame, path.format(p=p, t=t)) for p, t, frame in halves]

    result = compare(files("open_door", "stack"))
    assert (counts(result), {line.task for line in result.tasks}) == (RIGHT, {"open_door", "stack"})
    options = offered(unclear := files("mugs", "towels"))
    if path.startswith("{t}"):
        options = ReadOptions(column={"policy": "path2", "task": "path1"})
    assert counts(compare(unclear, options=options)) == RIGHT


def test_a_task_in_every_runs_name_makes_no_task(save):
    files = [save(own(p), f"{p}_pick_cube/{step}/log.csv") for p in WINS for step in (10, 20)]
    assert counts(compare(files))["oak_pick_cube/20"] == RIGHT["oak"]


def test_shards_count_once_with_or_without_their_merged_file(save):
    shards = [save(own(p)[at::2], f"{p}/shard{at}.csv") for p in WINS for at in range(2)]
    merged = [save(own(p), f"{p}/all.csv") for p in WINS]
    assert counts(compare(shards)) == counts(compare(shards + merged)) == RIGHT


def judged(policy, verdicts, **scores):
    log = inspect_robots(policy)
    log["samples"] = [
        {"scene_id": n, "epochs": [{"success_at_end": 0.0, **scores}], "operator_judgements": [v]}
        for n, v in enumerate(verdicts)
    ]
    return log


def test_a_persons_verdicts_are_the_scores_and_a_missing_one_is_unknown(save):
    logs = [save(judged(p, ["ny"[win] for win in WINS[p]]), f"{p}.json") for p in WINS]
    assert counts(compare(logs)) == RIGHT
    save(judged("elm", [None] * 11 + ["y"] * 5, operator=0.0), "elm.json")
    assert (compare(logs).best, counts(compare(logs))["elm"]) == (None, (5, 5))
    save(judged("elm", [None] * 16), "elm.json")
    with pytest.raises(TableError, match="scored in different ways"):
        compare(logs)


def test_a_distance_is_no_progress(save):
    log = inspect_robots("oak")
    for sample in log["samples"]:
        sample["epochs"] = [{"min_distance_to_goal": 0.02}, {"min_distance_to_goal": 0.4}]
    with pytest.raises(TableError, match="lower is better"):
        compare(save(log, "log.json"))


def test_logs_from_different_robots_are_pointed_out(save):
    logs = [save(inspect_robots(p, max_steps=n), f"{p}.json") for p, n in (("oak", 9), ("elm", 90))]
    assert "different max_steps" in compare(logs).warnings[0]


def test_tasks_that_share_an_instruction_stay_apart(save):
    log = vla_eval("oak")
    episodes = [
        e | {"task_idx": n} for n, task in enumerate(log["tasks"]) for e in task["episodes"]
    ]
    table = read_rollouts(save({"tasks": [{"task": "tidy", "episodes": episodes}]}, "oak.json"))
    assert table.tasks == ("tidy 0", "tidy 1")


def test_lerobots_log_may_be_under_a_key_and_identifies_no_scene(save):
    logs = {p: lerobot(p) for p in WINS}
    for name, log in logs.items():
        log["per_task"] = [{"task_id": 0, "metrics": {"successes": WINS[name]}}]
    result = compare([save({"run": log}, f"{p}/eval_info.json") for p, log in logs.items()])
    assert counts(result) == RIGHT
    assert "every episode is taken for a new one" in result.warnings[0]


def test_the_answer_says_what_was_read_as_what():
    read_as = compare(long(notes="").rename(columns={"policy": "ckpt"})).read_as
    assert (read_as["layout"], read_as["unused"]) == ("a row a rollout", ["notes"])
    assert read_as["columns"] == {"policy": "ckpt", "score": "success", "episode": "trial"}


@pytest.mark.parametrize("name", ["export.csv", "export.parquet"])
def test_an_export_of_the_first_release_keeps_its_question_and_its_long_task(save, tmp_path, name):
    frame = long(
        task="tidy up " * 200 + "now", cycle_rounds=1, budget=90, margin=0.1, confidence=0.9
    )
    frame = frame.assign(round=frame.trial + 1, cycle=frame.trial + 1, baseline="")
    frame = frame.rename(columns={"success": "score"}).sort_values("round")
    getattr(frame, f"to_{name[7:]}")(tmp_path / name, index=False)
    result = compare(tmp_path / name)
    assert (counts(result), result.budget, result.margin) == (RIGHT, 90, 0.1)
    assert len(result.tasks[0].task) == 1603
