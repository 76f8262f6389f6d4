"""Sheets whose rows, cells or verdicts are not what they seem at first."""

import re
import shlex

import pytest

from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.sheets.rollouts.reader import read_rollouts

WINS = {"oak": [1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1], "elm": [0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0]}
RIGHT = {"oak": (10, 12), "elm": (4, 12)}


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "sheet.csv").write_text(text)
        return tmp_path / "sheet.csv"

    return write


def counts(table):
    scores = {name: table.score[table.policy == at] for at, name in enumerate(table.policies)}
    return {name: (each.sum(), len(each)) for name, each in scores.items()}


def long(header, row):
    rows = (row(name, n, win) for name in WINS for n, win in enumerate(WINS[name], 1))
    return "\n".join([header, *rows])


def wide(header, row):
    return "\n".join([header, *map(row, range(1, 13), *WINS.values())])


def subtotals(label):
    def row(name, n, win):
        total = f"\n{label.format(name)},,{sum(WINS[name]) / 12:.2f}"
        return f"{name},{n},{win}" + total * (n == 12)

    return long("policy,trial,success", row)


def options_of(flags):
    words = shlex.split(flags)
    given = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        given.setdefault(flag[2:].replace("-", "_"), []).append(value)
    given["column"] = dict(each.split("=") for each in given.get("column", ()))
    for name, kind in (("success", str), ("progress_scale", float), ("rollouts", int)):
        given |= {name: kind(given[name][0])} if name in given else {}
    return ReadOptions(**given)


READ = {
    "subtotals": subtotals("{} total"),
    "subtotals with no label": subtotals("{}"),
    "several footers": wide("trial,oak,elm", "{},{},{}".format) + "\nMean,.8,.3\nSEM,.1,0\nCI,1,1",
    "ditto marks": long(
        "policy,trial,success", lambda p, n, w: f"{p if n == 1 else chr(0x3003)},{n},{w}"
    ),
    "versions": long("model,version,trial,success", "base,{},{},{}".format),
    "Markdown": "| Method | cups | door |\n|---|--:|--:|\n| oak | 5/6 | 5/6 |\n| elm | 1/6 | 3/6 |",
    "a sum under another name": "policy,task,successes,trials\n"
    "oak,cups,5,6\noak,door,5,6\noak,both,10,12\nelm,cups,1,6\nelm,door,3,6\nelm,both,4,12",
    "T and F": long("policy,trial,success", lambda p, n, w: f"{p},{n},{'FT'[w]}"),
}


@pytest.mark.parametrize("case", READ)
def test_a_sheet_needs_no_flag(save, case):
    assert counts(read_rollouts(save(READ[case]))) == RIGHT


OFFERED = {
    "--where stage=place": long(
        "policy,trial,stage,success",
        lambda p, n, w: f"{p},{n},grasp,{w or n % 2}\n{p},{n},place,{w}",
    ),
    "--where metric=success": long(
        "policy,trial,metric,score",
        lambda p, n, w: f"{p},{n},collision,{n % 2}\n{p},{n},success,{w}",
    ),
    "--success Y": long(
        "policy,trial,result", lambda p, n, w: f"{p},{n},{'Y' if w else 'NT'[n % 2]}"
    ),
    "--progress-scale 3": long("policy,trial,score", lambda p, n, w: f"{p},{n},{3 * w}"),
    "--policy oak --policy elm": wide("trial,x,oak,elm", "{0},0.3{0},{1},{2}".format),
}


@pytest.mark.parametrize("flags", OFFERED)
def test_a_refusal_offers_the_flag_that_gives_the_right_answer(save, flags):
    with pytest.raises(TableError, match=re.escape(flags)):
        read_rollouts(path := save(OFFERED[flags]))
    assert counts(read_rollouts(path, options_of(flags))) == RIGHT


@pytest.mark.parametrize("header", ["step", "frame_index"])
def test_the_steps_of_an_episode_are_no_rollouts(save, header):
    def steps(name, n, win):
        return "\n".join(f"{name},{n},{step},{win and step == 7:d}" for step in range(8))

    with pytest.raises(TableError, match=f"a row for each {header} of an episode"):
        read_rollouts(save(long(f"policy,episode,{header},success", steps)))


