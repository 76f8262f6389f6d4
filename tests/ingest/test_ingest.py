import io
import pickle

import av
import pytest
from prometheus_client import REGISTRY
from sqlalchemy import select

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.database.tables.ingest import SceneDifference
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.events.delivery import deliver_next
from robot_arena.core.events.kinds import EpisodeUploaded
from robot_arena.core.events.outbox import announce
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.ingest.tasks import CONSUMER
from tests.experiments.lab import Lab
from tests.support.api import Api
from tests.support.rows import drain
from tests.support.videos import encode, mp4, pictures, repackaged, table

embedded = pytest.mark.parametrize("backend", ["embedded"])


def arena(runtime):
    api = Api(runtime)
    api.judge = api.account()
    api.policy("alpha")
    api.policy("beta")
    return api


def videos(api, session):
    episodes = api.visitor.get(f"/sessions/{session}")["episodes"]
    return [video for episode in episodes for video in episode["videos"]]


def announced(runtime):
    with runtime.database.read() as db:
        names = select(OutboxRow.name).filter_by(consumer="reports").order_by(OutboxRow.id)
        return db.scalars(names.where(OutboxRow.name.like("media.%"))).all()


def checked():
    outcomes = ("remuxed", "broken")
    return [REGISTRY.get_sample_value("arena_videos_total", {"outcome": o}) for o in outcomes]


def test_a_good_video_plays_and_a_broken_one_is_kept_and_flagged(runtime):
    api, before = arena(runtime), checked()
    session = api.complete(api.judge, videos=[mp4(1), b"not a video"])
    drain(runtime, CONSUMER, BROKER)
    good, broken = videos(api, session)
    with av.open(io.BytesIO(api.http.get(good["url"]).data)) as container:
        assert len(list(container.decode())) == 6
    assert api.http.get(good["frame_url"]).data.startswith(b"\xff\xd8")
    assert (broken["state"], broken["url"]) == ("broken", None)
    assert "not a whole MP4" in broken["error"]
    assert api.http.get(f"/api/v1/media/{broken['id']}/original").data == b"not a video"
    assert api.row(session).status == "counted"
    assert announced(runtime) == ["media.ready", "media.rejected"]
    assert checked() == [count + 1 for count in before]


@embedded
def test_a_repeated_event_changes_nothing(runtime):
    api = arena(runtime)
    session = api.complete(api.judge, videos=[mp4(1)])
    with runtime.database.write() as db:
        announce(db, EpisodeUploaded(api.row(session).id, videos(api, session)[0]["id"]))
    drain(runtime, CONSUMER)
    assert announced(runtime) == ["media.ready"]
    assert len(list(runtime.objects.listing())) == 3


@embedded
def test_a_trajectory_is_never_read(runtime, monkeypatch):
    api = arena(runtime)
    api.play(api.judge, session := api.start(api.judge))
    api.judge.put(f"/sessions/{session}/episodes/A/files/trajectory", data=pickle.dumps([1]))
    monkeypatch.setattr(runtime.objects, "read", lambda *_: pytest.fail("it was read"))
    with runtime.database.write() as db:
        announce(db, EpisodeUploaded(1, 1))
    assert deliver_next(runtime, CONSUMER)
    assert announced(runtime) == []


@embedded
def test_a_copy_is_held_and_two_covered_cameras_are_not(runtime):
    api, dark = arena(runtime), encode([image * 0 for image in pictures(0)])
    sent = (mp4(1), repackaged(mp4(1), "mov"), dark, dark)
    sessions = [api.complete(api.judge, videos=[video]) for video in sent]
    drain(runtime, CONSUMER, BROKER)
    assert [api.row(one).status for one in sessions] == ["counted", "held", "counted", "counted"]


@embedded
@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("video_max_bytes", "over 5 bytes"),
        ("video_max_frames", "over 5 frames"),
        ("video_max_pixels", "over 5 pixels"),
    ],
)
def test_the_limits_are_settings(open_runtime, limit, cause):
    api = arena(open_runtime(**{limit: 5}))
    session = api.complete(api.judge, videos=[mp4(1)])
    drain(api.runtime, CONSUMER)
    assert cause in videos(api, session)[0]["error"]


@embedded
@pytest.mark.parametrize("call", ["read", "put"])
def test_an_outage_of_the_store_neither_flags_a_video_nor_parks_it(open_runtime, call):
    api = arena(runtime := open_runtime(event_attempts=2, event_retry_seconds=0))
    session = api.complete(api.judge, videos=[mp4(1)])

    def fail(*_):
        raise StoreUnavailable("down")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime.objects, call, fail)
        assert all(deliver_next(runtime, CONSUMER) for _ in range(4))
    assert videos(api, session)[0]["state"] == "pending"
    drain(runtime, CONSUMER)
    assert videos(api, session)[0]["state"] == "ready"


@embedded
@pytest.mark.parametrize("labels", ["ABCDE", "EDCBA"])
def test_each_start_is_compared_with_the_first_episodes(runtime, labels):
    lab = Lab(Api(runtime), manual=True, policies=[{"name": name} for name in "vwxyz"])
    round_ = lab.ask()["round"]
    session = f"/sessions/{round_['session_id']}"
    for label in labels:
        lab.score(round_, label, 1)
        start = table(cup=200 if label == "D" else 100)
        lab.person.put(f"{session}/episodes/{label}/files/video", data=encode([start]))
        drain(runtime, CONSUMER)
    lab.person.put(f"{session}/verdict", {})
    shown = lab.person.get(session)["start_differences"]
    assert [(each["label"], each["share"] > 0) for each in shown] == [(x, x == "D") for x in "BCDE"]
    with runtime.database.read() as db:
        assert labels != "ABCDE" or len(db.scalars(select(SceneDifference)).all()) == 4
