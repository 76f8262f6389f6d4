import pytest
from sqlalchemy import delete

from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.ranking import Board
from robot_arena.core.database.tables.sessions import Hold
from robot_arena.core.events.delivery import deliver_next
from robot_arena.ranking import jobs
from robot_arena.ranking.tasks import CONSUMER
from robot_arena.wire.api.boards import METHODS
from tests.ranking.rig import embedded_only, ranked
from tests.support import rows

OPEN = {"policy-000", "policy-002"}
FILTERS = [
    ({"category": "tool USE"}, lambda row: row["category"] == "Tool Use"),
    ({"organization": "lab-001", "method": "task"}, lambda row: row["organization"] == "lab-001"),
    (
        {"since": "2025-03-01", "until": "2025-08-31"},
        lambda row: "2025-03" <= row["completed_at"] < "2025-09",
    ),
    ({"open_source": "true"}, lambda row: {row["policy_a"], row["policy_b"]} <= OPEN),
    (
        {"open_source": "false", "until": "2025-10-01T02:00:00+02:00", "category": ""},
        lambda row: (
            not {row["policy_a"], row["policy_b"]} & OPEN and row["completed_at"] < "2025-10"
        ),
    ),
]


def test_a_filter_is_a_job_whose_command_reproduces_it(arena, tmp_path):
    sessions = arena.fill().visitor.get("/export", format="json")
    for query, passes in FILTERS:
        for _ in range(2):
            reply = arena.visitor.send("GET", "/leaderboard", query_string=query)
            assert (reply.status_code, reply.headers["Retry-After"]) == (202, "1")
        arena.work()
        board = arena.board(**query)
        assert board["comparisons"] == sum(map(passes, sessions)) > 0
        assert arena.recompute(board, tmp_path) == ranked(board)
    assert arena.count(BoardRequest) == len(FILTERS)


def test_an_earlier_answer_is_served_as_stale_until_the_next(arena):
    first = arena.fill().filtered(organization="lab-000")
    arena.add(("policy-000", "policy-001", "A"), org="lab-000")
    arena.work()
    assert arena.board(organization="lab-000") == first | {"stale": True}
    arena.work()
    fresh = arena.board(organization="lab-000")
    assert (fresh["stale"], fresh["comparisons"]) == (False, first["comparisons"] + 1)
    assert arena.count(Board) == 2 * len(METHODS) + 1


@embedded_only
def test_filters_that_match_nothing_or_make_no_sense(arena):
    arena.fill(40)
    assert arena.board(category="Juggling")["warnings"] == [
        "No comparison has the category 'Juggling'."
    ]
    assert arena.count(BoardRequest) == 0
    assert arena.filtered(since="2031-01-01")["warnings"] == ["No comparison passes the filters."]
    for field, value in (
        ("method", "best"),
        ("since", "May"),
        ("until", "0001-01-01"),
        ("sort", "x"),
    ):
        assert arena.visitor.get("/leaderboard", 422, **{field: value})["error"]["field"] == field
    arena.visitor.get("/leaderboard", 422, since="2025-02-02", until="2025-02-01")


def test_visitors_cannot_flood_the_worker(open_arena, monkeypatch):
    arena = open_arena(board_jobs_waiting=3, board_jobs_per_minute=5).fill(40)
    monkeypatch.setattr(jobs, "MOST_CACHED", 2)

    def ask(days):
        paths = (f"/leaderboard?since=2025-01-{day:02}" for day in days)
        return [arena.visitor.send("GET", path).status_code for path in paths]

    assert ask([1, 2, 3, 4, 1]) == [202, 202, 202, 429, 202]
    # A result overtakes the jobs that wait.
    arena.add(("policy-000", "policy-001", "A"))
    deliver_next(arena.runtime, CONSUMER)
    assert arena.board()["comparisons"] == 41
    arena.work()
    assert ask([4, 5, 6, 3]) == [202, 202, 429, 200]
    arena.operator.post("/dry-runs", {"void": {"organization": "lab-000"}}, 202)
    arena.work()
    assert arena.count(Board) == 2 * len(METHODS) + 2


@embedded_only
def test_a_failed_fit_ends_the_polling(arena, monkeypatch):
    arena.fill(40).visitor.get("/leaderboard", 202, since="2025-02-01")
    monkeypatch.setattr(jobs, "answer", lambda *_, **__: 1 / 0)
    arena.work()
    assert (
        arena.visitor.get("/leaderboard", 500, since="2025-02-01")["error"]["code"] == "fit_failed"
    )
    assert arena.board()["comparisons"] == 40