def test_stages_that_were_run_apart_are_rollouts(save):
    text = long("policy,trial,stage,success", "{0},{1},grasp,0\n{0},{1},place,{2}".format)
    assert counts(read_rollouts(save(text))) == {"oak": (10, 24), "elm": (4, 24)}


@pytest.mark.parametrize("header", ["rater", "attempt"])
def test_a_trial_that_was_rated_or_tried_twice_is_one_scene(save, header):
    text = long(f"policy,trial,{header},success", "{0},{1},1,{2}\n{0},{1},2,0".format)
    assert len(set(read_rollouts(save(text)).scene)) == 12


def test_a_column_of_failures_is_not_read_as_successes(save):
    path = save(long("policy,trial,failed", lambda p, n, w: f"{p},{n},{1 - w}"))
    with pytest.raises(TableError, match="--success 0"):
        read_rollouts(path, options_of("--column score=failed"))
    assert counts(read_rollouts(path, options_of("--column score=failed --success 0"))) == RIGHT


def test_running_totals_are_refused(save):
    text = long("policy,successes,episodes", lambda p, n, _: f"{p},{sum(WINS[p][:n])},{n}")
    with pytest.raises(TableError, match="running total"):
        read_rollouts(save(text))


def test_timeouts_beside_successes_and_failures_are_not_lost(save):
    path = save("policy,successes,failures,timeouts\noak,10,1,1\nelm,4,1,7")
    with pytest.raises(TableError, match=r"'timeouts' may count.*--rollouts"):
        read_rollouts(path)
    assert counts(read_rollouts(path, options_of("--rollouts 12"))) == RIGHT
    assert counts(read_rollouts(path, options_of("--column failures=failures")))["elm"] == (4, 5)


def test_whole_numbers_may_be_percentages_or_successes(save):
    path = save("method,cups,door\noak,40,30\nelm,20,10")
    with pytest.raises(TableError, match="--progress-scale 100 or --progress-scale 50"):
        read_rollouts(path, ReadOptions(rollouts=50))
    for scale, successes in ((100, 35), (50, 70)):
        table = read_rollouts(path, ReadOptions(rollouts=50, progress_scale=scale))
        assert counts(table)["oak"] == (successes, 100)


def test_fractions_that_may_be_totals_say_how_they_were_read(save):
    path = save("policy,seed,success\noak,0,5/6\noak,1,5/6\nelm,0,1/6\nelm,1,3/6")
    assert "--column successes=success" in read_rollouts(path).warnings[0]
    assert counts(read_rollouts(path, options_of("--column successes=success"))) == RIGHT


def test_the_answer_says_how_policies_were_paired(save):
    table = read_rollouts(save(long("policy,trial,success", "{},{},{}".format)))
    assert table.read_as["scenes"].endswith("paired by trial")


def wins_of_oak(path, flags):
    rows = read_comparisons(path, options_of(flags))
    oak = rows.policies.index("oak")
    return int((((rows.a == oak) * 2 - 1) * rows.outcome > 0).sum())


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("winner,loser,wins\noak,elm,2\nelm,oak,1", "--column count=wins"),
        (
            "policy_a,policy_b,left,right,winner\noak,elm,oak,elm,left\noak,elm,elm,oak,right",
            "--column policy_a=left --column policy_b=right",
        ),
    ],
)
def test_a_table_of_comparisons_is_not_misread(save, text, flags):
    with pytest.raises(TableError, match=flags):
        read_comparisons(path := save(text))
    assert wins_of_oak(path, flags) == 2


def test_wins_that_are_listed_from_both_sides_are_refused(save):
    pairs = [("oak", "elm", 7, 3), ("oak", "ash", 8, 2), ("elm", "ash", 6, 4)]
    rows = [f"{a},{b},{x},{y}\n{b},{a},{y},{x}" for a, b, x, y in pairs]
    with pytest.raises(TableError, match="would count twice"):
        read_comparisons(save("\n".join(["policy_a,policy_b,wins_a,wins_b", *rows])))
