import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from robot_arena.core.database.tables.facts import SIMULATED, Fact
from robot_arena.core.database.tables.ledger import Entry
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.errors import UserError
from robot_arena.importing import sending
from robot_arena.ledger.tasks import CONSUMER as LEDGER
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError
from tests.cli.import_rig import served
from tests.importing.samples import data_set, dump, media, saved_reply, session_id, trial, write_csv
from tests.ranking.rig import embedded_only, ranked
from tests.support.rows import drain
from tests.support.stack import Stack
from tests.support.waiting import wait_for

# θ from the official server's Davidson fit and from an independent task fit, and mean progress.
REFERENCE = {
    "pi0_fast_droid": (0.5224, 0.1565, 0.503, 45.59),
    "paligemma_fast_droid": (0.3314, 0.1547, 0.284, 48.45),
    "paligemma_fast_specialist_droid": (0.5805, 0.1618, 0.554, 43.98),
    "paligemma_vq_droid": (0.4386, 0.1576, 0.372, 39.32),
    "paligemma_diffusion_droid": (0.4525, 0.1486, 0.303, 41.51),
    "pi0_droid": (0.0428, 0.1514, 0.067, 32.46),
    "paligemma_binning_droid": (-2.3681, 0.2610, -2.084, 7.67),
}


@pytest.fixture
def arena(runtime):
    with served(runtime) as arena:
        yield arena


def reasons(report):
    return {(line["what"], line["reason"]): line["count"] for line in report["reasons"]}


def batch(*numbers, **changes):
    rollouts = [{"label": "A", "policy": "alpha"}, {"label": "B", "policy": "beta"}]
    session = {"organization": "North Lab", "evaluator": "someone", "episodes": rollouts}
    session |= {"policy_a": "alpha", "policy_b": "beta", "state": "completed", "preference": "A"}
    return {"sessions": [session | {"session_id": session_id(n)} | changes for n in numbers]}


@pytest.mark.slow
def test_the_papers_dump_gives_the_reference_boards(stores, real_data, tmp_path):
    with Stack(stores) as stack:
        report = stack.json("import", real_data / "dump")
        assert report["comparisons"] == 613
        assert sum(report["sessions"].values()) == 1056
        assert sum(report["episodes"].values()) == 5417
        wait_for(lambda: stack.client.get("/leaderboard")["comparisons"] == 613)
        boards = {}
        for method in "joint", "davidson", "task", "progress":
            *lines, last = stack.client.get("/leaderboard", method=method)["policies"]
            assert (last["policy"], last["provisional"], last["rank"]) == ("pi0", True, None)
            assert [line["rank"] for line in lines] == [1, 2, 3, 4, 5, 6, 7]
            boards[method] = {line["policy"]: line for line in lines}
        for name, (davidson, std, task, progress) in REFERENCE.items():
            assert boards["davidson"][name]["score"] == pytest.approx(1500 + 200 * davidson, abs=1)
            assert boards["davidson"][name]["std"] == pytest.approx(200 * std, abs=1)
            assert boards["task"][name]["score"] == pytest.approx(1500 + 200 * task, abs=4)
            assert boards["progress"][name]["score"] == pytest.approx(progress, abs=0.01)
        # An earlier audit may have seen only a part of the dump.
        whole = stack.client.get("/leaderboard")["snapshot_id"]
        audits = partial(stack.client.get, "/findings")
        wait_for(lambda: any(run["snapshot_id"] >= whole for run in audits()["audits"]))
        assert stack.client.get("/findings")["items"] == []
        assert stack.client.get("/parked-events")["items"] == []


@pytest.mark.parametrize("write", [dump, data_set, saved_reply])
def test_importing_twice_changes_nothing(arena, write, tmp_path):
    trials = [trial(1), trial(2, preference="TIE"), trial(3, time="soon")]
    path = write(tmp_path / "data", trials)
    assert "Sessions" in arena.command("import", path).stderr
    arena.work()
    assert arena.board()["comparisons"] == 2
    rollouts = [("A", 1.0), ("B", 0.1)] + [("C", 0.5)] * (write is not saved_reply)
    assert sorted((x.label, x.progress) for x in arena.all(Episode)) == sorted(rollouts * 2)
    before = arena.everything()
    again = arena.json("import", path)
    assert (again["sessions"], again["comparisons"]) == ({"taken": 0, "present": 2, "left": 1}, 2)
    assert reasons(again)["sessions", "unreadable time"] == 1
    assert arena.everything() == before


