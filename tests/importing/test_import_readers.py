import gzip
import os
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.importing.drafts import check
from robot_arena.importing.formats import read_source
from robot_arena.importing.tally import Tally
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import clean_text, name_key
from robot_arena.wire.api.imports import policy_key
from robot_arena.wire.spreadsheet import as_text_cell
from tests.importing.samples import (
    data_set,
    dump,
    media,
    saved_reply,
    session_folder,
    session_id,
    trial,
    write_csv,
)

every_format = pytest.mark.parametrize("write", [dump, data_set, saved_reply])


def read(path, **values):
    tally, options = Tally(), ReadOptions(**values)
    checked = check(read_source(path, options, tally), tally)
    return checked, {(line["what"], line["reason"]): line["count"] for line in tally.lines()}


def sessions(path, **values):
    return [each.session for each in read(path, **values)[0]]


def scored(number, a, b):
    return trial(number, rollouts={"A": ("alpha", a), "B": ("beta", b)})


@every_format
def test_formats_agree(write, tmp_path):
    text = "two lines,\n  with PREFERENCE=B and ünïcode"
    (session,) = sessions(write(tmp_path / "data", [trial(1, feedback=text)]))
    assert (session.session_id, session.state, session.preference) == (
        session_id(1), "completed", "A",
    )  # fmt: skip
    assert (session.organization, session.evaluator) == ("North Lab", "evaluator@example.org")
    assert (session.instruction, session.feedback) == ("open the drawer", text)
    assert session.closed_at == datetime(2026, 1, 13, 10, 6, tzinfo=UTC)
    rollouts = sorted((each.label, each.policy, each.progress) for each in session.episodes)
    assert rollouts[:2] == [("A", "alpha", 1.0), ("B", "beta", 0.1)]
    assert rollouts[2:] == ([] if write is saved_reply else [("C", "gamma", 0.5)])


@every_format
def test_a_bad_row_is_left_with_its_reason(write, tmp_path):
    trials = [
        trial(1),
        scored(2, 80, 0.5),
        scored(3, 0.5, -1),
        trial(4, time="last week"),
        trial(5, rollouts={"A": ("alpha", 1), "B": ("Alpha", 0)}),
        trial(6, instruction="x" * 2001),
        trial(7, rollouts={"A": ("alpha", 1), "B": ("", 0)}),
        trial(8),
    ]
    checked, left = read(write(tmp_path / "data", trials))
    assert [each.session.session_id for each in checked] == [session_id(1), session_id(8)]
    assert {reason: count for (what, reason), count in left.items() if what == "sessions"} == {
        "unreadable progress": 2,
        "unreadable time": 1,
        "policy_a and policy_b are the same": 1,
        "unusable instruction": 1,
        "policy A or B is missing": 1,
    }


def test_a_dumps_bad_score_is_placed_in_its_own_table(tmp_path):
    tally, options = Tally(), ReadOptions()
    path = dump(tmp_path, [trial(1), scored(2, 0.5, "most")])
    check(read_source(path, options, tally), tally)
    (place,) = tally.lines()[0]["where"]
    assert place.startswith("sessions.csv row 3: episode B in episodes.csv row 6, ")


@every_format
def test_scores_on_another_scale_stop_the_import(write, tmp_path):
    path = write(tmp_path / "data", [scored(1, 0, 1), scored(2, 80, 50)])
    with pytest.raises(TableError, match="--progress-scale 100"):
        read(path)
    first = sessions(path, progress_scale=100)[0]
    assert sorted(episode.progress for episode in first.episodes) == [0, 0.01]


def test_the_order_of_day_and_month_is_never_guessed(tmp_path):
    unclear = [trial(1, time="01/02/2026"), trial(2, time="soon")]
    with pytest.raises(TableError, match="--date-order"):
        read(dump(tmp_path, unclear))
    assert sessions(tmp_path, date_order="mdy")[0].closed_at.month == 1
    assert sessions(dump(tmp_path, [*unclear, trial(3, time="20/02/2026")]))[0].closed_at.month == 2


@pytest.mark.parametrize(
    ("notes", "state"),
    [
        ("TIMED_OUT", "expired"),
        ("", "abandoned"),
        ("PREFERENCE=A\nLONGFORM_FEEDBACK=VALID_SESSION:", "invalid"),
        ("INVALID_SESSION", "invalid"),
        ("VALID_SESSION:\r\nPREFERENCE=TIE\r\n", "completed"),
    ],
)
def test_notes_give_the_state(notes, state, tmp_path):
    assert sessions(dump(tmp_path, [trial(1, notes=notes)]))[0].state == state


