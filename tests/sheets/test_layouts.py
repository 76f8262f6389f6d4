"""The layouts in which labs keep comparisons, and the columns that change what a row means."""

import itertools
import shlex
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest

from robot_arena.sheets import ReadOptions, TableError, limits
from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.sheets.files import read_grid

WINS = {("ant", "bee"): 2, ("bee", "cat"): 1, ("cat", "ant"): 1, "ties": 1}
PLAIN = "ant,bee,{a}\nbee,ant,{b}\nbee,cat,{a}\nant,cat,{b}\nbee,cat,{tie}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return read_comparisons(tmp_path / "table.csv", ReadOptions(**options))

    return read


def wins(rows):
    pairs = [(rows.policies[a], rows.policies[b]) for a, b in zip(rows.a, rows.b, strict=True)]
    return Counter(
        pair[::outcome] if outcome else "ties"
        for pair, outcome in zip(pairs, rows.outcome.tolist(), strict=True)
    )


def plain(header, a="A", b="B", tie="TIE"):
    return f"{header}\n{PLAIN.format(a=a, b=b, tie=tie)}"


def marked(header, good, bad):
    rows = [f"{row},{good}" for row in plain("").split()]
    return "\n".join([f"policy_a,policy_b,preference,{header}", *rows, f"cat,bee,A,{bad}"])


LAYOUTS = {
    "left and right": plain("left,right,winner", "left", "right", "tie"),
    "letters": plain("A,B,preference"),
    "numbered": plain("Checkpoint 1,Checkpoint 2,Result", "checkpoint 1", "second", "draw"),
    "winner and loser": "winner,loser,tie\nant,bee,\nant,bee,0\nbee,cat,no\ncat,ant,\nbee,cat,yes",
    "a draw in words": "Winner,Loser,How\nant,bee,\nant,bee,won\nbee,cat,\ncat,ant,\nbee,cat,Draw",
    "count": "policy_a,policy_b,preference,count\nant,bee,A,2\nbee,cat,A,1\nant,cat,B,1.0\n"
    "bee,cat,TIE,1\nant,dog,A,0",
    "wins": "policy_a,policy_b,wins_a,wins_b,ties\nant,bee,2,0,\nbee,cat,1,0,1\nant,cat,0,1,0",
    "wins out of a count": "left,right,left wins,right wins,count\nant,bee,2,0,2\nbee,cat,1,0,2\n"
    "ant,cat,0,1,1",
    "a column an outcome": plain(
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie", "1,0,0", "0,1,0", "0,0,1"
    ),
    "a column for ties": plain("policy_a,policy_b,winner,tie", "A,0", "B,0", ",1"),
    "valid": marked("valid", "TRUE", "FALSE"),
    "only the invalid marked": marked("Valid?", "", "no"),
    "excluded": marked("exclude", "", "x"),
    "a lab's statuses": marked("status", "OK", "invalid"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_wins(read, layout):
    rows = read(LAYOUTS[layout])
    assert (wins(rows), rows.policies) == (WINS, ("ant", "bee", "cat"))


def test_a_winners_progress_stays_with_the_winner(read):
    rows = read("winner,loser,winner progress,loser progress\nbee,ant,0.9,0.2")
    assert (rows.outcome[0], rows.progress_a[0], rows.progress_b[0]) == (-1, 0.2, 0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (marked("valid", "yes", ""), "Row 7: valid is empty"),
        (marked("valid", "yes", "maybe"), "Row 7: valid 'maybe' is not yes or no"),
        (marked("count", "1", ""), "Row 7: count is empty"),
        (marked("count", "1", "2.5"), "Row 7: count '2.5' is not a whole number"),
        (marked("count", "1", "-1"), "Row 7: count '-1' is not a whole number"),
        (marked("count", "1", "1.000"), "could be thousands"),
        (marked("count", "5000000", "1"), "over the limit of 5,000,000 rows"),
        (marked("n", "1", "30"), "Row 7: n '30' .*--column count=n; if not, add --column count="),
        ("left,right,wins_a,wins_b\nant,bee,1,0\nant,bee,0,0", "Row 3: .* no win"),
        ("left,right,wins_a,wins_b\nant,bee,n/a,3", "Row 2: wins_a 'n/a' is not a whole number"),
        ("winner,loser\nant,bee\ntie,bee", "Row 3: winner 'tie' is not a policy"),
        ("task,A,B,winner\nstack,0.9,0.2,A", "scores under A.*arena compare"),
        ("task,trial,policy,success\nstack,1,ant,yes\nstack,1,bee,no", "arena compare"),
        ("task,ant,bee\nstack,1,0", "arena compare"),
    ],
)
def test_what_cannot_be_read_one_way_is_refused(read, text, message):
    with pytest.raises(TableError, match=message):
        read(text)


def test_column_says_whether_a_column_is_a_count(read):
    text = marked("n", "1", "30")
    assert len(read(text, column={"count": "n"})) == 35
    assert len(read(text, column={"count": ""})) == 6
    assert len(read("n,left,right,winner\n1,a,b,left\n2,a,b,left\n3,a,b,left")) == 3


def test_a_refusal_shows_flags_that_work(read):
    rows = [f"{at},day {at},{row}" for at, row in enumerate(plain("").split())]
    text = "\n".join(["run,when,old net,new net,Pick", *rows])
    with pytest.raises(TableError) as refusal:
        read(text)
    flags = shlex.split(str(refusal.value).split("such as ")[1].split(". ")[0])
    assert flags[1::2] == ["policy_a=old net", "policy_b=new net", "preference=Pick"]
    assert wins(read(text, column=dict(flag.split("=") for flag in flags[1::2]))) == WINS


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"score": "A"}, "'score' is not one of policy_a"),
        ({"preference": "Pick"}, r"no 'Pick' \(--column\) column. Its columns are 'A', 'B'"),
        ({"policy_a": "A", "policy_b": "a"}, "one column for two fields"),
    ],
)
def test_a_wrong_column_flag_is_refused(read, column, message):
    with pytest.raises(TableError, match=message):
        read(LAYOUTS["letters"], column=column)


