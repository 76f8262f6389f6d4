"""Sessions of more than two episodes, and attempts that are run again."""

import io

import pytest
from sqlalchemy import select

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.sessions import Upload
from robot_arena.wire.api.rounds import RoundAssignment
from tests.experiments.lab import Lab

CUT = {"attempt": 1, "reason": "the phone was locked"}


def start_round(api, person):
    return RoundAssignment(**Lab(api, person).ask()["round"])


def test_a_round_has_scores_and_stays_off_the_board(open_api):
    api = open_api(("alpha", "beta", "gamma"))
    made = start_round(api, person := api.account())
    path = f"/sessions/{made.session_id}"
    assert [side.label for side in made.sides] == ["A", "B", "C"]
    api.play(person, made.session_id)
    person.put(f"{path}/episodes/D", {"progress": 1}, 422)
    assert "send C" in person.put(f"{path}/verdict", {}, 409)["error"]["message"]
    api.relay_saw(made.session_id, "C", inferences=0, failed_at=now())
    person.post(f"{path}/episodes/C/reruns", CUT, 409)
    person.put(f"{path}/episodes/C", {"progress": 0.9})
    person.put(f"{path}/verdict", {"preference": "A"}, 422)

    assert person.put(f"{path}/verdict", {})["status"] == "scored"
    assert api.row(made.session_id).progress == {"A": 0.8, "B": 0.3, "C": 0}
    api.operator.post("/voids", {"session_id": made.session_id, "reason": "a rehearsal"})
    assert person.get(path)["status"] == "voided"
    api.visitor.get(path, 404)
    assert api.operator.get("/export", all=True, format="json") == []
    with api.runtime.database.read() as db:
        assert set(db.scalars(select(OutboxRow.name).filter_by(session_id=1))) == {"round.changed"}


def test_a_cut_attempt_is_kept_and_only_the_next_counts(api, person):
    api.play(person, session_id := api.start(person), videos=[b"cut short"])
    path = f"/sessions/{session_id}"
    for _ in range(2):
        assert person.post(f"{path}/episodes/A/reruns", CUT)["episodes"] == ["B"]
    person.post(f"{path}/episodes/A/reruns", CUT | {"attempt": 3}, 409)
    api.relay_saw(session_id, "A")
    person.put(f"{path}/episodes/A", {"progress": 1})
    assert person.put(f"{path}/verdict", {"preference": "A"})["status"] == "counted"

    shown = api.visitor.get(path)
    (cut,), again = shown["cut_episodes"], shown["episodes"][0]
    assert (cut["progress"], cut["cut_reason"], len(cut["videos"])) == (0.8, CUT["reason"], 1)
    assert (again["attempt"], again["policy"], again["videos"]) == (2, cut["policy"], [])
    assert [row["progress_a"] for row in api.visitor.get("/export", format="json")] == [1]
    assert api.visitor.get("/policies/alpha")["comparisons"] == 1


@pytest.mark.parametrize("backend", ["embedded"])
def test_a_second_attempt_needs_a_rollout_of_its_own(api, person):
    api.play(person, session_id := api.start(person))
    person.post(f"/sessions/{session_id}/episodes/A/reruns", CUT)
    person.put(f"/sessions/{session_id}/episodes/A", {"progress": 1})
    assert person.put(f"/sessions/{session_id}/verdict", {"preference": "A"})["status"] == "held"


def test_a_result_and_its_files_arrive_together_or_not_at_all(api, person):
    path = f"/sessions/{api.start(person)}/episodes/A"

    def send(result, status=None, **files):
        form = {kind: (io.BytesIO(content), kind) for kind, content in files.items()}
        return person.call("POST", path, status=status, data={"result": result, **form})

    send('{"progress": 2}', 422, left=b"a video")
    send('{"progress": 1}', 422, left=b"a video", ceiling=b"no such camera")
    assert person.get(path.replace("episodes/A", "receipt"))["episodes"] == []
    assert send('{"progress": 1}', left=b"a video", trajectory=b"rows")["episodes"] == ["A"]
    with api.runtime.database.read() as db:
        assert sorted(db.scalars(select(Upload.kind))) == ["left", "trajectory"]