def test_a_dumps_untidy_episodes(tmp_path):
    dump(tmp_path, [trial(1)])
    with (tmp_path / "episodes.csv").open("a") as file:
        file.write("1,beta,open the drawer,0.9,10,B\n1,beta,x,0.2,10,d\n1,beta,x,0.2,10,A robot\n")
        file.write("9,beta,x,0.2,10,A\n1,delta,x,lots,10,D\n")
    (checked,), left = read(tmp_path)
    episodes = {each.label: (each.progress, each.steps) for each in checked.session.episodes}
    assert episodes == {"A": (1.0, 400), "B": (0.9, 11), "C": (0.5, 400)}
    assert left == {
        ("episodes", "no label"): 2,
        ("episodes", "a later one has the same label"): 1,
        ("episodes", "no such session"): 1,
        ("episodes", "unreadable progress"): 1,
    }


def test_a_dump_is_found_packed_or_by_one_of_its_tables(tmp_path):
    expected = sessions(dump(tmp_path, [trial(1)]))
    plain = tmp_path / "sessions.csv"
    (tmp_path / "Sessions.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    assert sessions(tmp_path / "episodes.csv") == expected
    (tmp_path / "episodes.csv").unlink()
    with pytest.raises(TableError, match=r"no episodes\.csv"):
        read(tmp_path)


def test_repeated_ids_are_one_session_unless_they_disagree(tmp_path):
    trials = [trial(1), trial(1), trial(2), trial(2, preference="B")]
    checked, left = read(saved_reply(tmp_path / "reply.json", trials))
    assert [each.session.session_id for each in checked] == [session_id(1)]
    assert left["sessions", "repeats an earlier row"] == 1
    assert left["sessions", "rows with the same id disagree"] == 2


def test_data_set_sessions_without_a_verdict_or_a_pair(tmp_path):
    trials = [trial(1, preference=None, feedback=None), trial(2, rollouts={"A": ("alpha", 1)})]
    (checked,), left = read(data_set(tmp_path, trials))
    assert (checked.session.state, checked.session.feedback) == ("abandoned", "")
    assert left["sessions", "policy A or B is missing"] == 1


def test_yaml_values_stay_as_written(tmp_path):
    path = session_folder(data_set(tmp_path, [trial(1)]), 1) / "metadata.yaml"
    path.write_text(path.read_text().replace("alpha", "1.10").replace("A was faster", "no"))
    (session,) = sessions(tmp_path)
    assert (session.policy_a, session.feedback) == ("1.10", "no")


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a: !!python/object/apply:os.getcwd []", "unreadable YAML"),
        ("a: [", "unreadable YAML"),
        ("- a list", "unreadable YAML"),
        ("[" * 500, "unreadable YAML"),
        ("#" * 2**20 + "\n", "unreadable YAML"),
        (LAUGHS + "preference: *a60", "unreadable YAML"),
        ("preference: [A]", "a list or an object where one value belongs"),
        (
            "policies: {A: {policy_name: a, partial_success: [1]}, B: {policy_name: b}}",
            "unreadable progress",
        ),
    ],
    ids=range(8),
)
def test_bad_yaml_spoils_only_its_session(text, reason, tmp_path):
    data_set(tmp_path, [trial(1), trial(2)])
    (session_folder(tmp_path, 1) / "metadata.yaml").write_text(text)
    checked, left = read(tmp_path)
    assert (len(checked), left["sessions", reason]) == (1, 1)


def test_nothing_outside_the_folder_is_read(tmp_path):
    root = data_set(tmp_path / "data", [trial(1), trial(2)])
    outside = data_set(tmp_path / "outside", [trial(3)])
    private = media(outside, 3, "B_beta/x_video_left.mp4", b"private")
    own = media(root, 1, "A_alpha/x_video_left.mp4", b"video")
    own.with_name("x_video_wrist.mp4").symlink_to(private)
    own.with_name("x_video_right.mp4").symlink_to(own)
    os.mkfifo(own.with_name("x_npz_file.npz"))
    (session_folder(root, 1) / "B_beta").symlink_to(private.parent)
    session_folder(root, 3).symlink_to(session_folder(outside, 3))
    (session_folder(root, 2) / "metadata.yaml").unlink()
    (session_folder(root, 2) / "metadata.yaml").symlink_to(private.parents[1] / "metadata.yaml")
    (checked,), left = read(root)
    assert checked.files == {("A", "left"): own, ("A", "right"): own}
    assert left == {
        ("sessions", "a link that leads out of the folder"): 2,
        ("files", "a link that leads out of the folder"): 2,
        ("files", "not an ordinary file"): 1,
    }