def test_codes_that_the_progress_contradicts_are_refused(read):
    header = "policy_a,policy_b,preference,progress_a,progress_b"
    text = plain(header, "0,0.9,0.2", "1,0.1,0.8", "0.5,0.5,0.5")
    with pytest.raises(TableError, match=r"add --preference-codes 0,1,0\.5"):
        read(text)
    with pytest.raises(TableError, match=r"4 of 4 rows.*reversed.*--preference-codes 0,1,0\.5"):
        read(text, preference_codes="1,0,0.5")
    assert wins(read(text, preference_codes="0,1,0.5")) == WINS


def test_without_progress_no_order_of_codes_is_suggested(read):
    with pytest.raises(TableError, match=r"holds '0', '0\.5', '1'\. List them"):
        read(plain("A,B,preference", 0, 1, 0.5))


def all_pairs(scene_header):
    scores = np.random.default_rng(0).integers(0, 5, (20, 3)) / 4
    rows = [
        (f"p{a}", f"p{b}", ["TIE", "A", "B"][int(np.sign(s[a] - s[b]))], s[a], s[b], f"t{scene}")
        for a, b in itertools.combinations(range(3), 2)
        for scene, s in enumerate(scores)
    ]
    headers = ["policy_a", "policy_b", "preference", "progress_a", "progress_b", scene_header]
    return pd.DataFrame(rows, columns=headers)


@pytest.mark.parametrize(
    ("table", "field"),
    [
        (all_pairs("session_id"), "session_id"),
        (all_pairs("session_id").drop(columns=["progress_a", "progress_b"]), "session_id"),
        (all_pairs("trial"), "scene"),
        (all_pairs("task"), "instruction"),
        (pd.concat([all_pairs("episode")[:20].assign(seed=n) for n in range(3)]), "scene"),
    ],
    ids=["ids", "ids without progress", "trials", "tasks", "seeds that replay episodes"],
)
def test_rows_that_reuse_a_scenes_rollouts_are_sent_to_compare(table, field):
    with pytest.raises(TableError, match=f"also in row 1.*arena compare.*--column {field}=$"):
        read_comparisons(table)
    assert len(read_comparisons(table, ReadOptions(column={field: ""}))) == 60


