import json
import shlex

import pytest

from robot_arena.cli.output import CommandError
from tests.cli.import_rig import served
from tests.ranking.rig import embedded_only, ranked, run

pytestmark = embedded_only


@pytest.fixture
def arena(open_runtime):
    with served(open_runtime(ranking_method="task", ranking_seed=3, min_comparisons=20)) as arena:
        yield arena.fill(60, expired=0.2)


def test_the_command_that_export_prints_reproduces_the_board(arena, tmp_path):
    done = arena.command("export", "-o", tmp_path / "my sessions.csv")
    command = shlex.split(done.stderr.partition("board: arena ")[2])
    assert run(*command) == ranked(arena.board())
    assert arena.command("export").stdout_bytes == (tmp_path / "my sessions.csv").read_bytes()
    assert "policy-000" in arena.command("export", "--format", "table").stdout


def test_all_feeds_the_audit_and_needs_an_operator(arena, tmp_path):
    arena.command("export", "--all", "-o", path := tmp_path / "all.json")
    assert {row["status"] for row in json.loads(path.read_text())} == {"counted", "expired"}
    report = run("audit", path)
    assert (report["sessions"], report["comparisons"]) == (60, arena.board()["comparisons"])
    kept = path.read_bytes()
    with pytest.raises(CommandError, match="operator role"):
        arena.command("export", "--all", "-o", path, token=arena.account().secret)
    assert path.read_bytes() == kept
    with pytest.raises(CommandError, match="CSV or JSON"):
        arena.command("export", "-o", tmp_path / "all.xlsx")


def test_a_dry_run_prints_how_the_board_would_move(arena, monkeypatch):
    monkeypatch.setattr("robot_arena.cli.integrity.decisions.time.sleep", lambda _: arena.work())
    before = arena.board()
    result = arena.json("void", "org", "lab-000", "--dry-run")
    assert (
        result["boards"][0]["comparisons_after"] == before["comparisons"] - result["stop_counting"]
    )
    done = arena.command("void", "org", "lab-000", "--dry-run")
    assert "rank_after" in done.stdout and "Nothing was changed" in done.stderr
    assert (arena.board(), arena.visitor.get("/voids")["items"]) == (before, [])