def test_no_credit_moves_and_no_address_is_kept_or_contacted(arena, tmp_path):
    person = arena.account()
    arena.policy("alpha", owner=person)
    drain(arena.runtime, LEDGER)
    entries = arena.count(Entry)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        policy = {"unique_policy_name": "beta", "ip_address": "127.7.7.7", "port": port}
        write_csv(dump(tmp_path / "dump", [trial(1)]) / "policies.csv", [policy])
        arena.command("import", tmp_path / "dump")
        url = f"http://127.0.0.1:{port}/video.mp4"
        arena.command("import", saved_reply(tmp_path / "reply.json", [trial(2)], url))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    drain(arena.runtime, LEDGER)
    arena.void(organization="North Lab")
    drain(arena.runtime, LEDGER)
    assert arena.count(Entry) == entries > 0
    assert [(each.name, each.status, each.url) for each in arena.all(Policy)] == [
        ("alpha", "approved", "ws://127.0.0.1:9"),
        ("beta", "inactive", None),
        ("gamma", "inactive", None),
    ]
    stored = str(arena.everything())
    assert "127.7.7.7" not in stored and "video.mp4" not in stored


def test_the_data_sets_media_is_stored_once(arena, tmp_path):
    root = data_set(tmp_path / "data", [trial(1)])
    media(root, 1, "A_alpha/1_video_left.mp4", b"left view")
    media(root, 1, "C_gamma/1_npz_file.npz", b"never loaded")
    media(root, 1, "B_beta/1_video_wrist.mp4", b"version https://git-lfs.github.com/spec/v1")
    arena.command("import", root, "--no-media")
    assert arena.count(Upload) == 0
    assert arena.json("import", root)["files"] == {"taken": 2, "present": 0, "left": 1}
    assert arena.json("import", root)["files"] == {"taken": 0, "present": 2, "left": 1}
    stored = {
        each.kind: b"".join(arena.runtime.objects.read(each.key)) for each in arena.all(Upload)
    }
    assert stored == {"left": b"left view", "trajectory": b"never loaded"}
    assert {each.name for each in arena.all(Policy) if each.open_source} == {"alpha"}


@embedded_only
def test_files_that_are_refused(open_runtime):
    with served(open_runtime(max_upload_bytes=2000)) as arena:
        arena.operator.post("/imports/sessions", batch(1))
        path = f"/imports/sessions/{session_id(1)}/episodes/{{}}/files/left"
        arena.operator.put(path.format("A"), status=413, data=b"x" * 2001)
        arena.operator.put(path.format("A"), status=411, data=b"")
        arena.operator.put(path.format("C"), status=404, data=b"x")
        arena.account().put(path.format("A"), status=403, data=b"x")
        assert arena.operator.put(path.format("A"), data=b"x" * 2000) == {"added": True}
        assert arena.operator.put(path.format("A"), data=b"y") == {"added": False}


def test_a_later_import_completes_a_session_and_never_rewrites_one(arena, tmp_path):
    early = [
        trial(1, notes="", not_run="BC"),
        trial(2, not_run="B"),
        trial(3),
        trial(4, notes="TIMED_OUT"),
    ]
    assert reasons(arena.json("import", dump(tmp_path / "early", early))) == {
        ("sessions", "counted"): 1,
        ("sessions", "uncounted: abandoned"): 1,
        ("sessions", "uncounted: incomplete"): 1,
        ("sessions", "uncounted: expired"): 1,
        ("episodes", "A and B"): 6,
        ("episodes", "beyond A and B"): 3,
    }
    late = data_set(tmp_path / "late", [trial(1), trial(2), trial(3, preference="B")])
    assert arena.json("import", late)["sessions"] == {"taken": 2, "present": 0, "left": 1}
    assert [(each.status, each.preference) for each in arena.all(Session)] == [
        *[("counted", "A")] * 3,
        ("expired", None),
    ]
    arena.work()
    assert arena.board()["comparisons"] == 3
    assert arena.operator.get("/holds")["items"] == []


@embedded_only
def test_an_import_keeps_to_voids_and_platforms(arena):
    def outcomes(body):
        results = arena.operator.post("/imports/sessions", body)["results"]
        return [(each["outcome"], each["status"]) for each in results]

    assert outcomes(batch(1, platform="droid")) == [("added", "counted")]
    arena.void(organization="north lab")
    assert outcomes(batch(1, 2)) == [("present", "voided"), ("added", "voided")]
    assert outcomes(batch(3, platform="ALOHA")) == [("other-platform", None)]
    for bad in (
        batch(4, 4),
        batch(4, preference=None),
        batch(4, policy_b="ALPHA"),
        batch(*range(101)),
    ):
        arena.operator.post("/imports/sessions", bad, 422)
    assert arena.count(Session) == 2


