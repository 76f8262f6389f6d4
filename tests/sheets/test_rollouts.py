import json

import pandas as pd
import pytest

from robot_arena.stats import ReadOptions, TableError, compare

# Each layout below holds these rollouts: oak wins 3 of 4, and elm 1 of 4.
RIGHT = {"oak": (3, 4), "elm": (1, 4)}
SCENES = [("cups", 1, 1, 0), ("cups", 2, 1, 1), ("door", 1, 0, 0), ("door", 2, 1, 0)]


def lines(header, *patterns):
    rows = (p.format(task=t, n=n, oak=oak, elm=elm) for t, n, oak, elm in SCENES for p in patterns)
    return "\n".join([header, *rows]) + "\n"


LONG = lines("Task,Trial,Checkpoint,Success", "{task},{n},oak,{oak}", "{task},{n},elm,{elm}")
WIDE = lines("task,oak,elm", "{task},{oak},{elm}")


@pytest.fixture
def save(tmp_path):
    def write(content, name="sheet.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


def counts(result):
    return {p.policy: (round(p.mean * p.rollouts, 6), p.rollouts) for p in result.policies}


def columns(**given):
    return ReadOptions(column=given)


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        LONG.replace(",1\n", ",Yes\n").replace(",0\n", ",fail\n"),
        "Friday's trials\n\n" + LONG.replace(",", ";"),
        LONG + "Total,,,4\n",
        lines(
            "policy,task,trial,ckpt,success", "act,{task},{n},oak,{oak}", "act,{task},{n},elm,{elm}"
        ),
        WIDE,
        lines("task,oak,elm,result", "{task},{oak},{elm},oak"),
        WIDE + "Mean,0.75,0.25\n",
        lines("task,trial,oak,elm,time (s),notes", "{task},{n},{oak},{elm},12.5,fine"),
        lines("task,oak_success,elm_success,oak_time,elm_time", "{task},{oak},{elm},0.5,9"),
        lines("task,Success (oak),Success (elm),result", "{task},{oak},{elm},close"),
        lines("task,policy_a,policy_b,success_a,success_b", "{task},oak,elm,{oak},{elm}"),
        lines(
            "task,policy_a,policy_b,preference,progress_a,progress_b",
            "{task},elm,oak,B,{elm},{oak}",
        ),
        "task,policy,trial 1,trial 2\ncups,oak,1,1\ncups,elm,0,1\ndoor,oak,0,1\ndoor,elm,0,0\n",
    ],
)
def test_paired_layouts_give_one_result(text, save):
    result, expected = compare(save(text)), compare(save(LONG, "long.csv"))
    assert counts(result) == RIGHT
    assert (result.test, result.pairs, result.tasks) == (
        "exact sign test",
        expected.pairs,
        expected.tasks,
    )


@pytest.mark.parametrize(
    "text",
    [
        "task,method,successes,trials\ncups,oak,2,2\ncups,elm,1,2\ndoor,oak,1,2\ndoor,elm,0,2\n",
        "policy,success,n\noak,3,4\nelm,1,4\nTotal,4,8\n",
        "policy,successes,failures\noak,3,1\nelm,1,3\n",
        "policy,success,failures\noak,3,1\nelm,1,3\n",
        "policy,success rate (%),episodes\noak,75,4\nelm,25,4\n",
        "policy,success,episodes\noak,0.75,4\nelm,0.25,4\n",
        "policy,success\noak,3/4\nelm,1/4\n",
        "policy,success,count\noak,yes,3\noak,no,1\nelm,yes,1\nelm,no,3\n",
        "task,oak,elm\ncups,2/2,1/2\ndoor,1/2,0/2\noverall,3/4,1/4\n",
        "task,trials,oak,elm\ncups,2,2,1\ndoor,2,1,0\n",
        "task,oak_successes,oak_trials,elm_successes,elm_trials\ncups,3,4,1,4\n",
        "policy,cups,door,total\noak,2/2,1/2,3/4\nelm,1/2,0/2,1/4\n",
    ],
)
def test_totals_are_unpaired_and_take_no_budget(text, save):
    result = compare(file := save(text))
    assert (counts(result), result.test) == (RIGHT, "Barnard's exact test")
    with pytest.raises(TableError, match="in which order"):
        compare(file, budget=100)


