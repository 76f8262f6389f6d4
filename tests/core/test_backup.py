import io
import json
import random
import shutil
import tracemalloc
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from robot_arena.core.backup.archive import ArchiveReader, BackupError
from robot_arena.core.backup.restoring import restore
from robot_arena.core.backup.saving import save
from robot_arena.core.database import schema
from robot_arena.core.database.tables import Base
from robot_arena.core.database.tables.base import UtcTime
from robot_arena.core.database.tables.facts import Fact
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from tests.support import rows
from tests.support.api import Api
from tests.support.fixture_arena import settle

embedded = pytest.mark.parametrize("backend", ["embedded"])

AWKWARD = {
    sa.Boolean: lambda n: n % 2 == 0,
    sa.Integer: lambda n: 2**40 + n,
    sa.Float: lambda n: (0.1 + n, 1e-300, -2.0)[n % 3],
    sa.Text: lambda n: f"{n} 'é' \"\\\n\u2028\N{ROBOT FACE} %s :name",
    sa.JSON: lambda n: {"z": [n, None, 1.0, "é"], "a": {}},
    UtcTime: lambda n: datetime(2026, 1, 1 + n, 23, 59, 59, 999_999 * (n % 2), UTC),
    sa.Date: lambda n: date(2026, 1, 1 + n),
}


def fill_every_table(runtime):
    """Two rows in each, the second with a null wherever one may stand."""

    def value(column, n):
        if n and column.nullable:
            return None
        for key in column.foreign_keys:
            # A reference within a table points ahead, which is the hard way to load.
            return value(key.column, 1 if key.column.table is column.table else n)
        return next(make(n) for kind, make in AWKWARD.items() if isinstance(column.type, kind))

    with runtime.database.write() as db:
        for table in Base.metadata.sorted_tables:
            for n in (1, 0):
                db.execute(table.insert().values({c: value(c, n) for c in table.columns}))
    runtime.objects.put("sessions/one/A/left.mp4", io.BytesIO(bytes(range(256)) * 9))
    runtime.objects.put("empty", io.BytesIO())


