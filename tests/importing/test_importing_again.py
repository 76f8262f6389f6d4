"""Tables that are imported again: unchanged, grown, corrected or under another name."""

import json
import random
from collections import Counter
from functools import reduce
from itertools import cycle, permutations

import pytest

from robot_arena.core.backup.restoring import restore
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.sessions import Correction, Episode, Session
from robot_arena.errors import UserError
from robot_arena.importing.overlaps import find_overlaps
from robot_arena.stats.ranking import engine
from robot_arena.wire.api import imports
from robot_arena.wire.errors import ArenaError
from tests.cli.import_rig import served
from tests.importing.samples import data_set, dump, trial
from tests.ranking.rig import embedded_only
from tests.support.fixture_arena import FIXTURES

HEADER = "policy_a,policy_b,preference"
RELEASED = FIXTURES / "imported-at-0002"


@pytest.fixture
def arena(runtime):
    with served(runtime) as arena:
        yield arena


@pytest.fixture
def sheet(tmp_path):
    def write(rows, name="trials.csv", header=HEADER):
        (tmp_path / name).write_text("\n".join([header, *rows]))
        return tmp_path / name

    return write


def verdicts(count, seed=0):
    return [f"oak,elm,{verdict}" for verdict in random.Random(seed).choices("AB", k=count)]


def flipped(rows, at):
    return [*rows[:at], rows[at].translate(str.maketrans("AB", "BA")), *rows[at + 1 :]]


def counted(arena):
    return Counter(each.preference for each in arena.all(Session) if each.status == "counted")


def tally(rows):
    return Counter(row.split(",")[2] for row in rows)


def conflicts(arena, *arguments):
    """The places of the conflicts, after checking that the import failed and changed nothing."""
    before = arena.everything()
    result = arena.command("import", *arguments, "--format", "json")
    assert (result.exit_code, arena.everything()) == (1, before)
    reasons = json.loads(result.stdout)["reasons"]
    return [place for line in reasons if "conflict" in line["reason"] for place in line["where"]]


def test_different_sheets_all_count_and_a_grown_one_adds_its_new_rows(arena, sheet):
    monday, tuesday = verdicts(50), verdicts(60, seed=1)
    arena.command("import", sheet(monday, "monday.csv"))
    arena.command("import", path := sheet(tuesday[:50], "tuesday.csv"))
    assert counted(arena) == tally(monday + tuesday[:50])
    before = arena.everything()
    assert arena.json("import", path)["sessions"] == {"taken": 0, "present": 50, "left": 0}
    assert arena.everything() == before
    grown = arena.json("import", sheet(tuesday, "tuesday.csv"))
    assert grown["sessions"] == {"taken": 10, "present": 50, "left": 0}
    assert counted(arena) == tally(monday + tuesday)


def test_a_changed_row_is_a_conflict_until_it_is_corrected(arena, sheet):
    header = f"{HEADER},progress_a,progress_b"
    arena.command("import", sheet(["oak,elm,A,0.9,0.1"] * 3, header=header))
    path = sheet(["oak,elm,B,0.9,0.1", "oak,elm,A,0.8,", *["oak,elm,A,0.9,0.1"] * 2], header=header)
    first, second = conflicts(arena, path)
    assert first.startswith("trials.csv row 2: preference is B, and was A")
    assert "progress of A is 0.8, and was 0.9; progress of B is none" in second
    report = arena.json("import", path, "--correct", "--reason", "typing errors")
    assert (report["sessions"]["taken"], counted(arena)) == (3, {"A": 3, "B": 1})
    assert [(each.before, each.reason) for each in arena.all(Correction)] == [
        ({"preference": "A"}, "Import: typing errors"),
        ({"progress": {"A": 0.9, "B": 0.1}}, "Import: typing errors"),
    ]
    assert arena.json("import", path)["sessions"]["present"] == 4


def test_a_row_that_no_correction_fits_is_voided_and_replaced(arena, sheet):
    header = f"{HEADER},valid"
    arena.command("import", sheet(["oak,elm,A,1", "oak,elm,B,1", "oak,elm,TIE,1"], header=header))
    path = sheet(["oak,ash,A,1", "oak,elm,B,0"], header=header)
    assert len(conflicts(arena, path)) == 3
    arena.command("import", path, "--correct")
    assert (counted(arena), arena.count(Void)) == ({"A": 1}, 3)
    assert [each.comparisons for each in arena.all(PolicyVersion)] == [1, 0, 1]
    arena.command("import", sheet(["oak,ash,A,1", "oak,elm,B,0", "oak,elm,TIE,1"], header=header))
    assert counted(arena) == {"A": 1, "TIE": 1}


