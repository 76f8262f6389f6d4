"""Several stations, manual ones, pauses, and rounds that a restored backup lacks."""

import io

import pytest

from robot_arena.core.backup.restoring import restore
from robot_arena.core.backup.saving import save
from robot_arena.core.events.kinds import PolicyChecked
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.ingest.tasks import CONSUMER as INGEST
from robot_arena.wire.config import OVERLAP
from tests.experiments.lab import SCORES, Lab, request
from tests.experiments.test_rounds import leave_idle
from tests.support.api import Api
from tests.support.rows import drain
from tests.support.videos import mp4

embedded = pytest.mark.parametrize("backend", ["embedded"])
NAMES = [{"name": name} for name in SCORES]


def test_each_station_and_job_on_one_token_has_its_own_round(api):
    lab = Lab(api)
    stations = [{"station_id": "a", "job": 1, "jobs": 2}, {"station_id": "a", "job": 2, "jobs": 2}]
    rounds = [lab.ask(**each)["round"] for each in (*stations, {"station_id": "a copy"})]
    assert [each["number"] for each in rounds] == [1, 2, 3]
    assert lab.ask(**stations[1])["round"]["session_id"] == rounds[1]["session_id"]

    # Started again with one job, it takes up what the second left.
    lab.finish(lab.ask(station_id="a")["round"])
    assert lab.ask(station_id="a")["round"]["session_id"] == rounds[1]["session_id"]
    assert all(lab.finish(each)["status"] == "scored" for each in rounds[1:])
    assert lab.get()["rollouts"] == 9


@embedded
def test_a_second_experiment_on_one_token_is_refused_and_cuts_nothing(api):
    first = Lab(api)
    second = Lab(api, first.person, name="Another")
    round_ = first.ask(station_id="a")["round"]
    refusal = second.ask(status=409, station_id="b")["error"]
    assert refusal["code"] == "account_busy" and "Pick v3" in refusal["message"]
    first.person.post(f"{first.path}/pause", {"station_id": "a"})
    assert second.ask(station_id="b")["round"]
    assert api.row(round_["session_id"]).state == "open"


@embedded
def test_it_says_whether_it_is_idle_paused_or_running(api):
    def standing():
        shown = lab.person.get(f"{lab.path}/summary")
        revisions.append(shown["revision"])
        return shown["state"], shown["idle"], shown["round_open"], bool(shown["last_round_at"])

    lab, revisions = Lab(api), []
    assert standing() == ("running", True, False, False)
    round_ = lab.ask()["round"]
    assert standing() == ("running", False, True, False)
    lab.person.post(f"{lab.path}/pause")
    assert standing() == ("paused", False, True, False)
    lab.finish(round_)
    assert standing() == ("running", False, False, True)
    assert len(set(revisions)) == 4


@embedded
def test_a_round_is_never_blocked_by_its_attempts(api):
    lab = Lab(api)
    round_ = lab.ask()["round"]
    session = f"/sessions/{round_['session_id']}"
    for attempt in range(1, 23):
        lab.person.post(f"{session}/episodes/A/reruns", {"attempt": attempt, "reason": "cut"})
    assert lab.finish(round_)["status"] == "scored"


@embedded
def test_a_round_with_a_missing_score_does_not_end(api):
    lab = Lab(api)
    round_ = lab.ask()["round"]
    for label, score in zip("ABC", (1, None, 0), strict=True):
        lab.score(round_, label, score)
    refusal = lab.person.put(f"/sessions/{round_['session_id']}/verdict", {}, 409)
    assert "score B" in refusal["error"]["message"]


@embedded
def test_a_manual_station_needs_no_platform_server_or_relay_and_its_video_is_ingested(open_api):
    api = open_api((), relay=False)
    tasks = [{"instruction": "lift the {object}", "scenes": {"object": ["cup"], "at": [1]}}]
    lab = Lab(api, manual=True, policies=NAMES, tasks=tasks, platform="NO-SUCH")
    round_ = lab.ask()["round"]
    assert {each["label"]: each["policy"] for each in round_["sides"]} == lab.names(round_)
    assert (round_["task"]["instruction"], round_["conditions"]["at"]) == ("lift the cup", "1")
    session = f"/sessions/{round_['session_id']}"
    lab.person.get(f"{session}/earlier-picture/video", 404)
    lab.score(round_, "A", 1)
    lab.person.put(f"{session}/episodes/A/files/video", data=mp4(1))
    assert lab.finish(round_)["status"] == "scored"
    drain(api.runtime, INGEST)
    (video,) = lab.person.get(session)["episodes"][0]["videos"]
    assert video["state"] == "ready" and lab.get()["servers"] == []

    def earlier_picture(person, name):
        later = Lab(api, person, manual=True, policies=NAMES, tasks=tasks, name=name).ask()["round"]
        return person.send("GET", f"/sessions/{later['session_id']}/earlier-picture/video")

    frame = lab.person.send("GET", video["frame_url"].removeprefix("/api/v1")).data
    assert earlier_picture(lab.person, "Next week").data == frame
    assert earlier_picture(api.account("south", "South Lab"), "Theirs").status_code == 404