def test_pairs_and_results_add_up(arena):
    wins = [("alpha", "beta", "A")] * 3 + [("beta", "alpha", "B"), ("beta", "alpha", "A")]
    arena.add(*wins, progress_a=0.75, progress_b=0.25)
    arena.add(("alpha", "beta", "TIE"), org="South Lab")
    arena.work()
    pairs = arena.visitor.get("/leaderboard/pairs", method="davidson")
    assert pairs["policies"] == ["alpha", "beta"]
    assert (pairs["wins"], pairs["ties"]) == ([[0, 4], [1, 0]], [[0, 1], [1, 0]])
    assert pairs["chance_better"][0][1] == pytest.approx(1 - pairs["chance_better"][1][0])
    assert pairs["chance_better"][0][1] > 0.5
    results = arena.visitor.get("/leaderboard/results", policy="alpha")
    tally = {"comparisons": 6, "wins": 4, "ties": 1, "losses": 1, "mean_progress": 0.55}
    assert results["by_opponent"] == [{"name": "beta", **tally}]
    assert [each["comparisons"] for each in results["by_organization"]] == [5, 1]
    arena.visitor.get("/leaderboard/results", 404, policy="omega")


def test_a_dry_run_is_the_board_after_the_real_change(arena):
    def places():
        return {line["policy"]: (line["rank"], line["score"]) for line in arena.board()["policies"]}

    def rehearse(change, make):
        before = arena.board(), places()
        path = f"/dry-runs/{arena.operator.post('/dry-runs', change, 202)['id']}"
        assert arena.operator.get(path, 202)["state"] == "pending"
        arena.work()
        (board,) = arena.operator.get(path, 200)["boards"]
        assert arena.board() == before[0]
        make()
        arena.work()
        assert (
            board["comparisons_after"] == arena.board()["comparisons"] != before[0]["comparisons"]
        )
        for when, expected in ("before", before[1]), ("after", places()):
            lines = (line for line in board["policies"] if line[f"score_{when}"] is not None)
            assert {x["policy"]: (x[f"rank_{when}"], x[f"score_{when}"]) for x in lines} == expected

    arena.fill()
    arena.add(("newcomer", "policy-000", "A"), org="lab-001")
    with arena.runtime.database.write() as db:
        held = rows.session(db, "policy-000", "policy-003", "B", status="held")
        db.add(Hold(session_id=held.id, kind="stake", detail=""))
    arena.work()
    scope = {"organization": "lab-001", "since": "2025-04-01T00:00:00Z"}
    rehearse({"void": scope}, lambda: arena.void(**scope))
    rehearse({"restore": 1}, lambda: arena.restore(1))
    decision = {"decision": "accepted", "reason": "no stake"}
    rehearse(
        {"accept": held.public_id},
        lambda: arena.operator.post(f"/holds/{held.public_id}/decision", decision),
    )


@embedded_only
def test_dry_runs_are_the_operators(arena):
    change = {"void": {"organization": "North Lab"}}
    arena.account().post("/dry-runs", change, 403)
    number = arena.operator.post("/dry-runs", change, 202)["id"]
    arena.work()
    arena.visitor.get(f"/dry-runs/{number}", 401)
    assert arena.operator.get(f"/dry-runs/{number}", 200)["boards"] == []
    arena.operator.get(f"/dry-runs/{number + 1}", 404)


def ask_as(arena, address, days):
    paths = (f"/api/v1/leaderboard?since=2025-01-{day:02}" for day in days)
    return [
        arena.http.get(path, environ_base={"REMOTE_ADDR": address}).status_code for path in paths
    ]


def test_one_visitor_cannot_shut_out_another(open_arena):
    arena = open_arena(board_jobs_per_minute=24).fill(40)
    assert ask_as(arena, "192.0.2.1", range(1, 26)) == [202] * 4 + [429] * 21
    assert ask_as(arena, "192.0.2.2", [26]) == [202]
    arena.work()
    assert ask_as(arena, "192.0.2.1", range(5, 9)) == [202, 202, 429, 429]
    assert ask_as(arena, "192.0.2.2", [27]) == [202]


def test_operators_and_evaluators_go_before_visitors(open_arena):
    arena = open_arena(board_jobs_waiting=3).fill(40)
    assert ask_as(arena, "192.0.2.1", [1, 2, 3]) + ask_as(arena, "192.0.2.2", [4]) == [202] * 3 + [
        429
    ]
    evaluator = arena.account()
    for day in ("2025-01-03", "2025-02-01"):
        evaluator.get("/leaderboard", 202, since=day)
    run = arena.operator.post("/dry-runs", {"void": {"organization": "lab-000"}}, 202)
    deliver_next(arena.runtime, CONSUMER)
    evaluator.get("/leaderboard", 200, since="2025-02-01")
    arena.operator.get(f"/dry-runs/{run['id']}", 200)
    assert ask_as(arena, "192.0.2.1", [2, 3]) == [202, 200]


@embedded_only
def test_a_jobs_state_does_not_come_from_the_outbox(arena):
    arena.fill(40).visitor.get("/leaderboard", 202, since="2025-02-01")
    run = arena.operator.post("/dry-runs", {"void": {"organization": "lab-000"}}, 202)
    with arena.runtime.database.write() as db:
        db.execute(delete(OutboxRow))
    arena.visitor.get("/leaderboard", 202, since="2025-02-01")
    assert arena.operator.get(f"/dry-runs/{run['id']}", 202)["state"] == "pending"
    assert arena.count(OutboxRow) == 0
