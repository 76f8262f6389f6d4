import pytest

from tests.ranking.rig import embedded_only, run


def test_findings_follow_each_refit_and_go_to_the_operator_alone(arena, tmp_path):
    arena.fill(600, organizations=5, expired=0.2).review()
    assert arena.operator.get("/findings")["items"] == []
    worst, *others = [line["policy"] for line in reversed(arena.board()["policies"])]
    lies = [(worst, other, "A") for other in others] + [(other, worst, "B") for other in others]
    arena.add(*lies * 15, org="Shill Lab")
    arena.work()
    assert arena.visitor.get("/transparency")["stale"]
    arena.review()
    page = arena.operator.get("/findings")
    assert {each["organization"] for each in page["items"]} == {"Shill Lab"}
    assert worst in {each["policy"] for each in page["items"]}
    assert page["audits"][0]["snapshot_id"] == arena.board()["snapshot_id"]
    arena.visitor.get("/findings", 401)
    arena.account().get("/findings", 403)
    assert "p_value" not in arena.visitor.send("GET", "/transparency").text

    (tmp_path / "all.csv").write_bytes(arena.operator.send("GET", "/export?all=true").data)
    offline = run("audit", tmp_path / "all.csv")["findings"]
    assert {each["message"] for each in offline} == {each["message"] for each in page["items"]}

    arena.add(lies[0], org="Shill Lab")
    arena.work()
    arena.review()
    assert (
        arena.operator.get("/findings")["items"][0]["first_seen_at"]
        == page["items"][0]["first_seen_at"]
    )
    arena.void(organization="Shill Lab")
    arena.review()
    assert arena.operator.get("/findings")["items"] == []


def test_transparency_shows_shares_completion_and_the_board_without_each(arena):
    arena.fill(expired=0.25).review()
    sessions = arena.operator.get("/export", all="true", format="json")
    page = arena.visitor.get("/transparency")
    assert (page["stale"], len(page["organizations"]), len(page["policies"])) == (False, 3, 4)
    assert sum(each["share"] for each in page["organizations"]) == pytest.approx(1)
    lab = page["organizations"][0]
    own = [row["status"] for row in sessions if row["organization"] == lab["organization"]]
    assert lab["comparisons"] == own.count("counted")
    assert lab["completion"] == pytest.approx(own.count("counted") / len(own))
    arena.void(organization=lab["organization"])
    assert {line["policy"]: line["score_after"] for line in lab["without"]} == pytest.approx(
        {line["policy"]: line["score"] for line in arena.board()["policies"]}
    )


@embedded_only
def test_history_is_the_board_up_to_each_time(arena):
    arena.fill().review()
    points = arena.visitor.get("/leaderboard/history")["points"]
    assert len(points) == 24
    assert [each["at"] for each in points] == sorted(each["at"] for each in points)
    for point, board in (
        (points[-1], arena.board()),
        (points[9], arena.filtered(until=points[9]["at"])),
    ):
        assert point["comparisons"] == board["comparisons"]
        assert [x["score"] for x in point["policies"]] == [x["score"] for x in board["policies"]]


@embedded_only
@pytest.mark.parametrize("method", ["joint", "progress"])
def test_one_result_without_progress_is_reviewed(open_arena, method):
    arena = open_arena(ranking_method=method)
    arena.add(("alpha", "beta", "A"))
    arena.work()
    arena.review()
    (lab,) = arena.visitor.get("/transparency")["organizations"]
    assert (lab["share"], lab["without"]) == (1, None)
    assert "progress" in arena.board(method="progress")["warnings"][0]