@embedded_only
def test_an_unchanged_sheet_keeps_a_correction_made_in_the_arena(arena, sheet):
    arena.command("import", path := sheet(["oak,elm,A"]))
    session_id = arena.all(Session)[0].public_id
    arena.operator.post(f"/sessions/{session_id}/corrections", {"preference": "B", "reason": "x"})
    assert arena.json("import", path, "--correct")["sessions"]["present"] == 1
    assert counted(arena) == {"B": 1}


@embedded_only
def test_a_replaced_row_stays_with_the_weights_that_earned_it(arena, sheet):
    arena.command("import", sheet(["oak,elm,A,opne it"], header=f"{HEADER},task"))
    arena.command("policy", "release", "oak", "2")
    arena.command("import", sheet(["oak,elm,A,open it"], header=f"{HEADER},task"), "--correct")
    versions = {each.title: each.comparisons for each in arena.all(PolicyVersion)}
    assert versions == {"oak@1": 1, "elm": 1, "oak": 0}


@embedded_only
def test_one_policy_under_two_names_is_not_compared_with_itself(arena, sheet):
    arena.command("import", sheet(["oak,elm,A"], "first.csv"))
    arena.command("policy", "rename", "oak", "ash")
    report = arena.json("import", sheet(["oak,ash,A", "elm@1,elm,A", "ash,elm,B"]))
    assert (report["sessions"]["left"], counted(arena)) == (2, {"A": 1, "B": 1})


@embedded_only
def test_a_changed_score_in_a_dump_is_a_conflict_too(arena, tmp_path):
    arena.command("import", dump(tmp_path / "dump", [trial(1)]))
    changed = trial(1, rollouts={"A": ("alpha", 0.7), "B": ("beta", 0.1)})
    assert "progress of A is 0.7" in conflicts(arena, dump(tmp_path / "dump", [changed]))[0]
    arena.command("import", tmp_path / "dump", "--correct")
    assert [each.progress for each in arena.all(Episode) if each.label == "A"] == [0.7]


@embedded_only
def test_the_same_rows_under_a_new_name_wait_for_the_operators_word(arena, sheet):
    rows = verdicts(20)
    arena.command("import", sheet(rows, "first.csv"))
    copy = sheet([*rows, "oak,elm,TIE"], "copy.csv")
    with pytest.raises(UserError, match=r"--overlap same \(or --name first.csv.*--overlap new"):
        arena.command("import", copy)
    assert arena.json("import", copy, "--overlap", "same")["sessions"]["taken"] == 1
    assert arena.json("import", copy)["sessions"]["taken"] == 0
    assert arena.json("import", sheet(rows), "--name", "first.csv")["sessions"]["taken"] == 0
    assert arena.json("import", sheet(rows), "--overlap", "new")["sessions"]["taken"] == 20


@embedded_only
def test_a_renamed_sheet_with_rows_put_in_counts_once(arena, sheet):
    arena.command("import", sheet(OLD, "first.csv"))
    with pytest.raises(UserError, match="--overlap same"):
        arena.command("import", path := sheet(INSERTED + OTHER[:9], "final.csv"))
    assert arena.json("import", path, "--overlap", "same")["sessions"]["taken"] == 11
    assert counted(arena) == tally(INSERTED + OTHER[:9])


@embedded_only
def test_other_trials_under_an_old_name_add_nothing_until_they_are_named(arena, sheet):
    arena.command("import", sheet(verdicts(20)))
    assert conflicts(arena, path := sheet(verdicts(30, seed=1)))
    assert arena.json("import", path, "--name", "week 2")["sessions"]["taken"] == 30


@embedded_only
@pytest.mark.parametrize("column", ["session_id", "date"])
def test_rows_with_an_id_or_a_time_may_move(arena, sheet, column):
    rows = [f"{row},2026-03-{day:02}" for day, row in enumerate(verdicts(12), 1)]
    arena.command("import", sheet(rows[:10], header=f"{HEADER},{column}"))
    report = arena.json("import", sheet(rows[::-1], header=f"{HEADER},{column}"))
    assert (report["sessions"]["taken"], counted(arena)) == (2, tally(rows))


@embedded_only
def test_a_sheet_that_a_spreadsheet_saved_again_has_not_changed(arena, sheet):
    header = f"{HEADER},session_id,date,progress_a"
    arena.command("import", sheet(["oak,elm,A,007,2026-03-14 09:10:31,0.33333333"], header=header))
    again = sheet(["Oak,elm,a,7.0,14/03/2026 09:10,33.33%"], header=header)
    assert arena.json("import", again)["sessions"] == {"taken": 0, "present": 1, "left": 0}


@embedded_only
def test_a_count_that_grows_adds_only_the_difference(arena, sheet):
    arena.command("import", sheet(["oak,elm,A,3", "oak,elm,B,2"], header=f"{HEADER},count"))
    arena.command("import", sheet(["oak,elm,A,5", "oak,elm,B,2"], header=f"{HEADER},count"))
    assert counted(arena) == {"A": 5, "B": 2}


