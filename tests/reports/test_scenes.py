import base64
import io

import pytest
from PIL import Image

from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Session
from robot_arena.reports.scheduling import QUEUED_AT_ONCE
from robot_arena.reports.tasks import follow_settings
from tests.reports.model_server import SCENE

embedded = pytest.mark.parametrize("backend", ["embedded"])


def test_a_scene_is_labelled_once_when_its_frames_are_ready(with_model, server):
    server.answers["label"] = SCENE | {"description": "A <b>cup</b>\0\non a table."}
    rig = with_model(llm_vision_model="looker")
    (session,) = rig.add(feedback="")
    first, *others = rig.upload(session, "left", "wrist") + rig.upload(session, "left", label="B")
    rig.ingest(session, first)
    rig.drain()
    assert server.asked == [] and rig.label(session)["category"] == "Pick and Place"

    for upload in others:
        rig.ingest(session, upload)
        rig.drain()
    (asked,) = server.asked
    jpegs = [base64.b64decode(url.partition(",")[2]) for url in asked.pictures]
    assert [Image.open(io.BytesIO(jpeg)).size for jpeg in jpegs] == [(512, 288)] * 2
    expected = SCENE | {"description": "A <b>cup</b> on a table.", "model": "looker", "frames": 2}
    assert expected.items() <= rig.label(session).items()
    assert [each.category for each in rig.report().by_category] == ["Tool Use"]
    assert sum(row.name == "session.labelled" for row in rig.undone("ranking")) == 2


@embedded
def test_without_video_the_instruction_is_labelled_until_video_comes(with_model, server):
    server.answers["label"] = SCENE
    rig = with_model(llm_vision_model="looker")
    (session,) = rig.add(feedback="")
    rig.drain()
    label = rig.label(session)
    assert (label["model"], label["view_clear"], label["instruction_clear"]) == (
        "writer",
        None,
        True,
    )
    rig.ingest(session, rig.upload(session, "left")[0])
    rig.drain()
    assert (rig.label(session)["model"], rig.label(session)["view_clear"]) == ("looker", True)


@embedded
def test_no_frame_is_sent_without_a_vision_model(with_model, server):
    rig = with_model()
    (session,) = rig.add(feedback="")
    rig.ingest(session, rig.upload(session, "left")[0])
    rig.drain()
    assert [asked.pictures for asked in server.asked] == [[]]


@embedded
def test_an_invented_category_is_not_kept(with_model, server):
    server.answers["label"] = SCENE | {"category": "Juggling"}
    rig = with_model()
    (session,) = rig.add(feedback="")
    rig.drain()
    assert rig.label(session)["category"] == "Pick and Place"
    assert [bool(row.parked_at) for row in rig.undone()] == [True]


def test_a_model_set_later_works_through_the_backlog_then_writes(plain, with_model, server):
    sessions = [plain.add(instruction=f"lift cube {n % 12}")[0] for n in range(QUEUED_AT_ONCE * 3)]
    plain.drain()
    rig = with_model()
    follow_settings(rig.runtime)
    assert len(rig.undone()) == 2 * QUEUED_AT_ONCE
    rig.drain()
    assert {rig.label(session)["model"] for session in sessions} == {"writer"}
    jobs = [asked.job for asked in server.asked]
    assert sorted(jobs[:-2]) == ["label"] * 12 + ["read"] * 2 and jobs[-2:] == ["report"] * 2
    assert rig.report().behaviours.sessions == len(sessions)


@embedded
def test_a_session_without_an_instruction_has_no_category_until_frames_are_seen(with_model, server):
    rig = with_model(llm_vision_model="looker")
    (new,), (old,) = rig.add(instruction="", feedback=""), rig.add(instruction="", feedback="")
    rig.drain()
    assert rig.label(new)["category"] is None and server.asked == []
    with rig.runtime.database.write() as db:
        db.get_one(SceneLabel, old.id).category = "Pick and Place"
    follow_settings(rig.runtime)
    assert rig.label(old)["category"] is None and rig.report().by_category == []

    server.answers["label"] = SCENE
    rig.ingest(new, rig.upload(new, "left")[0])
    rig.drain()
    follow_settings(rig.runtime)
    assert rig.label(new)["category"] == "Tool Use"

    with rig.runtime.database.write() as db:
        db.get_one(Session, old.id).instruction = "open the jar"
    follow_settings(rig.runtime)
    assert rig.label(old)["category"] == "Open / Close"


@embedded
def test_the_frame_of_a_video_that_was_taken_down_is_sent_to_no_model(with_model, server):
    server.answers["label"] = SCENE
    rig = with_model(llm_vision_model="looker")
    (session,) = rig.add(feedback="")
    for upload in rig.upload(session, "left", "wrist"):
        rig.ingest(session, upload)
    which = {"camera": "left", "reason": "a face"}
    rig.api.operator.post(f"/sessions/{session.public_id}/take-down", which)
    rig.drain()
    assert [len(asked.pictures) for asked in server.asked] == [1]