def test_a_comparisons_table_without_ids(tmp_path):
    row = {"policy_a": "a", "policy_b": "b", "preference": "tie", "feedback": "'=1", "status": ""}
    rows = [row, row, row | {"status": "voided"}, row | {"preference": "", "status": "expired"}]
    found = sessions(path := write_csv(tmp_path / "table.csv", rows))
    assert [each.state for each in found] == ["completed", "completed", "expired"]
    assert (found[0].preference, found[0].feedback) == ("TIE", "=1")
    assert [each.place for each in read(path)[0]] == [0, 1, 3]


def test_a_bad_score_does_not_change_the_scale_of_other_rows(tmp_path):
    header = "policy_a,policy_b,preference,progress_a (%),task"
    rows = [f"a,b,A,{score},open the drawer" for score in (80, 60, "lots", 1)]
    (path := tmp_path / "table.csv").write_text("\n".join([header, *rows]))
    found = sessions(path)
    assert [each.episodes[0].progress for each in found] == [0.8, 0.6, 0.01]
    assert {each.instruction for each in found} == {"open the drawer"}


def test_a_table_is_read_as_for_ranking(tmp_path):
    (path := tmp_path / "table.csv").write_text("won,lost,count,note\nb,a,2,x\na,b,1,y")
    options = ReadOptions(column={"winner": "won", "loser": "lost"})
    source = read_source(path, options, tally := Tally())
    verdicts = [(x.cells["policy_a"], x.cells["preference"]) for x in source.drafts]
    assert verdicts == [("a", "B")] * 2 + [("a", "A")]
    assert tally.warnings == ["These columns are not imported: 'note'."]


def test_codes_stop_the_import_where_only_the_ties_could_be_read(tmp_path):
    (path := tmp_path / "table.csv").write_text("A,B,preference\na,b,tie\na,b,1\na,b,0")
    with pytest.raises(TableError, match="--preference-codes"):
        read(path)
    assert [x.preference for x in sessions(path, preference_codes="1,0")] == ["TIE", "A", "B"]


@pytest.mark.parametrize("write", [dump, data_set])
def test_hugging_faces_cache_is_read_through_its_links(write, tmp_path):
    repository = tmp_path / "datasets--lab--trials"
    (blobs := repository / "blobs").mkdir(parents=True)
    (root := repository / "snapshots" / "abc123").mkdir(parents=True)
    write(root, [trial(1), trial(2)])
    if write is data_set:
        media(root, 1, "A_alpha/x_video_left.mp4", b"video")
    expected = sessions(root)
    for number, file in enumerate([each for each in root.rglob("*") if each.is_file()]):
        file.rename(blobs / str(number))
        file.symlink_to(os.path.relpath(blobs / str(number), file.parent))
    assert sessions(root) == sessions(repository) == expected
    videos = [file.read_bytes() for file in read(root)[0][0].files.values()]
    assert videos == [b"video"] * (write is data_set)
    blobs.rename(tmp_path / "elsewhere")
    blobs.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(TableError, match="leads out of the folder"):
        read(root)


LETTERS = " .'=aAsSßςΣİé\N{FULLWIDTH LATIN SMALL LETTER E}\N{COMBINING ACUTE ACCENT}"


@given(st.text(LETTERS, min_size=1, max_size=4), st.data())
def test_names_that_a_board_would_merge_are_one_policy(name, data):
    other = data.draw(st.sampled_from([name.upper(), name.casefold(), f"{name}.", f"{name} "]))
    one, two = (name_key(clean_text(as_text_cell(each))) for each in (name, other))
    assert one != two or policy_key(name) == policy_key(other)


def test_keywords_as_people_type_them(tmp_path):
    row = {"policy_a": "a", "policy_b": "b", "preference": "Tie.", "status": "Counted."}
    (session,) = sessions(write_csv(tmp_path / "table.csv", [row]))
    assert (session.state, session.preference) == ("completed", "TIE")


def test_an_index_that_cannot_be_understood_is_refused(tmp_path):
    index = data_set(tmp_path, [trial(1)]) / "global_metadata.yaml"
    index.write_text("policy_index:\n  alpha:\n    open_source:true\n")
    with pytest.raises(TableError, match="'alpha' needs keys"):
        read(tmp_path)
