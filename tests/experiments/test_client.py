"""The Python client, and past sheets kept as experiments."""

import json

import pandas as pd
import pytest

from robot_arena.client import Arena, ArenaError
from robot_arena.stats import ReadOptions, compare
from tests.cli.import_rig import served
from tests.experiments.lab import Lab
from tests.support.api import Api

pytestmark = pytest.mark.parametrize("backend", ["embedded"])

OUTCOMES = {"policy": ["=oak", "007"] * 12, "success": [1, 0] * 10 + [1, 1, 0, 0]}
SHEETS = {
    "bare": OUTCOMES,
    "paired": OUTCOMES | {"round": [n // 2 for n in range(24)], "task": list("aabb") * 6},
}


@pytest.fixture
def arena(runtime):
    with served(runtime) as running:
        api = Api(runtime)
        running.lab = Lab(api, api.account("north"))
        running.client = Arena(running.url, running.lab.person.secret)
        yield running


def test_it_creates_lists_and_reads(arena):
    lab, client = arena.lab, arena.client
    policies = {entry["name"]: entry["url"] for entry in lab.request["policies"]}
    tasks = ["stack", {"instruction": "open", "stages": ["reached", "opened"]}]
    assert client.create_experiment("Pick v3", policies, tasks, 120) == lab.id
    lab.play(2)
    with pytest.raises(ArenaError, match="began with other budget"):
        client.create_experiment("Pick v3", policies, tasks, 60)
    listed = client.experiments()
    assert listed[["name", "state", "rollouts"]].values.tolist() == [["Pick v3", "running", 6]]
    result = client.result("Pick v3")
    assert result.to_frame()["mean"].tolist() == [1, 0.5, 0]
    assert compare(client.rollouts(lab.id)) == result
    client.stop_experiment("Pick v3")
    with pytest.raises(ArenaError, match="no such experiment"):
        client.result("another")

    assert client.board().empty and "score" in client.board()
    for name in ("alpha", "beta"):
        lab.api.policy(name, baseline=True)
    for _ in range(3):
        lab.api.complete(lab.person)
    lab.settle()
    assert client.board(method="davidson")["comparisons"].tolist() == [3, 3]
    sessions = client.sessions(limit=2)
    assert len(sessions) == 2 and sessions["closed_at"].is_monotonic_decreasing


@pytest.mark.parametrize("layout", SHEETS)
def test_a_past_sheet_gives_compares_result_and_so_does_its_export(arena, layout):
    lab, client, sheet = arena.lab, arena.client, SHEETS[layout]
    made = client.import_experiment("June", sheet, baseline="007")
    assert client.import_experiment("June", sheet, baseline="007") == made
    with pytest.raises(ArenaError, match="its own name"):
        client.import_experiment("June", sheet)
    lab.settle()
    expected = compare(sheet, baseline="007")
    assert expected.best == "=oak"
    assert client.result("June") == expected == compare(client.rollouts("June"))
    assert lab.person.get(f"/experiments/{made}")["state"] == "decided"
    lab.person.post(f"/experiments/{made}/rounds", {}, 409)


@pytest.mark.parametrize(("empty", "best"), [(None, None), ("skip", None), ("fail", "oak")])
def test_a_past_sheets_export_has_the_rows_that_were_left_out(arena, empty, best):
    errors = [""] * 12 + ["connection lost"] * 5 + [""] * 7
    scores = [1] * 11 + [0] * 6 + [None] * 4 + [1] * 3
    sheet = {"policy": ["oak"] * 12 + ["elm"] * 12, "success": scores, "error": errors}
    arena.client.import_experiment("June", sheet, options=ReadOptions(empty=empty))
    arena.lab.settle()
    rollouts, expected = arena.client.rollouts("June"), compare(sheet, empty=empty)
    assert (len(rollouts), rollouts["score"].isna().sum(), expected.best) == (24, 4, best)
    assert arena.client.result("June").summary == expected.summary == compare(rollouts).summary


def test_the_command_imports_a_sheet(arena, tmp_path, monkeypatch):
    monkeypatch.setenv("ARENA_HOME", str(tmp_path))
    # The command waits for the ranking worker, whose turn this is.
    monkeypatch.setattr(
        "robot_arena.cli.experiments.result.time.sleep", lambda _: arena.lab.settle()
    )
    sheet = pd.DataFrame(SHEETS["paired"]).rename(columns={"success": "how it went"})
    sheet.to_csv(path := tmp_path / "june.csv", index=False)
    arguments = "experiment", "import", path, "--column", "score=how it went", "--format", "json"
    assert json.loads(arena.command(*arguments).stdout) == compare(SHEETS["paired"]).to_dict() | {
        "read_as": None
    }
    (june,) = arena.lab.api.operator.get("/experiments", name="june")["items"]
    assert (june["imported"], june["published"], june["organization"]) == (True, False, "My lab")
