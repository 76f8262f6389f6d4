"""When a refit is skipped, what stays up when one fails, and what is published with it."""

import pytest
from sqlalchemy import select

from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.events.kinds import SessionLabelled
from robot_arena.core.events.outbox import announce
from robot_arena.ranking import fitting, review
from robot_arena.stats import rank
from robot_arena.stats.ranking import engine
from tests.ranking.rig import ranked


@pytest.fixture
def backend():
    return "embedded"


def test_a_new_label_causes_no_fit_and_no_audit(arena, monkeypatch, tmp_path):
    before = arena.fill(60).board()
    arena.review()
    with arena.runtime.database.write() as db:
        label = db.scalar(select(SceneLabel).join(Session).where(Session.status == "counted"))
        label.category = "Juggling"
        announce(db, SessionLabelled(label.session_id))
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "rank", None)
        patch.setattr(review, "audit", None)
        arena.work()
        arena.review()
    after = arena.board()
    assert after["snapshot_id"] > before["snapshot_id"] and not after["stale"]
    assert ranked(before) == ranked(after) == arena.recompute(after, tmp_path)
    assert not arena.visitor.get("/transparency")["stale"]
    assert "Juggling" in str(arena.visitor.get("/leaderboard/pairs")["by_category"])
    assert arena.filtered(category="Juggling")["comparisons"] == 1


def test_the_last_board_stays_up_when_a_fit_is_refused(arena, monkeypatch):
    before = arena.fill(60).board()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "MAX_POLICIES", 4)
        arena.add(("fifth", "policy-000", "A"))
        arena.work()
        assert arena.board() == before
        assert arena.filtered(organization="lab-000")["policies"]
    with arena.runtime.database.read() as db:
        error = db.scalar(select(OutboxRow.error).where(OutboxRow.parked_at.is_not(None)))
    assert "keeps its last board" in error and "limit is 4" in error
    arena.add(("fifth", "policy-000", "B"))
    arena.work()
    assert arena.board()["comparisons"] == 62


@pytest.mark.parametrize(("broken", "headline"), [("task", 61), ("joint", 60)])
def test_a_method_that_fails_keeps_its_last_board(arena, monkeypatch, broken, headline):
    arena.fill(60)

    def failing(rows, method, **settings):
        return 1 / 0 if method == broken else rank(rows, method, **settings)

    monkeypatch.setattr(fitting, "rank", failing)
    arena.add(("policy-000", "policy-001", "A"))
    arena.work()
    assert arena.board(method=broken)["comparisons"] == 60
    assert arena.board()["comparisons"] == headline


def test_by_default_a_small_arena_is_ranked_and_explained(open_arena, tmp_path):
    arena = open_arena(min_comparisons=None).fill(50)
    board = arena.board()
    assert [line["rank"] for line in board["policies"]] == [1, 2, 3, 4]
    assert arena.recompute(board, tmp_path) == ranked(board)
    explanations = [each["explanation"] for each in board["details"].values()]
    assert sorted(each["preference_rank"] for each in explanations) == [1, 2, 3, 4]