@embedded
def test_one_policy_can_be_held_to_a_threshold(api):
    lab = Lab(api, manual=True, policies=NAMES[:1], goal="at_least", threshold=0.6)
    played = lab.play()
    assert (lab.get()["state"], lab.get()["answer"]) == ("decided", "yes") and len(played) < 40
    assert lab.person.get(f"/sessions/{played[0]['session_id']}")["policy_b"] is None


@embedded
def test_one_checkpoint_enters_with_several_settings_which_are_then_fixed(api):
    server = {"url": "ws://127.0.0.1:9/oak", "fingerprint": "a"}
    entries = [{"name": "oak", **server}, {"name": "elm", **server, "execution": "overlap"}]
    lab = Lab(api, policies=entries)
    assert [lab.policy(name).playback for name in ("oak", "elm")] == [
        None,
        {"execution": "overlap"},
    ]
    lab.play(1)
    changed = [entries[0], entries[1] | {"blend": 3}]
    assert "elm" in str(lab.person.post("/experiments", request(policies=changed), 409))
    same = [entries[0], entries[0] | {"name": "elm"}]
    assert "one server" in str(
        lab.person.post("/experiments", request(name="x", policies=same), 409)
    )


@embedded
def test_a_changed_station_is_listed_and_no_secret_is_kept(api):
    source = {"command": ["run", "--api-key", "s1", "--token=s2", "https://u:s3@gpu:80/s4?k=s5"]}
    entries = [{"name": "oak", "source": source, "step": 500}, {"name": "elm"}]
    lab = Lab(api, manual=True, policies=entries, published=True, seed=7)
    for steps in (100, 100, 200):
        settings = {"max_steps": steps, "code": "s6", "robot": {"headers": {"X": "s7"}}}
        lab.finish(lab.ask(settings=settings, software={"lerobot": "0.7.1"})["round"])
        lab.settle()
    shown = lab.get()
    (change,) = shown["changes"]
    assert (change["round"], change["detail"]) == (3, "max_steps: from 100 to 200.")
    provenance = shown["provenance"]
    assert [each["first_round"] for each in provenance["stations"]] == [1, 3]
    assert (provenance["seed"], provenance["policies"][0]["step"]) == (7, 500)
    assert provenance["policies"][0]["source"]["command"][-1] == "https://gpu:80"
    assert not any(f"s{number}" in str(provenance) for number in range(1, 8))
    assert "gpu" not in str(api.visitor.get(lab.path))


def test_a_restored_backup_takes_back_the_rounds_that_the_station_holds(api, tmp_path):
    lab = Lab(api)
    first = lab.ask()["round"]
    save(api.runtime, backup := io.BytesIO())
    lab.finish(first)
    held = [(each, lab.names(each)) for each in (first, *lab.play(2))]
    before = lab.get()["result"]
    restore(older := Runtime.open(Settings.model_construct(home=tmp_path / "restored")), backup)
    lab.api = Api(older)
    lab.person.app = lab.api.app

    recover = f"{lab.path}/rounds/recover"
    lab.person.post(recover, {"voucher": first["voucher"][1:]}, 409)
    for round_, names in held:
        for _ in range(2):
            lab.person.post(recover, {"voucher": round_["voucher"]})
        assert lab.ask()["round"]["session_id"] == round_["session_id"]
        session = f"/sessions/{round_['session_id']}"
        for label, name in names.items():
            lab.person.put(f"{session}/episodes/{label}", {"progress": SCORES[name]})
        assert lab.person.put(f"{session}/verdict", {})["status"] == "scored"
    after = lab.get()
    assert after["result"] == before
    assert [change["kind"] for change in after["changes"]] == ["recovered"] * 3
    assert lab.ask()["round"]["number"] == 4


@embedded
def test_a_round_that_was_played_again_is_not_taken_back(api):
    lab = Lab(api)
    left = lab.ask(station_id="a")["round"]
    leave_idle(api, hours=1)
    assert lab.ask(station_id="b")["round"]["number"] == 1
    lab.person.post(f"{lab.path}/rounds/recover", {"voucher": left["voucher"]}, 409)


@embedded
def test_overlap_needs_a_station_that_can_and_a_server_cannot_change_its_execution(api):
    lab = Lab(api)
    config = {"action_space": "joint_position", "execution": "overlap"}
    lab.set_health("oak", config=config, needs=OVERLAP)
    with api.runtime.database.write() as db:
        announce(db, PolicyChecked(lab.policy("oak").id))
    lab.settle()
    assert OVERLAP in str(lab.ask(status=409, history=True))
    assert lab.ask(history=True, overlap=True)["round"]

    lab.set_health("oak", config=config | {"execution": "wait"})
    assert "other weights or settings" in lab.ask(history=True, overlap=True)["notice"]