@embedded_only
def test_a_row_that_was_left_is_taken_once_it_is_mended(arena, sheet):
    rows = verdicts(9)
    assert arena.json("import", sheet(["oak,elm,?", *rows[1:]]))["sessions"]["left"] == 1
    assert arena.json("import", sheet(rows))["sessions"] == {"taken": 1, "present": 8, "left": 0}


def cells(rows, **columns):
    return [
        dict(zip(HEADER.split(","), row.split(","), strict=True))
        | {name: values[at] for name, values in columns.items()}
        for at, row in enumerate(rows)
    ]


PAIRS = [f"{a},{b}" for a, b in permutations(("oak", "elm", "ash", "fir"), 2)]
OLD, OTHER = verdicts(50), verdicts(50, seed=1)
NUMBERS = [str(number) for number in range(1, 51)]
SCORED = cells(OLD, progress_a=NUMBERS)
TIMED = cells(OLD, time=[f"2026-03-02T09:{minute:02}+00:00" for minute in range(50)])
INSERTED = [*OLD[:12], "oak,elm,TIE", *OLD[12:30], "oak,elm,A", *OLD[30:]]
MIXED = [f"{pair},{row[-1]}" for pair, row in zip(cycle(PAIRS), verdicts(90, seed=2))]
CYCLE = ["oak,elm,A", "oak,elm,B", "oak,elm,TIE"] * 20
CORRECTED, LONG = reduce(flipped, (9, 19, 41), OLD), verdicts(3000, seed=3)
OVERLAPS = {
    "other trials": (cells(OLD), cells(OTHER), 0),
    "other trials, sorted": (
        cells(["oak,elm,A"] * 30 + ["oak,elm,B"] * 20),
        cells(["oak,elm,A"] * 25 + ["oak,elm,B"] * 25),
        0,
    ),
    "other trials, numbered alike": (cells(OLD, id=NUMBERS), cells(OTHER, id=NUMBERS), 0),
    "other ids": (cells(OLD, id=NUMBERS), cells(OLD, id=[f"5{n}x" for n in NUMBERS]), 0),
    "another lab": (cells(OLD, organization="n" * 50), cells(OLD, organization="s" * 50), 0),
    "a few rows with other columns": (cells(OLD), SCORED[:4], 0),
    "a copy": (cells(OLD), cells(OLD), 50),
    "sorted": (cells(OLD), cells(sorted(OLD)), 50),
    "cut short": (cells(OLD), cells(OLD[:5]), 5),
    "corrected": (cells(OLD), cells(flipped(OLD, 25)), 50),
    "joined to others": (cells(OLD), cells(OTHER + flipped(OLD, 3) + OTHER), 50),
    "rows put in": (cells(OLD), cells(INSERTED), 50),
    "rows put in, and grown": (cells(OLD), cells(INSERTED + OTHER), 50),
    "rows taken out": (cells(OLD), cells(OLD[:10] + OLD[11:35] + OLD[36:]), 48),
    "a row put in, and numbered again": (
        cells(OLD, id=NUMBERS),
        cells([*OLD[:3], "oak,elm,TIE", *OLD[3:]], id=[*NUMBERS, "51"]),
        50,
    ),
    "a row put into a cycle": (cells(CYCLE), cells([*CYCLE[:30], CYCLE[1], *CYCLE[30:]]), 60),
    "many rows corrected": (cells(OLD), cells(reduce(flipped, range(3, 50, 6), OLD)), 50),
    "sorted and grown": (cells(OLD), cells(sorted(OLD + OTHER[:3])), 50),
    "many pairs, shuffled and grown": (
        cells(MIXED[:84]),
        cells(random.Random(0).sample(MIXED, len(MIXED))),
        84,
    ),
    "other trials on the same schedule": (cells(MIXED[:42]), cells(MIXED[48:]), 0),
    "short, with rows put in, and grown": (
        cells(OLD[:20]),
        cells([*OLD[:6], "oak,elm,TIE", *OLD[6:13], "oak,elm,TIE", *OLD[13:20], *OTHER[:5]]),
        20,
    ),
    "short, with a row out and a row in": (
        cells(OLD[:20]),
        cells([*OLD[:3], *OLD[4:15], "oak,elm,TIE", *OLD[15:20]]),
        19,
    ),
    "short, of many pairs, grown and sorted": (cells(MIXED[:20]), cells(sorted(MIXED[:25])), 20),
    "short and reversed": (cells(OLD[:20]), cells(OLD[19::-1]), 20),
    "shuffled": (cells(OLD), cells(random.Random(0).sample(OLD, 50)), 50),
    "short, grown and sorted": (cells(OLD[:20]), cells(sorted(OLD[:25])), 20),
    "short, sorted and grown": (cells(OLD[:20]), cells(sorted(OLD[:20]) + OTHER[:5]), 20),
    "very short, with a row taken out": (cells(OLD[:10]), cells(OLD[:4] + OLD[5:10]), 9),
    "short, with three edits": (
        cells(OLD[:20]),
        cells([*OLD[:2], *flipped(OLD, 9)[3:15], "oak,elm,TIE", *OLD[15:20]]),
        19,
    ),
    "five edits": (
        cells(OLD),
        cells([*OLD[:4], *CORRECTED[5:30], "oak,elm,TIE", *CORRECTED[30:]]),
        49,
    ),
    "long, with many rows taken out": (
        cells(LONG),
        cells([row for at, row in enumerate(LONG) if at % 50 != 25]),
        2940,
    ),
    "other trials, many more": (cells(OLD), cells(LONG[:150]), 0),
    "other short trials": (cells(OLD[:20]), cells(OTHER[:23]), 0),
    "with a new column": (cells(OLD), SCORED, 50),
    "filtered": (SCORED, SCORED[::-3], 17),
    "one corrected row, by id": (cells(OLD, id=NUMBERS), cells(flipped(OLD, 0), id=NUMBERS)[:1], 1),
    "one row, by its time": (TIMED, [*cells(OTHER), TIMED[7]], 1),
}