@pytest.mark.parametrize(
    ("text", "words", "settled"),
    [
        (
            LONG.replace("Success", "arm_verdict"),
            "--column score=arm_verdict",
            {"options": columns(score="arm_verdict")},
        ),
        (
            LONG.replace("Checkpoint", "Net"),
            "--column policy=Net",
            {"options": columns(policy="Net")},
        ),
        (
            LONG.replace(",1\n", ",S\n").replace(",0\n", ",D\n"),
            "Row 2: .* 'S', 'D'.*--success S;",
            {"success": "s"},
        ),
        (
            LONG.replace(",1\n", ",100\n"),
            "Row 2: .*--progress-scale 100",
            {"options": ReadOptions(progress_scale=100)},
        ),
        (LONG.replace(",0\n", ",\n"), "3 of elm's 4 .*--empty fail", {"empty": "fail"}),
        (
            lines("oak,elm,force", "{oak},{elm},7"),
            "Row 2: force '7' is above 1",
            {"policies": ["oak", "elm"]},
        ),
        (
            "policy,success,n\noak,1,2\noak,0.5,2\nelm,0,2\nelm,0.5,2\n",
            "--column rollouts=n",
            {"options": columns(rollouts="n")},
        ),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(text, words, settled, save):
    with pytest.raises(TableError, match=words):
        compare(file := save(text))
    assert counts(compare(file, **settled)) == RIGHT


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LONG + "door,3,oak,maybe\n", "Row 10: Success 'maybe' is not a score"),
        (LONG + "door,3,oak,-1\n", "Row 10: Success '-1' is not between 0 and 1"),
        (LONG + "door,3,,1\n", "Row 10: Checkpoint is empty"),
        (LONG + ",3,oak,1\n", "Row 10: Task is empty"),
        (WIDE + "door,1,ys\n", "Row 6: elm 'ys' is not a score"),
        ("task,oak,elm,Oak\ncups,1,0,1\n", "more than one column for 'oak'"),
        ("policy,score\n", "no rows below its header"),
        ("policy,score\noak,\n", "every score is empty"),
        (
            "policy,successes,trials\noak,5,4\n",
            "Row 2: successes '5' is more than the row",
        ),
        ("policy,success_rate\noak,0.5\n", "Totals need the number of rollouts"),
        ("policy,success_rate,n\noak,0.6,4\n", "Row 2: .* no whole number of successes in 4"),
        ("policy,successes,n\noak,1,5000000\nelm,1,9\n", "over the limit"),
        ("policy_a,policy_b,score_a,score_b\n,elm,1,0\n", "Row 2: policy_a is empty"),
        ("winner,loser\noak,elm\n", "arena rank"),
        ("policy_a,policy_b,preference\noak,elm,A\noak,ash,A\n", "arena rank"),
        (lines("arm,grasped,lifted", "{task},{oak},{elm}"), "--column policy=arm"),
    ],
)
def test_bad_sheets_are_refused_with_the_cause(text, words, save):
    with pytest.raises(TableError, match=words):
        compare(save(text))


@pytest.mark.parametrize(("header", "field"), [("attempts", "rollouts"), ("count", "count")])
def test_a_number_beside_a_rollout_is_not_taken_for_a_total(header, field, save):
    rows = "{task}{n},{n},oak,{oak},3", "{task}{n},{n},elm,{elm},2"
    file = save(
        lines(f"task,{'trial' if field == 'count' else 'x'},policy,success,{header}", *rows)
    )
    with pytest.raises(TableError, match=f"may say how many .* --column {field}="):
        compare(file)
    assert counts(compare(file, options=columns(**{field: ""}))) == RIGHT


