"""`arena backup`, `arena restore` and `arena doctor`."""

import fcntl
import io
import json
import subprocess

import pytest
from sqlalchemy import select, text
from typer.testing import CliRunner

from robot_arena.cli.main import PLAIN_ERRORS, app
from robot_arena.core.database.tables.ingest import Media
from tests.support.api import Api, Caller
from tests.support.fixture_arena import populate
from tests.support.stack import ARENA, environment
from tests.support.waiting import free_port

embedded = pytest.mark.parametrize("backend", ["embedded"])


def run(settings, *arguments):
    """What it printed, and its error if it had one."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment(settings))
    assert result.exception is None or isinstance(result.exception, PLAIN_ERRORS)
    return result.stdout, result.exception and str(result.exception)


def doctor(settings):
    printed, error = run(settings, "doctor", "--format", "json")
    results = json.loads(printed)
    assert bool(error) == any(row["status"] == "failed" for row in results)
    return {
        row["check"]: f"{row['status']}: {row['detail']}"
        for row in results
        if row["status"] != "ok"
    }


@pytest.mark.parametrize("backend", ["servers"])
def test_a_lab_grows_onto_servers_through_a_pipe(stores, open_runtime, tmp_path):
    lab = {"home": tmp_path / "lab"}
    old = populate(open_runtime(**dict.fromkeys(stores.keys() - {"s3_region"}) | lab))
    token = "the_token_of_the_new_deployment"
    with subprocess.Popen(
        [*ARENA, "backup", "-"], env=environment(lab), stdout=subprocess.PIPE
    ) as backup:
        env = environment(stores | {"operator_token": token})
        subprocess.run([*ARENA, "restore", "-"], env=env, stdin=backup.stdout, check=True)
    assert backup.returncode == 0
    assert doctor(stores) == {}

    new = Api(open_runtime())
    for path in ("/leaderboard", "/sessions", "/voids", "/credits", "/credits/entries"):
        assert Caller(new.app, old.judge.secret).get(path) == old.judge.get(path)
    video = "/api/v1/media/1/video"
    assert new.http.get(video).data == old.http.get(video).data
    assert Caller(new.app, token).get("/account")["roles"] == ["operator"]
    assert new.row(new.complete(Caller(new.app, old.judge.code))).status == "counted"


@embedded
def test_a_backup_is_private_and_replaces_no_file(stores, runtime, tmp_path):
    runtime.objects.put("video", io.BytesIO(b"data"))
    printed, _ = run(stores, "backup", file := tmp_path / "a.zip", "--format", "json")
    assert json.loads(printed)["object_bytes"] == 4
    assert file.stat().st_mode & 0o777 == 0o600
    before = file.read_bytes()
    assert "replaces no file" in run(stores, "backup", file)[1]
    assert file.read_bytes() == before
    assert "is a folder" in run(stores, "backup", tmp_path)[1]
    assert "no folder" in run(stores, "backup", tmp_path / "absent" / "a.zip")[1]
    printed, _ = run(stores, "backup", tmp_path / "b.zip", "--database-only", "--format", "json")
    assert json.loads(printed)["objects"] == 0


def test_a_failed_backup_leaves_nothing(tmp_path):
    assert "no arena in" in run({"home": tmp_path / "typo"}, "backup", tmp_path / "a.zip")[1]
    assert list(tmp_path.iterdir()) == []
    down = {"home": tmp_path / "home", "database_url": f"postgresql://127.0.0.1:{free_port()}/x"}
    assert "the database failed" in run(down, "backup", tmp_path / "a.zip")[1]
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@embedded
def test_restore_refuses_a_running_arena_and_another_kind_of_file(stores, runtime, tmp_path):
    (file := tmp_path / "a.zip").write_text("policy_a,policy_b")
    assert "not a backup" in run(stores, "restore", file)[1]
    with (stores["home"] / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "stop it first" in run(stores, "restore", file)[1]


@embedded
def test_doctor_names_lost_videos_a_wrong_balance_and_parked_events(stores, runtime):
    populate(runtime)
    assert doctor(stores) == {}
    with runtime.database.write() as db:
        lost = db.scalar(select(Media.video_key).order_by(Media.upload_id))
        db.execute(text("UPDATE uploads SET size = 1 WHERE id = 2"))
        db.execute(text("UPDATE balances SET earned = 99 WHERE account_id = 2"))
        db.execute(text("UPDATE outbox SET parked_at = created_at, done_at = NULL WHERE id = 1"))
    (stores["home"] / "objects" / lost).unlink()
    found = doctor(stores)
    assert found.keys() == {"events", "ledger", "videos"}
    assert found["events"].startswith("warning")
    assert found["ledger"] == "failed: balances that differ from their entries: 1"
    assert found["videos"].startswith("failed: 2 of ")
    assert lost in found["videos"]


@embedded
@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ("DELETE FROM alembic_version", "run `arena migrate`"),
        ("UPDATE alembic_version SET version_num = '9999'", "from a later robot-arena"),
    ],
)
def test_doctor_reads_no_data_of_another_schema(stores, runtime, change, advice):
    with runtime.database.write() as db:
        db.execute(text(change))
    found = doctor(stores)
    assert advice in found["schema"]
    assert found["ledger"].startswith("skipped")


@embedded
def test_doctor_finds_faulty_settings(stores, runtime):
    assert "is it ARENA_DATABASE_URL?" in doctor(stores | {"databse_url": "x"})["settings"]
    assert doctor(stores | {"broker_service_host": "x"}) == {}
    assert "failed: ARENA_CREDIT_PRICE" in doctor(stores | {"credit_price": "-1"})["settings"]
    assert "no arena in" in doctor({"home": stores["home"] / "typo"})["settings"]
    malformed = doctor(stores | {"database_url": "postgresql://me:hunter2@127.0.0.1:port/x"})
    assert "malformed" in malformed["settings"]


def test_doctor_reports_each_store_that_is_down_and_no_password(tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    found = doctor(
        {
            "home": tmp_path,
            "database_url": f"postgresql://arena:hunter2@{closed}/arena",
            "redis_url": f"redis://:hunter2@{closed}",
            "s3_endpoint_url": f"http://{closed}",
            "s3_bucket": "arena",
            "s3_access_key_id": "key",
            "s3_secret_access_key": "hunter2",
        }
    )
    failed = [name for name, result in found.items() if result.startswith("failed")]
    assert failed == ["database", "queue", "objects"]
    assert "hunter2" not in str(found)


def test_doctor_finds_a_damaged_sqlite_file(tmp_path):
    (tmp_path / "arena.db").write_bytes(b"not a database" * 100)
    assert doctor({"home": tmp_path})["database"].startswith("failed")