def contents(runtime):
    with runtime.database.read() as db:
        tables = {
            table.name: db.execute(sa.select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
        }
    store = runtime.objects
    return tables, {key: b"".join(store.read(key)) for key, _ in store.listing()}


def saved(runtime, **options):
    save(runtime, file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """An embedded arena's backup, and what it holds."""
    runtime = Runtime.open(Settings(home=tmp_path_factory.mktemp("full")))
    schema.migrate(runtime.database)
    fill_every_table(runtime)
    return saved(runtime), contents(runtime)


@pytest.fixture
def bare(stores):
    """An arena that has not even been migrated."""
    runtime = Runtime.open(Settings(**stores))
    yield runtime
    runtime.database.engine.dispose()


def assert_untouched(bare):
    assert sa.inspect(bare.database.engine).get_table_names() == []
    assert list(bare.objects.listing()) == []


def edited(backup, change):
    """A well-formed ZIP file, of what `change` makes of the members."""
    with zipfile.ZipFile(io.BytesIO(backup)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = json.loads(members["manifest.json"])
    change(members)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, json.dumps(data) if isinstance(data, dict) else data)
    return file


def test_every_row_and_object_goes_to_either_back_end_and_back(full, bare, tmp_path):
    backup, expected = full
    restore(bare, io.BytesIO(backup))
    assert contents(bare) == expected
    again = Runtime.open(Settings(home=tmp_path / "again"))
    restore(again, io.BytesIO(saved(bare)))
    assert contents(again) == expected


@embedded
def test_a_backup_that_was_unpacked_and_packed_again_restores(full, bare, tmp_path):
    zipfile.ZipFile(io.BytesIO(full[0])).extractall(folder := tmp_path / "unpacked")
    with Path(shutil.make_archive(folder, "zip", folder)).open("rb") as file:
        restore(bare, file)
    assert contents(bare) == full[1]


def test_new_rows_follow_the_restored_ones_and_logs_stay_append_only(full, runtime):
    restore(runtime, io.BytesIO(full[0]))
    with runtime.database.write() as db:
        session = rows.session(db)
        assert (session.id, session.evaluator_id, session.organization_id) == (2**40 + 2,) * 3
    with pytest.raises(sa.exc.DBAPIError, match="append-only"), runtime.database.write() as db:
        db.execute(sa.text("DELETE FROM ledger_entries"))


def test_an_arena_that_was_only_started_counts_as_empty(full, runtime):
    Api(runtime)
    settle(runtime)
    with runtime.database.write() as db:
        db.execute(sa.text("CREATE TABLE operators_notes (line TEXT)"))
        db.execute(sa.text("INSERT INTO operators_notes VALUES ('mine')"))
    restore(runtime, io.BytesIO(full[0]))
    assert contents(runtime) == full[1]
    with runtime.database.read() as db:
        assert db.scalar(sa.text("SELECT line FROM operators_notes")) == "mine"
    assert "operators_notes" not in ArchiveReader(io.BytesIO(saved(runtime))).manifest.tables


@embedded
@pytest.mark.parametrize("add", [rows.account, rows.organization, lambda db: rows.policy(db, "p")])
def test_an_arena_in_use_is_refused_and_loses_nothing(full, runtime, add):
    with runtime.database.write() as db:
        add(db)
    before = contents(runtime)
    with pytest.raises(BackupError, match="not empty"):
        restore(runtime, io.BytesIO(full[0]))
    assert contents(runtime) == before


def test_an_arena_that_comes_into_use_meanwhile_is_refused(full, runtime):
    def meanwhile(_):
        with runtime.database.write() as db:
            rows.organization(db)

    with pytest.raises(BackupError, match="not empty"):
        restore(runtime, io.BytesIO(full[0]), copied=meanwhile)
    assert len(contents(runtime)[0]["organizations"]) == 1


@embedded
def test_an_object_is_never_replaced(full, bare):
    bare.objects.put("empty", io.BytesIO(b"someone's"))
    with pytest.raises(BackupError, match="already holds a different empty"):
        restore(bare, io.BytesIO(full[0]))
    assert dict(bare.objects.listing()) == {"empty": 9}


@embedded
def test_an_interrupted_restore_can_be_run_again(full, bare):
    def fail(_):
        raise StoreUnavailable

    with pytest.raises(StoreUnavailable):
        restore(bare, io.BytesIO(full[0]), copied=fail)
    restore(bare, io.BytesIO(full[0]))
    assert contents(bare) == full[1]


def test_rows_that_the_database_refuses_leave_it_as_it_was(full, runtime):
    def orphan(members):
        members["tables/accounts.jsonl"] = b""
        members["manifest.json"]["tables"]["accounts"]["rows"] = 0

    Api(runtime)
    before = contents(runtime)[0]
    with pytest.raises(sa.exc.IntegrityError):
        restore(runtime, edited(full[0], orphan))
    assert contents(runtime)[0] == before


@embedded
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.pop("manifest.json"), "no manifest"),
        (lambda m: m.update({"manifest.json": b"[]"}), "manifest cannot be read"),
        (lambda m: m.update({"manifest.json": {"format": 2}}), "format 2, from a later"),
        (lambda m: m["manifest.json"].update(revision="9999"), "9999 is from a later"),
        (lambda m: m["manifest.json"]["tables"]["facts"]["columns"].pop(), "facts is not as"),
        (lambda m: m.pop("tables/sessions.jsonl"), "sessions.jsonl is missing"),
        (lambda m: m.pop("objects/empty"), "objects are not those"),
        (lambda m: m.update({"tables/sessions.jsonl": b""}), "sessions lacks rows"),
        (lambda m: m.update({"tables/facts.jsonl": b"[1]\n"}), "wrong shape"),
        (lambda m: m.update({"tables/facts.jsonl": b"[" * 10**5}), "cannot be read"),
        (lambda m: m.update({"notes.txt": b""}), "does not belong"),
        (lambda m: m.update({"objects/../outside": b""}), "unsafe name"),
        (lambda m: m.update({"objects//outside": b""}), "unsafe name"),
        (lambda m: m.update({"objects/..\\outside": b""}), "unsafe name"),
        (lambda m: m.update({"/outside": b""}), "unsafe name"),
    ],
)
def test_a_faulty_backup_is_refused_before_anything_is_written(full, bare, change, message):
    with pytest.raises(BackupError, match=message):
        restore(bare, edited(full[0], change))
    assert_untouched(bare)