def test_rows_that_are_left_out_are_named(save):
    text = lines("policy,score,valid", "oak,{oak},yes", "elm,{elm},yes") + "elm,1,no\noak,,yes\n"
    result = compare(save(text))
    assert counts(result) == RIGHT
    assert "row 10 of" in result.warnings[0]
    assert "row 11 of" in result.warnings[1]


def test_a_task_that_may_be_a_typing_error_is_pointed_out():
    result = compare({"task": ["cups"] * 9 + ["cpus"], "oak": [1] * 10, "elm": [0] * 10})
    assert result.warnings[0].startswith("The task 'cpus' has only 2 of the rollouts")


def test_codes_can_be_worth_part_of_a_success():
    result = compare({"policy": ["oak"] * 4, "grade": list("SPPX")}, success="S,P=0.5")
    assert counts(result) == {"oak": (2, 4)}
    assert result.warnings == ("These codes were read as failures: 'X'.",)


def test_column_picks_one_of_two_measures(save):
    file = save(lines("oak_success,elm_success,oak_progress,elm_progress", "0,0,{oak},{elm}"))
    assert counts(compare(file))["oak"] == (0, 4)
    assert counts(compare(file, options=columns(score="progress"))) == RIGHT


def test_a_counted_comparison_is_that_many_scenes(save):
    result = compare(save("policy_a,policy_b,preference,count\noak,elm,A,30\noak,elm,B,5\n"))
    assert (result.best, counts(result)) == ("oak", {"oak": (30, 35), "elm": (5, 35)})


def test_seeds_that_replay_the_same_episodes_count_once():
    episodes = [(1, 0)] * 7 + [(0, 1)] * 3 + [(1, 1), (0, 0)] * 5
    rows = [(seed, n, *scores) for seed in range(5) for n, scores in enumerate(episodes)]
    frame = pd.DataFrame(rows, columns=["seed", "episode", "oak", "elm"])
    result = compare(frame)
    assert (result.best, counts(result)) == (None, {"oak": (12, 20), "elm": (8, 20)})
    assert "replays" in result.warnings[0]
    frame["episode"] = (frame["episode"] + frame["seed"]) % 20
    assert compare(frame).rollouts == 200


def test_a_scene_split_into_its_pairs_counts_each_rollout_once(save):
    header = "session_id,policy_a,policy_b,progress_a,progress_b"
    pairs = (
        "{task}{n},oak,elm,{oak},{elm}",
        "{task}{n},oak,ash,{oak},0",
        "{task}{n},elm,ash,{elm},0",
    )
    assert counts(compare(save(lines(header, *pairs)))) == RIGHT | {"ash": (0, 4)}


def test_round_numbers_give_the_order_of_a_sorted_sheet():
    rows = [(n, n % 2, name, int(name == "oak")) for n in range(20) for name in ("oak", "elm")]
    frame = pd.DataFrame(rows, columns=["round", "task", "policy", "score"])
    assert compare(frame.sort_values(["task", "policy"]), budget=60) == compare(frame, budget=60)


@pytest.mark.parametrize(
    "names", [("oak.csv", "elm.csv"), ("oak/eval/run.csv", "elm/eval/run.csv")]
)
def test_a_file_for_each_policy_is_named_by_its_path(names, save):
    files = [
        save(lines("task,episode,success", "{task},{n},{" + policy + "}"), name)
        for policy, name in zip(RIGHT, names, strict=True)
    ]
    assert compare(files) == compare(save(LONG))
    assert set(counts(compare([f"new={files[0]}", f"old={files[1]}"]))) == {"new", "old"}
    assert compare(dict(zip(RIGHT, files, strict=True))) == compare(files)
    with pytest.raises(TableError, match="named twice"):
        compare([files[0], f"old={files[0]}"])


def test_parquet_is_read(save, tmp_path):
    pd.read_csv(save(LONG)).astype({"Success": bool}).to_parquet(file := tmp_path / "r.parquet")
    assert compare(file) == compare(save(LONG))


