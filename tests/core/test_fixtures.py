"""Every schema that was ever released still opens, restores and works."""

import gzip
from zipfile import ZipFile

import pytest
from sqlalchemy import func, select, update

from robot_arena.core.backup.restoring import restore
from robot_arena.core.checkup import check_stores
from robot_arena.core.database.schema import latest_revision
from robot_arena.core.database.tables.ledger import Balance
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.sessions import Session
from tests.support.api import Api
from tests.support.fixture_arena import FIXTURES, consumers, settle
from tests.support.schema import differences_from_the_code

each_fixture = pytest.mark.parametrize(
    "fixture", sorted(FIXTURES.glob("schema-*")), ids=lambda folder: folder.name
)
REMEDY = "if this schema is unreleased, run `python -m tests.support.fixture_arena`"


def unbooked_sessions(runtime):
    with runtime.database.read() as db:
        paid = db.scalar(select(func.sum(Account.paid_sessions)))
        assert paid == db.scalar(select(func.count(Session.payer_id)).filter_by(status="counted"))
        return paid - db.scalar(select(func.sum(Balance.booked_sessions)))


def assert_it_works(runtime):
    assert unbooked_sessions(runtime) >= 0
    assert differences_from_the_code(runtime) == [], REMEDY
    settle(runtime)
    assert unbooked_sessions(runtime) == 0
    with runtime.database.read() as db:
        assert db.scalars(select(OutboxRow.error).where(OutboxRow.error.is_not(None))).all() == []
    assert [result for result in check_stores(runtime) if result.status != "ok"] == []
    api = Api(runtime)
    sessions = api.visitor.get("/sessions")["items"]
    assert len(sessions) == 14
    assert sessions[0] in api.visitor.get("/sessions", text=sessions[0]["instruction"])["items"]
    (video,) = api.visitor.get(f"/sessions/{sessions[0]['session_id']}")["episodes"][0]["videos"]
    assert api.http.get(video["frame_url"]).status_code == 200
    assert api.operator.get("/accounts/north@example.org/credits")["earned"] == 8
    assert api.visitor.get("/leaderboard")["snapshot_id"]
    with runtime.database.write() as db:
        # The older fixtures' policies share one address, which is never drawn against itself.
        db.execute(update(Policy).values(url=Policy.url + "/" + Policy.name))
    assert api.row(api.complete(api.account("newcomer"))).status == "counted"


@each_fixture
@pytest.mark.parametrize("backend", ["embedded"])
def test_its_database_migrates(fixture, stores, open_runtime):
    (home := stores["home"]).mkdir()
    (home / "arena.db").write_bytes(gzip.decompress((fixture / "arena.db.gz").read_bytes()))
    with ZipFile(fixture / "backup.zip") as archive:
        archive.extractall(home, [name for name in archive.namelist() if "objects/" in name])
    assert_it_works(open_runtime())


@each_fixture
@pytest.mark.slow
def test_its_backup_restores(fixture, runtime):
    with (fixture / "backup.zip").open("rb") as file:
        restore(runtime, file)
    assert_it_works(runtime)


@pytest.mark.parametrize("backend", ["embedded"])
def test_the_latest_schema_has_a_fixture_with_every_kind_of_event_waiting(runtime):
    with (FIXTURES / f"schema-{latest_revision()}" / "backup.zip").open("rb") as file:
        restore(runtime, file)
    with runtime.database.read() as db:
        waiting = db.execute(select(OutboxRow.consumer, OutboxRow.name).filter_by(done_at=None))
        handled = {(each.name, kind.name) for each in consumers() for kind in each.handlers}
        assert set(map(tuple, waiting)) == handled, REMEDY
