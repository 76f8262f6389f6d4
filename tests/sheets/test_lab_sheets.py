"""Sheets of rollouts with the totals, merged cells and spare columns that labs add."""

import openpyxl
import pytest

from robot_arena.stats import ReadOptions, TableError, compare

SCORES = {"oak": (1, 1, 1, 0, 1, 1), "elm": (0, 1, 0, 0, 1, 0)}
RIGHT = {"oak": (5, 6), "elm": (2, 6)}


def wide(header, row):
    scenes = enumerate(zip(*SCORES.values(), strict=True), 1)
    return "\n".join([header, *(row.format(n=n, oak=a, elm=b) for n, (a, b) in scenes), ""])


def long(header, row):
    rows = (row.format(p=p, n=n, s=s) for p in SCORES for n, s in enumerate(SCORES[p], 1))
    return "\n".join([header, *rows, ""])


WIDE = wide("trial,oak,elm", "{n},{oak},{elm}")
MERGED = (
    "task,trial,oak,elm,valid\ncup,1,1,0,y\n,2,1,1,y\n,3,1,0,y\ndoor,1,0,0,y\n,2,1,1,y\n,3,1,0,y\n"
)


@pytest.fixture
def read(tmp_path):
    def compared(text, success=None, **column):
        (path := tmp_path / "sheet.csv").write_text(text)
        return compare(path, success=success, options=ReadOptions(column=column))

    return compared


def counts(result):
    return {p.policy: (round(p.mean * p.rollouts, 6), p.rollouts) for p in result.policies}


@pytest.mark.parametrize(
    "text",
    [
        WIDE + "SR (%),83%,33%\n",
        WIDE + "Avg. success,0.83,0.33\nStd dev,0.4,0.5\n",
        WIDE + ",0.83,0.33\n",
        WIDE + "Summe,5,2\n",
        WIDE.replace("\n", "\n#,yes/no,yes/no\n", 1),
        MERGED,
        wide(",oak,,elm,\ntrial,success,time,success,time", "{n},{oak},12,{elm},14"),
        long("Policy,Trial,Success (1/0)", "{p},{n},{s}"),
        wide("trial,obj_x,distractors,oak,oak collision,elm,both", "{n},0.{n},y,{oak},0,{elm},0"),
        "Method,cup,door,Total success\noak,3/3,2/3,5/6\nelm,1/3,1/3,2/6\n",
        "policy,task,1,2,3,Total,Rate\noak,a,1,1,1,3,1\noak,b,0,1,1,2,0.67\n"
        "elm,a,0,1,0,1,0.33\nelm,b,0,1,0,1,0.33\n",
        "policy,T1,T2,T3,T4,T5,T6,Success\noak,1,1,1,0,1,1,83%\nelm,0,1,0,0,1,0,33%\n",
    ],
)
def test_additions_to_a_sheet_are_not_rollouts(read, text):
    assert counts(read(text)) == RIGHT


def test_a_partial_score_in_the_last_trial_is_no_total(read):
    assert counts(read(WIDE + "7,0.5,0\n")) == {"oak": (5.5, 7), "elm": (2, 7)}


def test_a_row_that_was_left_out_still_gives_its_name_to_those_below(read):
    result = read(MERGED.replace("door,1,0,0,y", "door,1,0,0,n"))
    assert {(line.task, line.rollouts) for line in result.tasks} == {("cup", 3), ("door", 2)}


def test_a_code_of_zero_may_be_success(read):
    text = long("policy,code", "{p},{s}")
    with pytest.raises(TableError, match=r"Row 2.*exit code.*--success 0"):
        read(text)
    assert counts(read(text, "1")) == RIGHT


def test_trials_are_not_policies(read):
    assert counts(read("task,Trial 1,Trial 2,Trial 3\na,1,1,1\nb,0,1,1\n")) == {"sheet": (5, 6)}


@pytest.mark.parametrize("header", ["checkpoint", "step"])
def test_a_policys_checkpoints_are_not_pooled(read, header):
    text = long(f"policy,{header},success", "{p},10,{s}\n{p},20,0")
    right = {"oak 10": (5, 6), "elm 10": (2, 6), "oak 20": (0, 6), "elm 20": (0, 6)}
    assert counts(read(text)) == right
    assert counts(read(text, policy="policy")) == {"oak": (5, 12), "elm": (2, 12)}


def test_a_checkpoint_for_each_task_is_one_policy(read):
    assert counts(read(long("policy,task,ckpt,success", "{p},{n},{p}{n}.pt,{s}"))) == RIGHT


def test_rates_without_a_number_of_rollouts_are_questioned(read):
    text = "task,oak,elm\ncup,70%,30%\ndoor,50%,20%\n"
    with pytest.raises(TableError, match=r"success rate.*--rollouts 50.*--column rollouts="):
        read(text)
    assert read(text, rollouts="").rollouts == 4
    assert "success rate" in read("task,oak,elm\ncup,0.7,0.3\ndoor,0.5,0.2\n").warnings[0]


@pytest.mark.parametrize("header", ["trial,reached,grasped", "trial,oak_failed,elm_failed"])
def test_stages_and_failures_are_not_policies(read, header):
    with pytest.raises(TableError, match="no policy or score column"):
        read(wide(header, "{n},{oak},{elm}"))


def test_the_advice_for_a_column_of_failures_does_not_reverse_it(read):
    text = long("policy,failed", "{p},{s}")
    with pytest.raises(TableError, match=r"--column score=failed.*--success 0"):
        read(text)
    assert counts(read(text, "0", score="failed")) == {"oak": (1, 6), "elm": (4, 6)}


@pytest.mark.parametrize(("yes", "no"), ["OX", "SF"])
def test_codes_in_each_policys_column_are_listed(read, yes, no):
    text = WIDE.replace(",1", f",{yes}").replace(",0", f",{no}")
    with pytest.raises(TableError, match=f"Row 2: oak.*--success {yes}"):
        read(text)
    assert counts(read(text, yes)) == RIGHT


@pytest.mark.parametrize("field", ["policy", "task"])
def test_a_sheet_for_each_policy_or_task(tmp_path, field):
    book = openpyxl.Workbook()
    book.remove(book.active)
    if field == "policy":
        sheets = {p: [("trial", "success"), *enumerate(SCORES[p])] for p in SCORES}
    else:
        scenes = list(zip(range(6), *SCORES.values(), strict=True))
        header = ("trial", *SCORES)
        sheets = {"cup": [header, *scenes[:3]], "door": [header, *scenes[3:]]}
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(TableError, match=f"--column {field}=sheet"):
        compare(path)
    result = compare(path, options=ReadOptions(column={field: "sheet"}))
    assert counts(result) == RIGHT
    assert result.test == "exact sign test"
    assert {line.task for line in result.tasks} == (set(sheets) if field == "task" else set())


def test_the_sentence_says_when_policies_ran_different_tasks(read):
    apart = "policy,task,success\n" + "oak,easy,1\nelm,hard,0\n" * 10
    assert "leads" not in read(apart).summary
    assert "no task in common" in read(apart).summary
    assert "from elm on the tasks that both ran" in read(apart + "oak,hard,1\n" * 10).summary