def test_fresh_rollouts_of_one_scene_are_ranked_and_marked():
    table = all_pairs("session_id").assign(progress_a=np.linspace(0, 1, 60))
    assert read_comparisons(table).scene.tolist() == list(range(20)) * 3


def test_a_table_joined_to_itself_counts_once():
    table = all_pairs("task").assign(task="stack", session_id=range(60))
    rows = read_comparisons(pd.concat([table, table]))
    assert len(rows) == 60 and "Row 61 is a copy" in rows.warnings[0]
    assert len(read_comparisons(table[:1].loc[[0] * 9])) == 9


def test_a_percent_header_has_one_scale_for_both_sides(read):
    rows = read("left,right,winner,progress_a (%),progress_b (%)\na,b,left,80,1\na,b,left,1,0")
    assert (rows.progress_a.tolist(), rows.progress_b.tolist()) == ([0.8, 0.01], [0.01, 0])
    with pytest.raises(TableError, match=r"Row 3: .* --progress-scale 1 or 100"):
        read("left,right,winner,progress_a (%)\na,b,left,80%\na,b,left,1")


def book_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def test_percent_cells_are_read_as_shown(tmp_path):
    header = ["policy_a", "policy_b", "preference", "progress_a", "progress_b"]
    book, sheet = book_of(header, ["a", "b", "A", 0.9, 20], ["a", "b", "A", 70, 0.01])
    sheet["D2"].number_format = sheet["E3"].number_format = "0.0%"
    sheet["D3"].number_format = '0"%"'
    book.save(path := tmp_path / "table.xlsx")
    rows = read_comparisons(path, ReadOptions(progress_scale=100))
    np.testing.assert_allclose([rows.progress_a, rows.progress_b], [[0.9, 0.7], [0.2, 0.01]])


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    header = ["lab", "policy_a", "policy_b", "preference"]
    trials = [["North", "a", "b", "A"], [None, None, "c", "B"], [None, "b", "c", "A"]]
    book, sheet = book_of(["Week 3"], header, *trials, ["South", "a", "c", "A"])
    for cells in ("A1:D1", "A3:A4", "B3:B4", "A6:A9"):
        sheet.merge_cells(cells)
    book.save(path := tmp_path / "table.xlsx")
    rows = read_comparisons(path)
    assert (rows.organization.tolist(), rows.a.tolist()) == ([0, 0, -1, 1], [0, 0, 1, 0])


def test_parquet(tmp_path, monkeypatch):
    table = all_pairs("task")[:20].assign(
        date=pd.Timestamp("2026-03-02 10:00+01:00"), valid=[False] + [True] * 19, extra=[[1]] * 20
    )
    table.set_index("policy_a").to_parquet(path := tmp_path / "table")
    rows, expected = read_comparisons(path), read_comparisons(table[1:].drop(columns="valid"))
    assert (wins(rows), rows.progress_a.tolist()) == (wins(expected), table.progress_a[1:].tolist())
    assert rows.completed_at[0] == np.datetime64("2026-03-02T09:00")
    with monkeypatch.context() as patch, pytest.raises(TableError, match="over the limit"):
        patch.setitem(limits.LIMITS, "rows", 10)
        read_comparisons(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(TableError, match="not a readable Parquet file"):
        read_comparisons(path)


@pytest.mark.parametrize("title", ["", "Week 3\n\n", "Lab:,North\nTask:,stack\n"])
def test_a_header_is_found_without_a_known_name(tmp_path, title):
    (path := tmp_path / "t.csv").write_text(f"{title},ant,bee\n0,success,fail\n1,fail,success\n")
    grid = read_grid(path, {"score": ("success",), "task": ()})
    assert ([column.name for column in grid.others()], len(grid)) == (["ant", "bee"], 2)
