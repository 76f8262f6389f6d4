import contextlib
import io
import shutil
import time

import av
import numpy as np
import PIL.Image
import pytest

from robot_arena.broker.sessions.lifecycle import expire_idle_sessions
from robot_arena.evaluator import pace, policy
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.wire.errors import ArenaError
from tests.evaluator.arena import kept_files
from tests.evaluator.stand_ins import REASON, TASK, Person, Robot
from tests.relay.rig import Replica
from tests.support.policy_servers import Hangup
from tests.support.waiting import free_port

QUESTIONS = [
    "task", "ready A", "progress A", "scene", "ready B", "progress B", "preference", "reason",
    "valid",
]  # fmt: skip


def interrupt():
    raise KeyboardInterrupt


def expire(arena, open_runtime):
    time.sleep(0.01)
    expire_idle_sessions(open_runtime(session_idle_seconds=0.001))
    assert arena.sessions()[-1].state == "expired"


def test_session_after_session_is_counted_with_its_files(arena, station):
    station.run(arena, sessions=2)

    assert station.person.asked == ["clear", *QUESTIONS, *QUESTIONS]
    episode = ["joint_velocity", *["act"] * 12, "stop", "reset"]
    assert station.robot.calls == ["reset", *episode * 4, "close"]
    assert [session.status for session in arena.sessions()] == ["counted", "counted"]
    session = arena.sessions()[0]
    assert (session.instruction, session.preference, session.feedback) == (TASK, "A", REASON)
    episodes = [(e.progress, e.success, e.measures["steps"], e.camera) for e in session.episodes]
    assert episodes == [(1.0, True, 12, "left"), (0.3, False, 12, "left")]
    assert len(arena.policies["alpha"].observations) == 4
    assert PIL.Image.open(io.BytesIO(station.person.picture)).size == (2 * 518, 288)

    files = arena.files(session)
    assert len(files) == 8 and files == kept_files(station.folder, session)
    with av.open(io.BytesIO(files["B/wrist"])) as video:
        assert video.streams.video[0].codec_context.name == "h264"
        assert len(list(video.decode(video=0))) == 12
    trajectory = np.load(io.BytesIO(files["A/trajectory"]), allow_pickle=False)
    assert {name: array.shape for name, array in trajectory.items()} == {
        "action": (12, 8),
        "seconds": (12,),
        "frame": (12,),
        "action_space": (),
        "joint_position": (12, 7),
        "cartesian_position": (12, 6),
        "gripper_position": (12, 1),
    }
    assert not station.pending()


@pytest.mark.parametrize("backend", ["servers"])
@pytest.mark.parametrize("reachable", [True, False])
def test_files_go_straight_to_the_store_unless_it_is_out_of_reach(open_arena, station, reachable):
    closed = {} if reachable else {"s3_public_url": f"http://127.0.0.1:{free_port()}"}
    arena = open_arena("alpha", "beta", **closed)
    station.run(arena)

    (session,) = arena.sessions()
    assert session.status == "counted"
    assert len(files := arena.files(session)) == 8 and files == kept_files(station.folder, session)
    through_broker = [
        path for method, path in arena.requests if method == "PUT" and "files" in path
    ]
    assert len(through_broker) == (0 if reachable else 8)


def test_only_policies_that_the_cameras_can_serve_are_drawn(open_arena, station):
    arena = open_arena()
    arena.admit("alpha", "beta", needs_wrist_camera=False)
    arena.admit("wants-wrist")
    station.robot = Robot(["right", "wrist"])
    station.run(arena, sessions=4, cameras=["left", "right"], max_steps=1)

    assert "the left camera gives no image" in station.person.heard
    assert [sorted(session.names.values()) for session in arena.sessions()] == [
        ["alpha", "beta"]
    ] * 4
    assert {"A/right", "A/trajectory", "B/right", "B/trajectory"} == set(
        arena.files(arena.sessions()[0])
    )