@embedded_only
def test_spellings_of_a_policy_are_one_policy(arena, tmp_path):
    def against(number, name):
        return trial(number, rollouts={"A": (name, 1), "B": ("beta", 0)})

    names = ["ALPHA", "alpha.", "\N{FULLWIDTH LATIN SMALL LETTER A}lpha", "Alpha", "Alpha"]
    arena.command("import", data_set(tmp_path / "data", [against(*x) for x in enumerate(names)]))
    arena.command("import", saved_reply(tmp_path / "reply.json", [against(9, "alpha.")]))
    counts = {version.title: version.comparisons for version in arena.all(PolicyVersion)}
    assert [(each.name, counts[each.name], each.open_source) for each in arena.all(Policy)] == [
        ("Alpha", 6, True),
        ("beta", 6, False),
    ]


def test_two_imports_at_once_add_each_session_once(arena):
    with ThreadPoolExecutor() as pool:
        bodies = [batch(*range(30)), batch(*range(40, 10, -1))] * 2
        replies = list(
            pool.map(lambda body: arena.operator.post("/imports/sessions", body), bodies)
        )
    assert [each["outcome"] for reply in replies for each in reply["results"]].count("added") == 41
    assert [each.comparisons for each in arena.all(PolicyVersion)] == [41, 41]


@embedded_only
def test_an_interrupted_import_carries_on(arena, tmp_path, monkeypatch):
    path, post = dump(tmp_path / "data", [trial(n) for n in range(1, 151)]), ArenaClient.post

    def cut(client, route, body):
        if len(body.sessions) == 50:
            raise ArenaError("cannot reach the arena")
        return post(client, route, body)

    with monkeypatch.context() as patch:
        patch.setattr(sending, "PAUSES", (0,))
        patch.setattr(ArenaClient, "post", cut)
        with pytest.raises(ArenaError, match="the same command carries on"):
            arena.command("import", path)
    assert arena.json("import", path)["sessions"] == {"taken": 50, "present": 100, "left": 0}


@embedded_only
@pytest.mark.parametrize("told", [True, False])
def test_spellings_merge_only_on_the_operators_word(arena, told, tmp_path):
    spellings = ["Berkeley", "berkeley", "UC Berkeley", "Stanford"]
    path = dump(tmp_path / "data", [trial(n + 1, organization=x) for n, x in enumerate(spellings)])
    arena.command("import", path, *["--alias", "UC Berkeley=Berkeley"] * told)
    arena.work()
    found = arena.visitor.get("/leaderboard/filters")["organizations"]
    merged = {"Berkeley": 3} if told else {"Berkeley": 2, "UC Berkeley": 1}
    assert {each["name"]: each["comparisons"] for each in found} == merged | {"Stanford": 1}


@embedded_only
def test_refusals_change_nothing(arena, tmp_path):
    path, token = dump(tmp_path / "data", [trial(1)]), arena.account().secret
    before = arena.everything()
    with pytest.raises(ArenaError, match="operator role"):
        arena.command("import", path, token=token)
    with pytest.raises(UserError, match="neither the data nor the arena has 'Nrth'"):
        arena.command("import", path, "--alias", "North Lab=N", "--alias", "Nrth=N")
    with pytest.raises(UserError, match="does not exist"):
        arena.command("import", tmp_path / "nowhere")
    assert arena.everything() == before
    with arena.runtime.database.write() as db:
        db.add(Fact(name=SIMULATED, value="true"))
    with pytest.raises(ArenaError, match="demo arena"):
        arena.command("import", path)
    assert arena.count(Session) == 0


@embedded_only
@pytest.mark.parametrize("name", ["sessions.csv", "sessions.json"])
def test_an_export_moves_the_board_to_another_arena(arena, open_runtime, name, tmp_path):
    arena.fill(60, expired=0.2, categories=())
    arena.add(("=alpha", "policy-000", "TIE"), feedback="-1 for\nboth", org="@Lab")
    arena.work()
    arena.command("export", "--all", "-o", tmp_path / name)
    assert arena.json("import", tmp_path / name)["sessions"]["present"] == 61
    with served(open_runtime(home=tmp_path / "other")) as other:
        other.command("import", tmp_path / name)
        other.work()
        assert ranked(other.board()) == ranked(arena.board())
        old, new = (
            [row | {"evaluator": ""} for row in each.json("export", "--all")]
            for each in (arena, other)
        )
        assert new == old