def by_task(policy):
    at = 2 if policy == "oak" else 3
    return {task: [bool(s[at]) for s in SCENES if s[0] == task] for task in ("cups", "door")}


def lerobot(policy):
    entries = [
        {
            "task_group": "kitchen",
            "task_id": n,
            "metrics": {"successes": wins, "max_rewards": [3, 3]},
        }
        for n, wins in enumerate(by_task(policy).values())
    ]
    return {"per_task": entries, "overall": {}}


def lerobot_with_seeds(policy):
    log = lerobot(policy)
    for entry in log["per_task"]:
        wins = enumerate(entry["metrics"].pop("successes"))
        entry["metrics"]["per_episode"] = [
            {"episode_ix": n, "seed": n, "success": w} for n, w in wins
        ]
    return log


def lerobot_one_task(policy):
    wins = enumerate(win for wins in by_task(policy).values() for win in wins)
    return {"per_episode": [{"episode_ix": n, "success": w, "seed": 1000 + n} for n, w in wins]}


def inspect_robots(policy, **run):
    samples = [
        {
            "scene_id": f"{task}-0",
            "status": "success",
            "instruction": task,
            "epochs": [{"episode_length": 9.0, "success_at_end": float(win)} for win in wins],
        }
        for task, wins in by_task(policy).items()
    ]
    return {
        "status": "success",
        "eval": {"policy": policy, "task": "kitchen", **run},
        "samples": samples,
    }


def vla_eval(policy):
    tasks = [
        {
            "task": task,
            "episodes": [{"episode_id": n, "metrics": {"success": w}} for n, w in enumerate(wins)],
        }
        for task, wins in by_task(policy).items()
    ]
    return {"benchmark": "kitchen", "tasks": tasks}


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (lerobot, "{}/eval_info.json"),
        (lerobot, "lr=0.1/{}.json"),
        (lerobot_with_seeds, "outputs/{}/eval/eval_info.json"),
        (lerobot_one_task, "{}/eval_info.json"),
        (inspect_robots, "logs/kitchen_{}1f.json"),
        (vla_eval, "{}/kitchen_aggregate.json"),
        (vla_eval, "results/{}_aggregate.json"),
    ],
)
def test_other_tools_logs_are_paired_by_episode(log, name, save):
    result = compare([save(log(policy), name.format(policy)) for policy in RIGHT])
    assert (counts(result), result.test, result.warnings) == (RIGHT, "exact sign test", ())


def test_errors_in_logs_are_left_out_until_they_are_called_failures(save):
    crashed, aggregate = inspect_robots("oak"), vla_eval("oak")
    crashed["samples"][1] |= {"status": "error", "epochs": [{}, {}]}
    for episode in aggregate["tasks"][1]["episodes"]:
        episode |= {"metrics": {"success": False}, "failure_reason": "timeout"}
    for file in (save(crashed, "inspect.json"), save(aggregate, "oak/kitchen_aggregate.json")):
        assert counts(result := compare(file)) == {"oak": (2, 2)}
        assert "crashed" in result.warnings[0]
        assert counts(compare(file, empty="fail")) == {"oak": (2, 4)}


def test_logs_of_one_policy_name_are_not_mixed_up(save):
    def logs(key):
        made = {p: inspect_robots(p, **{key: p}) for p in RIGHT}
        return [
            save(log | {"eval": log["eval"] | {"policy": "vla"}}, f"{p}.json")
            for p, log in made.items()
        ]

    assert set(counts(compare(logs("policy_checkpoint")))) == {"vla oak", "vla elm"}
    with pytest.raises(TableError, match="differ in policy_config"):
        compare(logs("policy_config"))


@pytest.mark.parametrize("log", [{"per_task": [{}]}, {"per_task": 3}, {"eval": [], "samples": [1]}])
def test_a_damaged_log_is_refused(log, save):
    with pytest.raises(TableError, match="looks like a log of"):
        compare(save(log, "log.json"))