def test_each_image_comes_from_the_camera_that_the_policy_means(open_arena, station):
    arena = open_arena()
    arena.admit("one", image_resolution=None)
    arena.admit("two", n_external_cameras=2, needs_stereo_camera=True)
    station.robot = Robot(["left", "right", "wrist", "left_stereo", "right_stereo", "wrist_stereo"])
    station.run(arena, third_person_camera="right_image", max_steps=1)

    def brightness(name):
        (seen,) = arena.policies[name].observations
        return {key[12:]: image.max() for key, image in seen.items() if "image" in key}

    assert brightness("one") == {"exterior_image_1_left": 80, "wrist_image_left": 120}
    assert brightness("two") == {
        "exterior_image_1_left": 40,
        "exterior_image_2_left": 80,
        "wrist_image_left": 120,
        "exterior_image_1_right": 160,
        "exterior_image_2_right": 200,
        "wrist_image_right": 240,
    }


def test_actions_are_shaped_for_droid_and_a_long_delay_is_not_made_up(arena, station, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += max(seconds, 1e-9)

    def act(action):
        times.append(clock.now)
        station.robot.actions.append(action)
        clock.now += 1 if len(times) == 3 else 0.01

    monkeypatch.setattr(pace, "time", clock := Clock())
    station.robot.real_time = True
    times, station.robot.act = [], act
    for server in arena.policies.values():
        server.reply = {"actions": np.array([[3, -3, 0.5, 0, 0, 0, 0, g] for g in (0.4, 0.6)])}
    station.run(arena, max_steps=6)

    assert np.diff(times[:6]) == pytest.approx([1 / 15, 1 / 15, 1, 1 / 15, 1 / 15])
    assert [list(action) for action in station.robot.actions[:2]] == [
        [1, -1, 0.5, 0, 0, 0, 0, 0],
        [1, -1, 0.5, 0, 0, 0, 0, 1],
    ]


def test_a_stop_before_the_first_action_makes_no_episode(arena, station):
    asked, actions = station.person.asked, station.robot.actions
    station.person.wants_stop = lambda: (
        "stopped"
        if asked[-1] == "ready A" and ("scene" not in asked or len(actions) == 2)
        else None
    )
    station.run(arena)

    assert station.person.asked[:6] == ["clear", "task", "ready A", "clear", "scene", "ready A"]
    assert [episode.measures["steps"] for episode in arena.sessions()[0].episodes] == [2, 12]


UNSAFE = {
    "not finite": {"actions": np.full((3, 8), 1e39)},
    "shape": {"actions": np.zeros((3, 7))},
    "empty": {"actions": np.zeros((0, 8))},
    "the limits are": {"actions": np.vstack([np.zeros(8), np.full(8, 500)])},
    "rows": {"actions": np.zeros((401, 8))},
    "not msgpack": b"\xc1",
    "reported an error": "Traceback in /srv/alpha/beta.py",
    "connection to the policy failed": Hangup(),
}


def test_nothing_unsafe_reaches_the_robot_from_a_direct_address(open_arena, station):
    arena = open_arena("alpha", "beta", relay=False)
    for cause, reply in UNSAFE.items():
        station.person = Person(continues=False)
        for server in arena.policies.values():
            server.reply = reply
        station.run(arena)

        assert cause in station.person.heard
        assert not any(word in station.person.heard for word in ("alpha", "beta", "127.0.0.1"))
        assert station.robot.calls[-2:] == ["stop", "close"] and not station.robot.actions
        assert arena.sessions()[-1].status == "invalid"


def test_a_direct_policy_is_reset_and_may_be_run_again(open_arena, station):
    arena = open_arena(relay=False)
    arena.admit("alpha", "beta", needs_session_id=True)
    station.person.before["ready B"] = lambda: arena.policy_at("B").script.append(Hangup())
    station.run(arena)

    (session,) = arena.sessions()
    assert session.status == "counted" and station.person.asked.count("ready B") == 2
    server = arena.policy_at("A")
    assert server.resets[0]["session_id"] == server.observations[0]["session_id"]
    assert session.public_id not in server.resets[0]["session_id"]


def test_a_failed_policy_is_explained_and_the_next_session_follows(arena, station):
    unsafe = [UNSAFE["not finite"]] * 2
    station.person.before["ready B"] = lambda: arena.policy_at("B").script.extend(unsafe)
    station.person.on_wait = arena.work
    station.run(arena, sessions=2)

    failed, following = arena.sessions()
    assert (failed.state, failed.labels, following.state) == ("policy-failed", ["A"], "completed")
    assert "Policy B failed. This is not held against you." in station.person.heard
    assert "go on" not in station.person.asked
    assert len(station.robot.actions) == 3 * 12


def test_a_lost_relay_costs_only_the_rollout_in_progress(arena, station):
    def restart():
        arena.relay = Replica(arena.runtime)
        record = station.pending()[0] / "session.json"
        record.write_text(record.read_text().replace(f":{port}", f":{arena.relay.port}"))
        raise KeyboardInterrupt

    port = arena.relay.port
    station.person.before = {"ready B": arena.relay.stop, "go on": restart}
    with pytest.raises(KeyboardInterrupt):
        station.run(arena)
    station.run(arena, sessions=0)

    assert "The connection to the relay failed" in station.person.heard
    assert station.person.asked.count("ready A") == 1
    assert [session.status for session in arena.sessions()] == ["counted"]


def test_expiry_before_b_is_explained_and_keeps_a(arena, station, open_runtime):
    station.person.before["ready B"] = lambda: expire(arena, open_runtime)
    station.run(arena)

    assert "expired, having been idle" in station.person.heard
    assert len(arena.files(arena.sessions()[0])) == 4 and not station.pending()


def test_a_verdict_after_expiry_is_kept_for_the_operator(arena, station, open_runtime):
    station.person.before["progress B"] = interrupt
    with pytest.raises(KeyboardInterrupt):
        station.run(arena)
    expire(arena, open_runtime)
    station.robot = None
    station.run(arena, sessions=0, robot="not_installed:Arm")

    (session,) = arena.sessions()
    assert (session.status, session.preference, len(arena.files(session))) == ("held", "A", 8)
    assert "Kept for the operator to review" in station.person.heard


def test_an_unscored_episode_of_an_expired_session_is_still_sent(arena, station, open_runtime):
    station.person.before["progress A"] = interrupt
    with pytest.raises(KeyboardInterrupt):
        station.run(arena)
    expire(arena, open_runtime)
    station.run(arena, sessions=0)

    assert len(arena.files(arena.sessions()[0])) == 4 and "ready B" not in station.person.asked


def test_a_new_start_sends_a_finished_episode_before_it_asks_anything(arena, station):
    def outage():
        arena.front = lambda app, environ, respond: (respond("502 Bad Gateway", []), [b""])[1]

    station.person.before = {"progress A": outage, "ready B": interrupt, "go on": interrupt}
    for sent in (0, 4):
        with pytest.raises(KeyboardInterrupt):
            station.run(arena)
        assert len(arena.files(arena.sessions()[0])) == sent
        arena.front = None


@pytest.mark.parametrize("status", ["200 OK", "400 Bad Request"])
def test_a_page_that_answers_in_the_arenas_place_loses_no_verdict(arena, station, status):
    def sign_in_page(app, environ, respond):
        if not environ["PATH_INFO"].endswith("verdict"):
            return app(environ, respond)
        arena.front = None
        respond(status, [])
        return [b"<html>Sign in to this network</html>"]

    arena.front = sign_in_page
    with contextlib.suppress(ArenaError):
        station.run(arena)
    station.run(arena, sessions=0)

    assert [session.status for session in arena.sessions()] == ["counted"]


def test_behind_the_relay_the_client_does_not_judge_a_silence(arena, station, monkeypatch):
    monkeypatch.setattr(policy, "REPLY_SECONDS", 0)
    station.person.continues = False
    station.run(arena)

    assert arena.sessions()[0].status == "counted"


def test_a_wait_is_explained_and_lasts_as_long_as_the_arena_asks(open_arena, station):
    arena = open_arena("alpha", "beta", unfinished_allowance=0)
    arena.api.start(arena.evaluator)
    station.person.on_wait = interrupt
    with pytest.raises(KeyboardInterrupt):
        station.run(arena)

    (seconds,) = station.person.waits
    assert f"asks you to wait {seconds:.0f} s" in station.person.heard
    assert f"wait {seconds:.0f} s for the next" in station.person.heard


def test_no_pair_is_explained_and_the_task_asked_again(open_arena, station):
    station.run(open_arena("alpha"), sessions=2)

    assert "There is no pair for you now: fewer than two policies" in station.person.heard
    assert station.person.asked == ["clear", "task", "task"]


def test_a_trial_admits_a_new_policy(arena, station):
    arena.admit("new", approve=False)
    arena.work()
    station.run(arena, trial=True)

    assert arena.api.operator.get("/policies/new")["status"] == "trialled"
    assert "never ranked" in station.person.heard


def test_a_wrong_code_or_address_is_found_before_the_robot_is_touched(arena, station):
    with pytest.raises(EvaluationError, match="refused the access code"):
        station.run(arena, code="wrong")
    arena.front = lambda app, environ, respond: (respond("404 Not Found", []), [b"no"])[1]
    with pytest.raises(EvaluationError, match="is that the arena's address"):
        station.run(arena)
    assert not station.robot.calls


def test_a_revoked_code_loses_nothing(arena, station):
    account = f"/accounts/{arena.evaluator.email}"
    station.person.before["valid"] = lambda: arena.api.operator.post(f"{account}/revocation")
    with pytest.raises(ArenaError, match="revoked"):
        station.run(arena)
    station.run(arena, sessions=0, code=arena.api.account("other").code)
    assert "another account's" in station.person.heard and station.pending()

    station.run(arena, sessions=0, code=arena.api.operator.post(f"{account}/credentials")["code"])
    assert arena.sessions()[0].status == "counted"


def test_a_file_that_is_refused_stays_here_and_the_verdict_counts(open_arena, station):
    arena = open_arena("alpha", "beta", max_upload_bytes=10)
    station.run(arena, keep_sent=False)

    (session,) = arena.sessions()
    assert session.status == "counted" and "refused A/left" in station.person.heard
    assert len(kept_files(station.folder, session)) == 8


def test_a_damaged_record_is_named_and_a_second_client_refused(arena, station):
    damaged = station.folder / "pending" / "old" / "session.json"
    damaged.parent.mkdir(parents=True)
    damaged.write_text("{")

    def second_client():
        with pytest.raises(EvaluationError, match="another `arena evaluate`"):
            station.run(arena)

    station.person.before["ready A"] = second_client
    station.run(arena, keep_sent=False)

    assert f"{damaged} is damaged" in station.person.heard and damaged.exists()
    assert arena.sessions()[0].status == "counted"
    assert not list((station.folder / "sent").iterdir())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"joints": np.full(7, np.nan)}, "joint_position holds a value that is not finite"),
        ({"cameras": ["left", "right"]}, "the wrist camera has stopped"),
    ],
)
def test_a_fault_of_the_robot_stops_it_and_blames_no_policy(arena, station, fault, message):
    station.person.before["ready B"] = lambda: vars(station.robot).update(fault)
    with pytest.raises(EvaluationError, match=message):
        station.run(arena)

    assert station.robot.calls[-3:] == ["joint_velocity", "stop", "close"]
    assert arena.sessions()[0].state == "open" and not arena.policy_at("B").observations


def test_a_contradicted_preference_can_be_given_again(arena, station):
    station.person.scores, station.person.correction = {"A": 8, "B": 70}, "preference"
    station.run(arena)

    assert station.person.asked[-5:] == [
        "preference",
        "reconsider",
        "preference",
        "reason",
        "valid",
    ]


def test_a_folder_of_the_last_release_is_sent_whole(open_arena, station, pytestconfig):
    arena = open_arena("alpha", "beta", relay=False)
    for old in (pytestconfig.rootpath / "tests/fixtures/station-0002/pending").iterdir():
        session_id = arena.api.start(arena.evaluator)
        record = shutil.copytree(old, station.folder / "pending" / session_id) / "session.json"
        record.write_text(record.read_text().replace(old.name, session_id))
        station.run(arena, sessions=0)

        session = arena.sessions()[-1]
        assert (session.status, session.preference, session.feedback) == ("counted", "A", REASON)
        assert session.progress == {"A": 1, "B": 0.3}
        written = {f"{p.parent.name}/{p.stem}": p.read_bytes() for p in old.glob("[AB]/*")}
        assert len(written) == 8 and arena.files(session) == written
    assert len(arena.sessions()) == 2 and not station.robot.calls