@embedded
def test_a_changed_byte_in_a_video_is_found_before_anything_is_written(full, bare):
    with pytest.raises(BackupError, match=r"left\.mp4 cannot be read"):
        restore(bare, io.BytesIO(full[0].replace(bytes(range(256)), bytes(256), 1)))
    assert_untouched(bare)


def test_any_cut_is_refused_and_any_changed_byte_is_refused_or_harmless(full):
    def read(data):
        archive = ArchiveReader(io.BytesIO(data))
        archive.verify()
        tables = {name: list(archive.rows(name)) for name in archive.manifest.tables}
        return archive.manifest, tables, {k: archive.open_object(k).read() for k in archive.objects}

    backup, dice, refused = full[0], random.Random(0), 0
    whole = read(backup)
    for _ in range(150):
        place = dice.randrange(len(backup))
        with pytest.raises(BackupError):
            read(backup[:place])
        try:
            assert read(backup[:place] + dice.randbytes(1) + backup[place + 1 :]) == whole
        except BackupError:
            refused += 1
    assert refused > 75


def test_writes_during_a_backup_are_wholly_left_out(runtime, tmp_path):
    with runtime.database.write() as db:
        rows.session(db)
    before = contents(runtime)

    class Busy(io.BytesIO):
        def write(self, data):
            if b"tables/" in data:
                with runtime.database.write() as db:
                    rows.session(db, evaluator=rows.account(db, f"{self.tell()}@example.org"))
            return super().write(data)

    save(runtime, file := Busy())
    restore(copy := Runtime.open(Settings(home=tmp_path / "copy")), file)
    assert contents(copy) == before != contents(runtime)


@embedded
def test_what_a_failed_backup_leaves_is_refused(runtime):
    def fail(_):
        raise StoreUnavailable

    fill_every_table(runtime)
    with pytest.raises(StoreUnavailable):
        save(runtime, file := io.BytesIO(), copied=fail)
    with pytest.raises(BackupError, match="never finished"):
        ArchiveReader(file)


@embedded
@pytest.mark.slow
def test_memory_does_not_grow_with_the_data(runtime, tmp_path):
    runtime.objects.put("large", io.BytesIO(bytes(40 * 2**20)))
    with runtime.database.write() as db:
        db.add_all(Fact(name=str(number), value="x" * 10_000) for number in range(4000))
    copy = Runtime.open(Settings(home=tmp_path / "copy"))
    tracemalloc.start()
    try:
        with (tmp_path / "backup").open("w+b") as file:
            save(runtime, file)
            restore(copy, file)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert copy.objects.size("large") == 40 * 2**20
    assert peak < 20 * 2**20


@pytest.mark.parametrize("backend", ["servers"])
def test_a_nul_that_only_sqlite_can_hold_is_replaced(bare, tmp_path):
    schema.migrate((source := Runtime.open(Settings(home=tmp_path / "source"))).database)
    with source.database.write() as db:
        db.add(Fact(name="odd", value="a\0b"))
    restore(bare, io.BytesIO(saved(source)))
    assert contents(bare)[0]["facts"] == [("odd", "a\N{REPLACEMENT CHARACTER}b")]


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Migrations with one more, which renames a column and fills a new one."""
    scripts = shutil.copytree(schema._SCRIPTS, tmp_path / "migrations")
    (scripts / "versions" / "next.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'next', '{schema.latest_revision()}'\n"
        "def upgrade():\n"
        "    op.execute('ALTER TABLE facts RENAME COLUMN value TO statement')\n"
        "    op.execute('ALTER TABLE facts ADD COLUMN echo TEXT')\n"
        "    op.execute('UPDATE facts SET echo = statement')\n"
    )
    monkeypatch.setattr(schema, "_SCRIPTS", scripts)
    yield
    schema.is_known.cache_clear()


def test_an_older_backup_goes_through_the_later_migrations(full, next_release, runtime):
    restore(runtime, io.BytesIO(full[0]))
    with runtime.database.read() as db:
        assert schema.stored_revision(db) == "next"
        facts = db.execute(sa.text("SELECT name, echo FROM facts ORDER BY name")).all()
    assert facts == full[1][0]["facts"]


@embedded
def test_a_later_release_backs_up_a_database_that_it_has_not_migrated(runtime, next_release):
    manifest = ArchiveReader(io.BytesIO(saved(runtime))).manifest
    assert manifest.revision != "next"
    assert manifest.tables["facts"].columns == ["name", "value"]