@pytest.mark.parametrize("case", OVERLAPS)
def test_what_looks_like_an_earlier_sheet(case):
    old, new, expected = OVERLAPS[case]
    rows = [imports.SheetRow(sheet="old", number=n, place=n, cells=x) for n, x in enumerate(old)]
    found = find_overlaps(new, {"old": rows}, is_known=False)
    assert sum(len(pairs) for _, pairs, _ in found) == expected


@pytest.fixture
def upgraded(runtime):
    """Release 416fbcc imported the four sheets beside this backup, and lost most of Tuesday's."""
    with (RELEASED / "backup.zip").open("rb") as file:
        restore(runtime, file)
    with served(runtime) as arena:
        yield arena


def test_sheets_that_the_last_release_imported_count_once(upgraded):
    before = counted(upgraded)
    for name in ("long.csv", "monday.csv", "dated.csv"):
        assert upgraded.command("import", RELEASED / name).exit_code == 0
    assert counted(upgraded) == before
    assert Counter(each.instruction for each in upgraded.all(Session))["open the drawer"] == 130
    assert {each.open_source for each in upgraded.all(Policy)} == {None}
    with pytest.raises(UserError, match=r"before the upgrade.*--overlap same"):
        upgraded.command("import", RELEASED / "tuesday.csv")
    upgraded.command("import", RELEASED / "tuesday.csv", "--overlap", "same")
    assert counted(upgraded).total() == 50 + 50 + 130 + 12


@embedded_only
def test_such_a_sheet_may_have_grown_or_been_corrected(upgraded, sheet):
    total, rows = counted(upgraded).total(), (RELEASED / "monday.csv").read_text().split()[1:]
    path = sheet(flipped(rows, 9), "monday.csv")
    with pytest.raises(UserError, match="--overlap same"):
        upgraded.command("import", path)
    assert len(conflicts(upgraded, path, "--overlap", "same")) == 1
    upgraded.command("import", sheet([*rows, "oak,elm,TIE"], "monday.csv"))
    assert counted(upgraded).total() == total + 1


@embedded_only
def test_an_import_past_the_boards_limit_is_refused_whole(arena, sheet):
    assert imports.MAX_POLICIES == engine.MAX_POLICIES
    arena.command("import", sheet(["oak,elm,A"], "first.csv"))
    before = arena.everything()
    with pytest.raises(ArenaError, match="1,001 policies, and a board ranks up to 1,000"):
        arena.command("import", sheet([f"oak,p{number},A" for number in range(999)]))
    assert arena.everything() == before


@embedded_only
def test_a_policy_is_closed_source_only_if_its_data_says_so(arena, sheet, tmp_path):
    arena.command("import", sheet(["alpha,beta,A", "beta,gamma,A", "beta,delta,B"]))
    assert {each.open_source for each in arena.all(Policy)} == {None}
    root = data_set(tmp_path / "data", [trial(1)])
    index = "policy_index: {alpha: {open_source: no}, beta: {open_source: no}, gamma: {}}"
    (root / "global_metadata.yaml").write_text(index)
    arena.command("import", root)
    arena.work()
    board = arena.filtered(open_source="false")
    assert sorted(line["policy"] for line in board["policies"]) == ["alpha", "beta"]
    assert "gamma" not in arena.http.get(board["input_url"]).text
